"""Telling the frames of a video from photos.

Names cannot settle it, since cameras number photos too. Nor can the likeness of whole pictures: two portraits from
one studio differ less than two frames of a chase. What tracking relies on is that each face carries on.
"""

import math
import re
from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import geometry
from dfkeras.faces.appearance import ALIKE, Look
from dfkeras.faces.detection import FaceFinder, Region
from dfkeras.media.images import read_image

_PAIRS_SAMPLED = 15
# The most that a face usually changes from one frame to the next: in face widths, as a ratio, and in face widths.
_MOST_SHIFT, _MOST_ZOOM, _MOST_BEND = 0.3, 1.08, 0.02


def are_consecutive_frames(files: list[Path]) -> bool:
    """Whether, in most of a sample of neighbours, the second picture is the frame after the first."""
    if len(files) < 2:
        return False
    starts = np.unique(np.linspace(0, len(files) - 2, _PAIRS_SAMPLED).round().astype(int))
    pairs = [(files[start], files[start + 1]) for start in starts]
    numbered_alike = [(first, second) for first, second in pairs if _name_pattern(first) == _name_pattern(second)]
    if 2 * len(numbered_alike) <= len(pairs):
        return False
    finder = FaceFinder()
    verdicts = [_is_next_frame(finder, first, second) for first, second in numbered_alike]
    return verdicts.count(False) == 0 or verdicts.count(True) > verdicts.count(False)


def _name_pattern(path: Path) -> Path:
    return path.with_name(re.sub(r"[0-9]+", "0", path.name))


def _is_next_frame(finder: FaceFinder, first_path: Path, second_path: Path) -> bool | None:
    """None if there is nothing to judge by."""
    try:
        first, second = read_image(first_path), read_image(second_path)
    except (DFKerasError, OSError):  # reported when the footage is read
        return None
    if first.shape != second.shape:
        return False
    faces = finder.search(first)
    if not faces:
        return None
    carried_on = sum(_carries_on(finder, first, second, landmarks, region) for landmarks, region in faces)
    return 2 * carried_on > len(faces)


def _carries_on(
    finder: FaceFinder, first: np.ndarray, second: np.ndarray, landmarks: np.ndarray, region: Region
) -> bool:
    found = finder.locate(second, region)
    if found is None:
        return False
    later_landmarks, later_region = found
    motion = geometry.fit_similarity(landmarks, later_landmarks)
    # What no shift, turn or zoom of the picture explains is a turn of the head, or another head.
    bend = np.linalg.norm(geometry.transform_points(motion, landmarks) - later_landmarks, axis=1).mean() / region.side
    return bool(
        region.distance(later_region) < _MOST_SHIFT
        and abs(math.log(geometry.scale_of(motion))) < math.log(_MOST_ZOOM)
        and bend < _MOST_BEND
        and Look(first, landmarks).distance([Look(second, later_landmarks)]) < ALIKE
    )
