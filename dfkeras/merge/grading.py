"""Giving a swapped face the colours of its shot."""

import cv2
import numpy as np

from dfkeras.media import color
from dfkeras.settings.footage import MergeSettings

_SLOWEST, _FULL_SPEED_AT = 0.2, 0.04
_OUTLIER_AT, _LEAST_OUTLIER = 5, 8.0  # in median distances of the half that agrees best, and in Lab
_TRIMMING_ROUNDS, _MOST_SAMPLED = 3, 2000


class Grader:
    """Colour transfer that is steady from frame to frame, yet keeps up with a real change of light."""

    def __init__(self, settings: MergeSettings) -> None:
        self.settings = settings
        self._maps: dict[int, np.ndarray] = {}

    def keep_only(self, tracks: set[int]) -> None:
        self._maps = {track: affine for track, affine in self._maps.items() if track in tracks}

    def grade(
        self, face: np.ndarray, shot: np.ndarray, area: np.ndarray, track: int, core: np.ndarray | None = None
    ) -> np.ndarray:
        """`face` in the colours of `shot`, the same crop of the frame.

        Args:
            area: where the matte is, feather included.
            core: the part of it to take the shot's colours from; by default all.
        """
        mode, _, masked = self.settings.color_transfer.partition("-")
        inside = area[..., None]
        sample = None
        if masked or mode == "rct":
            sample = _unoccluded(face, shot, area if core is None else core)
        if mode in ("rct", "lct", "mkl"):
            face = self._steadily(mode, color.fit_linear(mode, face, shot, sample), face, area, track)
        elif mode != "none":
            rng = np.random.default_rng(0)  # the same directions in every frame, or colours would flicker
            ours, goal = face, shot
            if sample is not None:
                # These match whole pictures, so what is not the shot's face is painted over with one in its colours.
                stand_in = color.apply_linear("rct", color.fit_linear("rct", face, shot, sample), face)
                ours, goal = face * inside, np.where(sample[..., None], shot, stand_in) * inside
            graded = (
                color.mixed_transfer(ours, goal, rng) if mode == "mix" else color.transfer_color(mode, ours, goal, rng)
            )
            face = np.where(inside, graded, face) if masked else graded
        if self.settings.mode.endswith("hist-match"):
            pair = (
                (np.where(inside, face, 1), np.where(inside, shot, 1))
                if self.settings.masked_hist_match
                else (face, shot)
            )
            face = color.match_histograms(*pair, self.settings.hist_match_threshold)
        return face

    def _steadily(self, mode: str, affine: np.ndarray, face: np.ndarray, area: np.ndarray, track: int) -> np.ndarray:
        if track in self._maps:
            sample = np.ascontiguousarray(face[area][::37, None])
            change = np.abs(
                color.apply_linear(mode, affine, sample) - color.apply_linear(mode, self._maps[track], sample)
            ).mean()
            affine = self._maps[track] + np.clip(change / _FULL_SPEED_AT, _SLOWEST, 1) * (affine - self._maps[track])
        self._maps[track] = affine
        return color.apply_linear(mode, affine, face)


def _unoccluded(face: np.ndarray, shot: np.ndarray, core: np.ndarray) -> np.ndarray:
    """The pixels of `core` where the shot differs from the face about as it does in most others.

    The rest show something that the face does not have, such as a hand, a microphone or a hat.
    """
    differences = (cv2.cvtColor(shot, cv2.COLOR_RGB2Lab) - cv2.cvtColor(face, cv2.COLOR_RGB2Lab))[core]
    some = differences[:: 1 + len(differences) // _MOST_SAMPLED]
    # First the half that agrees best, which a large occluder cannot drag along; then all that agree with that half.
    kept = some
    for _ in range(_TRIMMING_ROUNDS):
        distances = np.linalg.norm(some - np.median(kept, axis=0), axis=1)
        kept = some[distances <= np.median(distances)]
    usual = np.median(kept, axis=0)
    limit = max(_OUTLIER_AT * float(np.median(np.linalg.norm(kept - usual, axis=1))), _LEAST_OUTLIER)
    unoccluded = core.copy()
    unoccluded[core] = np.linalg.norm(differences - usual, axis=1) <= limit
    return unoccluded
