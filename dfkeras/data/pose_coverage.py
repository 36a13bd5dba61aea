"""Telling the user which of dst's poses src lacks, since a swap fails in those."""

import logging

import numpy as np

from dfkeras.data.samples import spread
from dfkeras.errors import abridge
from dfkeras.faces import Faceset, overview
from dfkeras.settings.base import DRAWN_PREFIX

log = logging.getLogger(__name__)

_MOST_FACES = 2000
_reported: set[int] = set()


def report_missing_poses(src: Faceset, dst: Faceset) -> None:
    """Once for a pair of facesets, however many stages and rollbacks open them."""
    if any(faces.origin.startswith(DRAWN_PREFIX) for faces in (src, dst)):
        return
    pair = hash(tuple((faces.origin, *(entry.path for entry in faces.entries)) for faces in (src, dst)))
    if pair in _reported:
        return
    _reported.add(pair)
    src_counts, dst_counts = _pose_counts(src), _pose_counts(dst)
    missing = np.where(src_counts == 0, dst_counts, 0)
    if not missing.any():
        return
    pitches, yaws = overview.POSE_EDGES
    cells = sorted(np.argwhere(missing), key=lambda cell: -missing[tuple(cell)])
    poses = [
        f"yaw {yaws[column]} to {yaws[column + 1]} at pitch {pitches[row]} to {pitches[row + 1]}"
        for row, column in cells
    ]
    is_sampled = max(len(src), len(dst)) > _MOST_FACES
    log.warning(
        "%d of %d dst faces are in poses that src lacks%s: %s. `dfkeras faces info SRC DST --plot FILE` shows them.",
        missing.sum(),
        dst_counts.sum(),
        f", going by up to {_MOST_FACES} faces of each" if is_sampled else "",
        abridge(poses, 3),
    )


def _pose_counts(faces: Faceset) -> np.ndarray:
    """In the cells of `faces info`, but from landmarks alone, with no picture decoded."""
    indices = spread(np.arange(len(faces)), min(len(faces), _MOST_FACES))
    some = Faceset([faces.entries[index] for index in indices], faces.origin)
    angles = np.reshape([np.degrees(face.pose[:2]) for _, face in some.readable(decode=False)], (-1, 2))
    return overview.pose_counts(angles)
