"""Telling people apart, with dlib's face descriptor from the `identity` extra."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.errors import DFKerasError, import_extra
from dfkeras.faces import geometry
from dfkeras.faces.detection import FaceFinder
from dfkeras.media.images import read_image, to_uint8

SAME_PERSON = 0.55
"""Descriptors nearer than this show one person."""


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


def describe_photo(path: Path) -> np.ndarray:
    image, finder = read_image(path), FaceFinder()
    faces = [found for region in finder.detect(image) if (found := finder.locate(image, region))]
    if len(faces) != 1:
        raise DFKerasError(f"A reference photo should show one face, and {path} shows {len(faces)}.")
    return describe(image, faces[0][0])
