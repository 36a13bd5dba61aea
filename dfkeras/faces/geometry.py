"""Aligning a face by its 68 landmarks. Points are (x, y) in pixels; matrices are 2x3."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dfkeras.errors import DFKerasError, suggest
from dfkeras.faces.templates import ALIGN_POINTS, ALIGN_TEMPLATE, POSE_MODEL, POSE_POINTS


class FaceType(NamedTuple):
    name: str
    number: int
    option: str | None
    padding: float | None
    """None where there is no alignment formula."""


FACE_TYPES = [
    FaceType("half_face", 0, "h", 0),
    FaceType("midfull_face", 1, "mf", 0.0675),
    FaceType("full_face", 2, "f", 0.2109375),
    FaceType("full_face_no_align", 3, None, 0.2109375),
    FaceType("whole_face", 4, "wf", 0.4),
    FaceType("mve_custom", 5, None, None),
    FaceType("head", 10, "head", 0.7),
    FaceType("head_no_align", 20, None, 0.7),
    FaceType("mark_only", 100, None, None),
]


def face_type_named(name: str) -> FaceType:
    """By its name in pictures (`whole_face`) or in models (`wf`)."""
    for face_type in FACE_TYPES:
        if name.lower() in (face_type.name, face_type.option):
            return face_type
    options = [each.option for each in FACE_TYPES if each.option]
    raise DFKerasError(f"There is no face type {name!r}. {suggest(name, options)}")


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :2].T + matrix[:, 2]


def compose(second: np.ndarray, first: np.ndarray) -> np.ndarray:
    return second @ np.vstack([first, [0, 0, 1]])


def scale_of(matrix: np.ndarray) -> float:
    return math.hypot(matrix[0, 0], matrix[1, 0])


def fit_similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The least-squares turn, scale and shift from `source` to `target`, without mirroring."""
    start, end = source @ [1, 1j], target @ [1, 1j]
    centred = start - start.mean()
    factor = np.vdot(centred, end - end.mean()) / np.vdot(centred, centred)
    shift = end.mean() - factor * start.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def alignment(landmarks: np.ndarray, face_type: str, size: int, scale: float = 1.0) -> np.ndarray:
    """The matrix from a picture to its aligned crop of `size` pixels."""
    kind = face_type_named(face_type)
    if kind.padding is None:
        raise DFKerasError(f"Faces of type {kind.name} have no alignment.")
    to_template = fit_similarity(landmarks[ALIGN_POINTS], ALIGN_TEMPLATE)
    centre = np.array([0.5, 0.5])
    if kind.name == "whole_face":
        centre += (0, -0.07)
    elif kind.name == "head":  # a turned head extends behind the face
        x = transform_points(to_template, landmarks)[:, 0]
        turn = (x[14:17].sum() + x[:3].sum() - 2 * x[27:30].sum()) / 3
        centre += (turn * abs(math.tanh(2 * turn)) / 2, -0.5)
    zoom = size * scale / (1 + 2 * math.sqrt(2) * kind.padding)
    if kind.name.endswith("no_align"):
        centre = transform_points(cv2.invertAffineTransform(to_template), centre)
        to_template, zoom = np.eye(2, 3), zoom * scale_of(to_template)
    return compose(np.column_stack([zoom * np.eye(2), size / 2 - zoom * centre]), to_template)


def crop(image: np.ndarray, matrix: np.ndarray, size: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Warp into a square. Where that shrinks the picture, average so that it does not alias."""
    factor = max(1, min(math.ceil(1 / scale_of(matrix) - 0.25), 4096 // size))
    enlarged = factor * matrix + np.outer([1, 1], [0, 0, (factor - 1) / 2])
    method = cv2.INTER_CUBIC if factor == 1 else cv2.INTER_LINEAR
    square = cv2.warpAffine(image, enlarged, (factor * size,) * 2, flags=method, borderMode=border)
    return cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA) if factor > 1 else square


def head_pose(landmarks: np.ndarray, size: int) -> tuple[float, float, float]:
    """Pitch, yaw and roll in radians, from the landmarks of an aligned picture `size` wide."""
    camera = np.array([[size, 0, size / 2], [0, size, size / 2], [0, 0, 1]], np.float64)
    _, axis, _ = cv2.solvePnP(POSE_MODEL, landmarks[POSE_POINTS].astype(np.float64), camera, None)
    turn = cv2.Rodrigues(axis)[0]
    angles = (
        -math.atan2(turn[2, 1], turn[2, 2]),
        math.atan2(-turn[2, 0], math.hypot(turn[0, 0], turn[1, 0])),
        math.atan2(turn[1, 0], turn[0, 0]),
    )
    pitch, yaw, roll = np.clip(angles, -math.pi / 2, math.pi / 2).tolist()
    return pitch, yaw, roll
