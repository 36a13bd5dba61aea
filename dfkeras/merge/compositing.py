"""Pasting faces into a frame. Only the rectangle around them is ever computed."""

import cmath
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from dfkeras.faces import geometry, masks
from dfkeras.media import effects, to_float, to_uint8
from dfkeras.media.images import to_depth
from dfkeras.merge import mattes
from dfkeras.merge.grading import Grader
from dfkeras.settings.footage import MergeSettings

Window = tuple[slice, slice]


class Placement:
    """One face of one frame: the crop that the model is given, and where its result goes."""

    def __init__(
        self,
        image: np.ndarray,
        landmarks: np.ndarray,
        face_type: str,
        size: int,
        settings: MergeSettings,
        track: int = 0,
        motion: complex = 0,
    ) -> None:
        self.landmarks, self.face_type, self.size, self.track, self.motion = (landmarks, face_type, size, track, motion)
        self.cut_matrix = geometry.alignment(landmarks, face_type, size)
        self.paste_matrix = geometry.alignment(landmarks, face_type, size, 1 + settings.face_scale / 100)
        self.crop = to_float(geometry.crop(image, self.cut_matrix, size)[..., :3])
        self._frame_shape = image.shape[:2]

    def in_frame(self) -> np.ndarray:
        """Which pixels of the crop are the frame's own. The others repeat its edge."""
        height, width = self._frame_shape
        corners = np.array([(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)])
        outline = np.rint(geometry.transform_points(self.cut_matrix, corners)).astype(np.int32)
        return cv2.fillConvexPoly(np.zeros((self.size, self.size), np.uint8), outline, 1) > 0

    def outline(self, left: float, top: float, right: float, bottom: float) -> np.ndarray:
        """Where a box of the model's picture lands in the frame, with a margin for interpolation."""
        box = np.array([(x, y) for x in (left - 3, right + 3) for y in (top - 3, bottom + 3)])
        return geometry.transform_points(cv2.invertAffineTransform(self.paste_matrix), box)


@dataclasses.dataclass
class Edit:
    """The change to one rectangle of a frame."""

    window: Window
    pixels: np.ndarray
    """Float RGB."""
    matte: np.ndarray
    patches: list[tuple[Placement, np.ndarray]] = dataclasses.field(default_factory=list)
    """Each face as graded RGBA, at the size of its matte."""

    def applied_to(self, image: np.ndarray) -> np.ndarray:
        result = image.copy()
        if self.matte.size:
            changed = self.pixels if image.dtype.kind == "f" else to_depth(self.pixels, image.dtype.type)
            part = result[self.window][..., :3]
            part[:] = cv2.copyTo(changed, (self.matte > 0).view(np.uint8), part.copy())
        return result

    def whole_matte(self, shape: tuple[int, ...]) -> np.ndarray:
        matte = np.zeros(shape[:2], np.float32)
        matte[self.window] = self.matte
        return matte


class Compositor:
    """Call `edit` frame by frame, in order, since colour is steadied over time."""

    def __init__(self, settings: MergeSettings, segmenter: Any = None) -> None:
        self.settings, self.segmenter, self.grader = settings, segmenter, Grader(settings)

    def edit(self, image: np.ndarray, swaps: Sequence[tuple[Placement, Any]]) -> Edit:
        """`swaps` pairs each placement with what the model made of its crop."""
        self.grader.keep_only({placement.track for placement, _ in swaps})
        swaps = [] if self.settings.mode == "original" else swaps
        shaped = [self._matte(image, placement, swap) for placement, swap in swaps]
        points = [self._reach(placement, matte) for (placement, _), matte in zip(swaps, shaped, strict=True)]
        banner = effects.caption_banner(self.settings.caption, image.shape) if self.settings.caption else None
        if banner is not None:
            points.append(np.array([(0, len(image) - len(banner)), image.shape[1::-1]]))
        corners = np.clip(np.vstack(points or [np.zeros(2)]), 0, image.shape[1::-1])
        (left, top), (right, bottom) = (
            np.floor(corners.min(axis=0)).astype(int),
            np.ceil(corners.max(axis=0)).astype(int),
        )
        window = np.s_[top:bottom, left:right]
        edit = Edit(window, to_float(image[window][..., :3]), np.zeros((bottom - top, right - left), np.float32))
        for (placement, swap), matte in zip(swaps, shaped, strict=True) if edit.matte.size else []:
            self._paste(edit, placement, swap.face, matte)
        if banner is not None:
            edit.pixels[-len(banner) :], edit.matte[-len(banner) :] = banner, 1
        return edit

    @property
    def _refines(self) -> bool:
        """Whether the pasted face is cut out again for more work."""
        settings = self.settings
        return settings.mode != "raw-rgb" and bool(
            "seamless" in settings.mode or settings.sharpen or settings.motion_blur
        )

    def _reach(self, placement: Placement, matte: np.ndarray) -> np.ndarray:
        size = placement.size
        if self._refines:
            beyond = size * max(0, self.settings.face_scale / 200)
            return placement.outline(-beyond, -beyond, size + beyond, size + beyond)
        left, top, width, height = np.multiply(
            cv2.boundingRect(cv2.compare(matte, 0.003, cv2.CMP_GT)), size / len(matte)
        )
        return placement.outline(left, top, left + width, top + height)

    def _paste(self, edit: Edit, placement: Placement, face: np.ndarray, matte: np.ndarray) -> None:
        settings, size = self.settings, placement.size
        to_frame = np.array([[1, 0, edit.window[1].start], [0, 1, edit.window[0].start]])
        cut, paste = (geometry.compose(each, to_frame) for each in (placement.cut_matrix, placement.paste_matrix))
        alpha = mattes.without_haze(_unwarp(matte, len(matte) / size * paste, edit.matte.shape, cv2.BORDER_CONSTANT))
        crop_matte = cv2.resize(matte, (size, size), interpolation=cv2.INTER_CUBIC)
        area = crop_matte > 0
        if alpha.size < 16 or min(cv2.boundingRect(cv2.compare(alpha, 0.1, cv2.CMP_GE))[2:]) < 4 or not area.any():
            return
        core = mattes.core_of(crop_matte, placement.in_frame())
        is_seamless = settings.mode.startswith("seamless")
        if not is_seamless and settings.mode != "raw-rgb":
            face = self.grader.grade(face, placement.crop, area, placement.track, core)
        layer = _unwarp(face, paste, alpha.shape)
        result = cv2.blendLinear(
            _seamless(layer, edit.pixels, alpha) if is_seamless else layer, edit.pixels, alpha, 1 - alpha
        )
        if self._refines:
            recut = cv2.warpAffine(result, cut, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            face = np.clip(recut, 0, 1)
            if is_seamless:
                face = self.grader.grade(face, placement.crop, area, placement.track, core)
            face, paste = self._finish(face, placement), cut
            result = cv2.blendLinear(_unwarp(face, paste, alpha.shape), edit.pixels, alpha, 1 - alpha)
        edit.pixels, edit.matte = result, cv2.max(edit.matte, alpha)
        if settings.patches:
            matte = _unwarp(matte, len(matte) / size / mattes.FINER * np.eye(2, 3), (mattes.FINER * size,) * 2)
            edit.patches.append(
                (placement, _patch(face, paste, matte, geometry.compose(placement.paste_matrix, to_frame)))
            )

    def _matte(self, image: np.ndarray, placement: Placement, swap: Any) -> np.ndarray:
        settings, size = self.settings, placement.size
        if settings.mode == "raw-rgb":
            return np.ones((mattes.FINER * size,) * 2, np.float32)

        def hull() -> np.ndarray:
            whole = masks.hull_mask(placement.landmarks, image.shape)
            return cv2.warpAffine(whole, placement.cut_matrix, (size, size), flags=cv2.INTER_CUBIC)

        def segment(whose: str) -> np.ndarray:
            """The segmenter sees its own face type, whatever the swap model's is."""
            side, face_type = self.segmenter.settings.resolution, self.segmenter.settings.face_type
            view = geometry.alignment(placement.landmarks, face_type, side)
            picture = to_float(geometry.crop(image, view, side)[..., :3])
            from_view = geometry.compose(placement.cut_matrix, cv2.invertAffineTransform(view))
            if whose == "src":
                own = np.clip(_unwarp(swap.src_mask[..., 0], from_view, (side, side), cv2.BORDER_CONSTANT), 0, 1)
                picture = cv2.blendLinear(_unwarp(swap.face, from_view, (side, side)), picture, own, 1 - own)
            found = self.segmenter.segment(picture)[..., 0]
            return cv2.warpAffine(found * (found >= 0.1), mattes.FINER * from_view, (mattes.FINER * size,) * 2)

        erode = size // 8 if settings.erode is None else settings.erode
        blur = 3 * size // 8 if settings.blur is None else settings.blur
        return mattes.shape_matte(mattes.choose_mask(settings.mask_mode, swap, hull, segment), size, erode, blur)

    def _finish(self, face: np.ndarray, placement: Placement) -> np.ndarray:
        settings = self.settings
        motion = placement.motion * complex(*placement.cut_matrix[:, 0])  # as the crop sees it
        if (length := int(abs(motion) * settings.motion_blur / 100)) >= 1:
            face = effects.motion_blur(face, min(length + 1, 50), math.degrees(cmath.phase(motion)))
        if settings.sharpen > 0:
            face = effects.sharpen(face, settings.sharpen_mode, settings.sharpen)
        for remaining in np.arange(-settings.sharpen, 0, -10).tolist():
            face = face + min(remaining / 10, 1) * (cv2.medianBlur(face, 5) - face)
        return face


def _unwarp(
    square: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    """Undo `matrix`, to a fraction of a pixel."""
    if square.ndim == 3 and (shrink := geometry.scale_of(matrix)) > 1.3:  # a small face would alias
        square = cv2.GaussianBlur(square, (0, 0), 0.4 * shrink)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(square, matrix, shape[1::-1], flags=flags, borderMode=border)
    return np.clip(warped, 0, 1, out=warped)


def _seamless(layer: np.ndarray, frame: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    mask = cv2.compare(alpha, 0.1, cv2.CMP_GT)
    mask[[0, -1]] = mask[:, [0, -1]] = 0  # as OpenCV does before it centres the mask
    left, top, width, height = cv2.boundingRect(mask)
    centre = (left + width // 2, top + height // 2)
    return to_float(cv2.seamlessClone(to_uint8(layer), to_uint8(frame), mask, centre, cv2.NORMAL_CLONE))


def _patch(face: np.ndarray, face_matrix: np.ndarray, matte: np.ndarray, matte_matrix: np.ndarray) -> np.ndarray:
    to_face = geometry.compose(face_matrix, cv2.invertAffineTransform(mattes.FINER * matte_matrix))
    return np.dstack([_unwarp(face, to_face, matte.shape), matte])
