"""Telling a cut from movement within a shot."""

import cv2
import numpy as np

from dfkeras.media.images import to_uint8

_BLACK, _BLANK_RANGE, _UNCHANGED = 12, 10, 4  # in grey levels
_LEAST_SHARED = 0.2


class CutDetector:
    """Give it every frame through `see`, and ask `starts_shot` of each frame that shows a face.

    A shot is taken to start at its first face. Judging then, rather than at the jump itself, means that something
    which crosses the lens and leaves the same view behind is no cut.
    """

    def __init__(self) -> None:
        self.is_jolt = False
        """Whether this frame changed more than the motion so far explains, as at a jump cut."""
        self.is_jump = False
        """Whether it changed as much as at a cut."""
        self._shape: tuple[int, ...] = ()
        self._thumbnail = np.zeros((32, 32, 3), np.uint8)
        self._change = 0.0
        self._jumped_since_face = False
        self._view_with_face: np.ndarray | None = None

    def see(self, image: np.ndarray) -> None:
        thumbnail = to_uint8(cv2.resize(image, (256, 256))[..., :3])
        thumbnail = cv2.resize(thumbnail, (32, 32), interpolation=cv2.INTER_AREA)
        if image.shape == self._shape:
            change = float(cv2.absdiff(thumbnail, self._thumbnail).mean()) / 255
            self.is_jolt = change > 0.004 + 4 * self._change
            self.is_jump = change > min(0.15, 0.04 + 3 * self._change)
        else:
            change = 0.0
            self.is_jolt = self.is_jump = True
            self._view_with_face = None
        is_faded_out = np.ptp(thumbnail) < _BLANK_RANGE
        if self.is_jump or is_faded_out:
            self._jumped_since_face = True
        self._shape, self._thumbnail, self._change = image.shape, thumbnail, change

    def starts_shot(self, a_face_carries_on: bool) -> bool:
        """A face that carries on shows a jump to be a whip pan or a flash."""
        earlier_view, jumped = self._view_with_face, self._jumped_since_face
        self._view_with_face, self._jumped_since_face = self._thumbnail, False
        if earlier_view is None:
            return True
        return jumped and not a_face_carries_on and not _same_view(earlier_view, self._thumbnail)


def _same_view(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a good part of the picture is as it was. Black does not count, since bars and shadows outlast cuts."""
    lit = np.maximum(before, after).max(axis=2) > _BLACK
    unchanged = cv2.absdiff(before, after).max(axis=2) <= _UNCHANGED
    return bool((unchanged & lit).sum() >= _LEAST_SHARED * lit.sum())
