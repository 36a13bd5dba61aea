"""Telling people apart, with dlib's face descriptor from the `identity` extra."""

import functools
import importlib.util
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from dfkeras.errors import DFKerasError, import_extra
from dfkeras.faces import geometry
from dfkeras.faces.detection import FaceFinder
from dfkeras.media.images import read_image, to_uint8

SAME_PERSON = 0.55
"""Descriptors nearer than this show one person."""
SURELY_SAME_PERSON, PERHAPS_SAME_PERSON = 0.45, 0.6
"""The limits where other evidence speaks against that, and for it."""


@functools.cache
def is_installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("dlib", "face_recognition_models"))


@functools.cache
def _descriptor() -> tuple[Any, Any]:
    dlib = import_extra("dlib", "identity")
    # Importing this package fails with a current setuptools; only its files are needed.
    package = (
        importlib.util.find_spec("face_recognition_models")
        or import_extra("face_recognition_models", "identity").__spec__
    )
    path = Path(str(package and package.origin)).parent / "models" / "dlib_face_recognition_resnet_model_v1.dat"
    return dlib, dlib.face_recognition_model_v1(str(path))


def describe(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """128 numbers that are close for two pictures of one person."""
    dlib, network = _descriptor()
    matrix = geometry.alignment(landmarks, "whole_face", 256)
    points = [dlib.point(round(x), round(y)) for x, y in geometry.transform_points(matrix, landmarks)]
    face = np.ascontiguousarray(to_uint8(geometry.crop(image, matrix, 256)[..., :3]))
    return np.array(
        network.compute_face_descriptor(face, dlib.full_object_detection(dlib.rectangle(0, 0, 255, 255), points))
    )


class Portrait(NamedTuple):
    descriptor: np.ndarray
    pose: np.ndarray
    """Pitch and yaw, in degrees."""

    @classmethod
    def of(cls, image: np.ndarray, landmarks: np.ndarray) -> Self:
        aligned = geometry.transform_points(geometry.alignment(landmarks, "whole_face", 256), landmarks)
        return cls(describe(image, landmarks), np.degrees(geometry.head_pose(aligned, 256)[:2]))

    @classmethod
    def from_photo(cls, path: Path) -> Self:
        image = read_image(path)
        faces = FaceFinder().search(image)
        if len(faces) != 1:
            raise DFKerasError(f"A reference photo should show one face, and {path} shows {len(faces)}.")
        return cls.of(image, faces[0][0])

    def distance(self, other: "Portrait") -> float:
        return float(np.linalg.norm(self.descriptor - other.descriptor))

    def is_surely(self, other: "Portrait") -> bool:
        """For picking one person from many strangers, among whom a few are bound to be within `SAME_PERSON`.

        A turn of the head takes anyone's descriptor further off, so the limit widens with it.
        """
        turn = np.linalg.norm(self.pose - other.pose)
        return bool(self.distance(other) < np.interp(turn, (10, 30), (SURELY_SAME_PERSON, SAME_PERSON)))


def describe_photo(path: Path) -> np.ndarray:
    return Portrait.from_photo(path).descriptor
