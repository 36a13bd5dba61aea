"""Ordering and thinning a faceset."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from dfkeras.errors import DFKerasError, suggest
from dfkeras.faces import identity
from dfkeras.faces.faceset import Faceset
from dfkeras.media import to_float
from dfkeras.progress import with_progress

ORDERS = ("sharpness", "yaw", "pitch", "similarity", "identity", "duplicates", "best")
_SAME_PICTURE = 0.012
"""Thumbnails nearer than this, as a root mean square, are near-duplicates."""


@dataclasses.dataclass
class Survey:
    """Measurements of each readable face, small enough to hold for any faceset."""

    indices: np.ndarray
    sizes: np.ndarray
    angles: np.ndarray
    """Pitch and yaw, in degrees."""
    sharpness: np.ndarray
    thumbnails: np.ndarray
    labels: np.ndarray
    """The face type, and whether there are polygons and a mask."""


def survey(faces: Faceset) -> Survey:
    rows = []
    for index, face in with_progress(faces.readable(), "Measuring", len(faces)):
        view = face.reframe(face.image, "midfull_face", 128)  # only the face, at one scale
        sharpness = cv2.Laplacian(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), cv2.CV_32F).var()
        thumbnail = to_float(cv2.resize(view, (16, 16), interpolation=cv2.INTER_AREA)).ravel()
        label = (face.face_type, "polygons" * bool(face.polygons), "mask" * ("xseg_mask" in face.metadata))
        rows.append((index, face.size, np.degrees(face.pose[:2]), sharpness, thumbnail, label))
    if not rows:
        raise DFKerasError(f"No face in {faces.origin} can be read.")
    return Survey(*map(np.array, zip(*rows, strict=True)))


def order(faces: Faceset, by: str, reference: Path | None = None) -> list[int]:
    """Indices, with those most worth keeping first. `duplicates` leaves near-duplicates out."""
    if by not in ORDERS:
        raise DFKerasError(f"Cannot sort by {by!r}. {suggest(by, ORDERS)}")
    if by == "identity":
        return _by_identity(faces, reference)
    found = survey(faces)
    sharpest_first = np.argsort(-found.sharpness, kind="stable")
    orders: dict[str, Callable[[], np.ndarray]] = {
        "sharpness": lambda: sharpest_first,
        "pitch": lambda: np.argsort(found.angles[:, 0]),
        "yaw": lambda: np.argsort(found.angles[:, 1]),
        "similarity": lambda: _by_similarity(found.thumbnails),
        "duplicates": lambda: np.sort(_distinct(found.thumbnails, sharpest_first)),
        "best": lambda: _best(found, sharpest_first),
    }
    return list(found.indices[orders[by]()].tolist())


def _by_identity(faces: Faceset, reference: Path | None) -> list[int]:
    readable = with_progress(faces.readable(), "Recognising", len(faces))
    people = {index: identity.describe(face.image, face.landmarks) for index, face in readable}
    person = identity.describe_photo(reference) if reference else np.median(list(people.values()), axis=0)
    return sorted(people, key=lambda index: float(np.linalg.norm(people[index] - person)))


def _by_similarity(thumbnails: np.ndarray) -> np.ndarray:
    """Split again and again along the direction of most difference, so that like ends up by like."""
    finished, pending = [], [np.arange(len(thumbnails))]
    while pending:
        group = pending.pop()
        if len(group) < 3:
            finished += group.tolist()
            continue
        centred = thumbnails[group] - thumbnails[group].mean(axis=0)
        places = centred @ centred[np.square(centred).sum(axis=1).argmax()]
        cut = int(np.clip((places < 0).sum(), len(group) // 8 + 1, len(group) - len(group) // 8 - 1))
        ordered = group[np.argsort(places)]
        pending += [ordered[cut:], ordered[:cut]]
    return np.array(finished)


def _distinct(thumbnails: np.ndarray, preference: np.ndarray, reach: int = 32) -> np.ndarray:
    """Those of `preference` that no earlier one nearly equals, among its neighbours in time or in looks."""
    by_looks = _by_similarity(thumbnails)
    places, kept = np.argsort(by_looks), np.zeros(len(thumbnails), bool)
    for index in preference:
        in_time = np.arange(max(0, index - reach), min(index + reach, len(kept)))
        near = np.concatenate([in_time, by_looks[max(0, places[index] - reach) : places[index] + reach]])
        kept[index] = not (
            np.square(thumbnails[near[kept[near]]] - thumbnails[index]).mean(axis=1) < _SAME_PICTURE**2
        ).any()
    return preference[kept[preference]]


def _best(found: Survey, sharpest_first: np.ndarray) -> np.ndarray:
    """The sharpest of each pose, then the next sharpest of each, and near-duplicates last of all."""
    distinct = _distinct(found.thumbnails, sharpest_first)
    turns, taken = [], dict[bytes, int]()
    for cell in np.floor(found.angles[distinct] / 10):
        turns.append(taken.setdefault(cell.tobytes(), 0))
        taken[cell.tobytes()] += 1
    return np.concatenate(
        [distinct[np.argsort(turns, kind="stable")], sharpest_first[~np.isin(sharpest_first, distinct)]]
    )
