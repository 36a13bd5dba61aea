"""From the model's masks to the matte that a face is pasted through."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

FINER = 4
"""Mattes are shaped at this multiple of the model's resolution."""
_CORE_MARGIN = 1 / 10  # of the crop's side: enough to leave out the hair and background that a learned mask touches


def choose_mask(
    mode: str, swap: Any, hull: Callable[[], np.ndarray], segment: Callable[[str], np.ndarray]
) -> np.ndarray:
    src, dst = swap.src_mask[..., 0], swap.dst_mask[..., 0]
    choices: dict[str, Callable[[], np.ndarray]] = {
        "full": lambda: np.ones_like(src),
        "hull": hull,
        "src": lambda: src,
        "dst": lambda: dst,
        "both": lambda: src * dst,
        "either": lambda: np.minimum(src + dst, 1),
        "xseg-src": lambda: segment("src"),
        "xseg-dst": lambda: segment("dst"),
        "xseg-both": lambda: segment("src") * segment("dst"),
    }
    if mode != "all":
        return choices[mode]()
    segmented = choices["xseg-both"]()
    return segmented * cv2.resize(src * dst, segmented.shape, interpolation=cv2.INTER_CUBIC)


def without_haze(mask: np.ndarray) -> np.ndarray:
    """Zero what is below one grey level, so that those pixels stay exactly as they were."""
    return cv2.threshold(cv2.min(mask, 1.0), 1 / 255, 0, cv2.THRESH_TOZERO)[1]


def shape_matte(mask: np.ndarray, resolution: int, erode: int, blur: int) -> np.ndarray:
    """Erode and blur, which count `FINER` pixels. A wide blur hides detail, so then the result is coarser."""
    coarser = 4 if blur >= 96 else 2 if blur >= 48 else 1
    side, erode, blur = FINER * resolution // coarser, round(erode / coarser), blur // coarser
    matte = cv2.resize(without_haze(mask), (side, side), interpolation=cv2.INTER_CUBIC)
    if erode:
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (abs(erode) | (coarser > 1),) * 2)
        matte = (cv2.erode if erode > 0 else cv2.dilate)(matte, disc, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    if margin := blur // 2:  # so that the blur has faded out by the edge of the square
        matte[:margin] = matte[-margin:] = matte[:, :margin] = matte[:, -margin:] = 0
        matte = cv2.GaussianBlur(matte, (blur | 1,) * 2, 0, borderType=cv2.BORDER_CONSTANT)
    return np.clip(matte, 0, 1, out=matte)


def core_of(matte: np.ndarray, in_frame: np.ndarray) -> np.ndarray:
    """Where the shot surely shows the face: in the frame, and well inside the matte's edge. It is never empty."""
    seen = matte * in_frame
    solid = (seen >= seen.max() / 2).astype(np.uint8)
    depth = cv2.distanceTransform(np.pad(solid, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    return depth >= min(len(matte) * _CORE_MARGIN, depth.max() / 2)
