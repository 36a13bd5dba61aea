"""Whether a swap model swaps: a low reconstruction loss does not show that."""

import importlib.util
import logging
from typing import Any

import numpy as np

from dfkeras.data.samples import spread
from dfkeras.faces import Face, Faceset, geometry, identity
from dfkeras.faces.detection import FaceFinder
from dfkeras.faces.drawn import FACES_EACH, draw, look_of
from dfkeras.media import to_float, to_uint8
from dfkeras.merge.compositing import Compositor, Placement
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.settings.footage import MergeSettings

log = logging.getLogger(__name__)

_FACES = 32


def against_true_swap(model: Any, src: Faceset, dst: Faceset) -> dict[str, float]:
    """For drawn faces in unseen looks: the mean error inside the true face, and that of not swapping."""
    face_type, side = model.settings.face_type, model.settings.resolution
    names = [faces.origin.removeprefix(DRAWN_PREFIX) for faces in (src, dst)]

    def drawn(name: str, index: int) -> np.ndarray:
        image, mask, points = draw(name, look_of(names[1], FACES_EACH + index), 2 * side)
        face = Face.from_image(image, {"face_type": "whole_face", "landmarks": points.tolist()}, name)
        return np.dstack([face.reframe(layer, face_type, side) for layer in (image, mask)])

    truth, given = (np.stack([drawn(name, index) for index in range(_FACES)]) for name in names)
    weight = truth[..., 3:] / truth[..., 3:].sum() / 3
    results = {"true_swap_error": model.swap(given[..., :3]).face, "unswapped_error": given[..., :3]}
    return {name: float((weight * np.abs(result - truth[..., :3])).sum()) for name, result in results.items()}


def on_real_faces(model: Any, src: Faceset, dst: Faceset) -> dict[str, float]:
    """Merge some dst faces in their aligned pictures, and look at the results with the face finder."""
    finder, rows = FaceFinder(), []
    knows_people = importlib.util.find_spec("dlib") is not None
    people = [_mean_descriptor(faces) for faces in (src, dst)] if knows_people else []
    for index, face in _some(dst):
        merged, row = _merged(model, face), {}
        before, after = (_landmarks(finder, picture) for picture in (face.image, merged))
        row["face_found"] = float(after is not None)
        if before is not None and after is not None:
            turns = [np.degrees(geometry.head_pose(points, face.size)[:2]) for points in (before, after)]
            row["pose_error_degrees"] = float(np.linalg.norm(turns[0] - turns[1]))
            row["mouth_error"] = abs(_mouth_opening(before) - _mouth_opening(after))
        for name, person in zip(("src", "dst"), people, strict=False):
            row[f"distance_to_{name}"] = float(np.linalg.norm(identity.describe(merged, face.landmarks) - person))
        for _, following in dst[index + 1 : index + 2].readable():
            steady = np.abs(to_float(following.image) - to_float(face.image)) if following.size == face.size else None
            if steady is not None and steady.mean() < 0.03:  # the next frame of one shot
                change = np.abs(to_float(_merged(model, following)) - to_float(merged))
                row["flicker"] = 255 * float(np.maximum(change - steady, 0)[face.mask > 0.5].mean())
        rows.append(row)
    if not knows_people:
        log.info("For likeness to src and dst, install the identity extra.")
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def _some(faces: Faceset) -> list[tuple[int, Face]]:
    indices = spread(np.arange(len(faces)), min(_FACES, len(faces)))
    chosen = Faceset([faces.entries[index] for index in indices], faces.origin)
    return [(indices[position], face) for position, face in chosen.readable()]


def _merged(model: Any, face: Face) -> np.ndarray:
    settings = MergeSettings()
    placement = Placement(face.image, face.landmarks, model.settings.face_type, model.settings.resolution, settings)
    edit = Compositor(settings).edit(face.image, [(placement, model.swap(placement.crop))])
    return to_uint8(edit.applied_to(face.image))


def _landmarks(finder: FaceFinder, picture: np.ndarray) -> np.ndarray | None:
    margin = len(picture) // 2  # the detector misses a face that fills its picture
    padded = np.pad(picture, ((margin, margin), (margin, margin), (0, 0)))
    found = [finder.locate(padded, region) for region in finder.detect(padded, small_faces=False)[:1]]
    return found[0][0] - margin if found and found[0] else None


def _mouth_opening(points: np.ndarray) -> float:
    """In distances between the outer corners of the eyes."""
    return float(np.linalg.norm(points[62] - points[66]) / np.linalg.norm(points[36] - points[45]))


def _mean_descriptor(faces: Faceset) -> np.ndarray:
    return np.mean([identity.describe(face.image, face.landmarks) for _, face in _some(faces)[::2]], axis=0)
