"""Giving a swapped face the colours of its shot."""

import numpy as np

from dfkeras.media import color
from dfkeras.settings.footage import MergeSettings

_SLOWEST, _FULL_SPEED_AT = 0.2, 0.04


class Grader:
    """Colour transfer that is steady from frame to frame, yet keeps up with a real change of light."""

    def __init__(self, settings: MergeSettings) -> None:
        self.settings = settings
        self._maps: dict[int, np.ndarray] = {}

    def keep_only(self, tracks: set[int]) -> None:
        self._maps = {track: affine for track, affine in self._maps.items() if track in tracks}

    def grade(self, face: np.ndarray, shot: np.ndarray, area: np.ndarray, track: int) -> np.ndarray:
        """`face` in the colours of `shot`, the same crop of the frame. `area` is where the matte is."""
        mode, _, masked = self.settings.color_transfer.partition("-")
        inside = area[..., None]
        if mode in ("rct", "lct", "mkl"):
            affine = color.fit_linear(mode, face, shot, area if masked or mode == "rct" else None)
            face = self._steadily(mode, affine, face, area, track)
        elif mode != "none":
            rng = np.random.default_rng(0)  # the same directions in every frame, or colours would flicker
            ours, goal = (face * inside, shot * inside) if masked else (face, shot)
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
