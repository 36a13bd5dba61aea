"""Masks drawn from landmarks and polygons: (H, W) float32 in [0, 1]."""

from collections.abc import Iterable

import cv2
import numpy as np

from dfkeras.faces.templates import HULL_PARTS

Polygon = tuple[bool, np.ndarray]
"""Whether it includes or excludes, and its points."""

EYES, MOUTH = [range(36, 42), range(42, 48)], [range(60, 68)]


def _fill_hulls(points: np.ndarray, parts: Iterable[Iterable[int]], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape[:2], np.float32)
    for part in parts:
        cv2.fillConvexPoly(mask, cv2.convexHull(points[list(part)]), 1.0)
    return mask


def hull_mask(landmarks: np.ndarray, shape: tuple[int, ...], eyebrows_expand: float = 1.0) -> np.ndarray:
    """The face from the chin to a little above the brows."""
    points = landmarks.astype(np.int32)
    left, right = ((points[eye] + (points[eye] + points[ear]) // 2) // 2 for eye, ear in ((36, 0), (45, 16)))
    below_brows = np.array([left, *points[36:40], *points[42:46], right])
    points[17:27] = points[17:27] + eyebrows_expand * 0.5 * (points[17:27] - below_brows)
    return _fill_hulls(points, HULL_PARTS, shape)


def feature_mask(landmarks: np.ndarray, shape: tuple[int, ...], parts: list[range]) -> np.ndarray:
    """The `EYES` or the inner `MOUTH`, widened and softened."""
    mask = _fill_hulls(landmarks.astype(np.int32), parts, shape)
    mask = cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(1, shape[0] // 32),) * 2))
    return cv2.GaussianBlur(mask, (shape[0] // 16 | 1,) * 2, 0)


def polygon_mask(polygons: list[Polygon], shape: tuple[int, ...]) -> np.ndarray:
    """Exclusions win, whatever order they were drawn in."""
    mask = np.zeros(shape[:2], np.float32)
    for includes, points in sorted(polygons, key=lambda polygon: not polygon[0]):
        if len(points):
            cv2.fillPoly(mask, [points.astype(np.int32)], float(includes))
    return mask
