"""What a faceset holds, in words and in pictures."""

import collections

import cv2
import numpy as np

from dfkeras.faces.curating import Survey
from dfkeras.faces.faceset import Faceset
from dfkeras.media import resize

_DEGREES, _CELL = 10, 40
POSE_EDGES = (np.arange(-60, 61, _DEGREES), np.arange(-90, 91, _DEGREES))


def describe(faces: Faceset, found: Survey) -> str:
    counts = collections.Counter(found.labels.ravel().tolist())
    types = ", ".join(f"{counts[name]} {name}" for name in np.unique(found.labels[:, 0]))
    people = {entry.person for entry in faces.entries} - {None}
    (lowest_pitch, lowest_yaw), (highest_pitch, highest_yaw) = (found.angles.min(axis=0), found.angles.max(axis=0))
    return (
        f"{faces.origin}: {len(found.indices)} faces{f' of {len(people)} people' if people else ''} ({types})\n"
        f"  size {found.sizes.min()} to {found.sizes.max()} px; "
        f"{counts['polygons']} with polygons, {counts['mask']} with a mask\n"
        f"  yaw {lowest_yaw:.0f} to {highest_yaw:.0f}, pitch {lowest_pitch:.0f} to {highest_pitch:.0f} degrees"
    )


def pose_counts(angles: np.ndarray) -> np.ndarray:
    """Faces in each cell of pitch (rows) and yaw (columns), from those two angles of each in degrees."""
    return np.histogramdd(np.clip(angles, (-60, -90), (60, 90)), POSE_EDGES)[0].astype(int)


def coverage_plot(src: np.ndarray, dst: np.ndarray | None) -> np.ndarray:
    """Blue where src has faces; orange, with dst's count, where dst has and src has not."""
    rows, columns = src.shape
    plot = np.full(((rows + 2) * _CELL, (columns + 2) * _CELL, 3), 255, np.uint8)

    def write(text: object, x: float, y: float, grey: int = 30) -> None:
        cv2.putText(plot, str(text), (int(x * _CELL), int(y * _CELL)), (grey,) * 3, cv2.FontFace("sans"), 13)

    for (row, column), count in np.ndenumerate(src):
        needed = 0 if dst is None or count else dst[row, column]
        depth = np.log1p(count) / np.log1p(src.max())
        color = (240, 140, 50) if needed else (243 - 200 * depth, 243 - 130 * depth, 243 - 50 * depth)
        plot[(row + 1) * _CELL + 1 : (row + 2) * _CELL, (column + 1) * _CELL + 1 : (column + 2) * _CELL] = color
        write(needed or count or "", column + 1.2, row + 1.65, 255 if depth > 0.6 else 30)
    for at, degrees in enumerate(POSE_EDGES[0]):
        write(degrees, 0.2, at + 1.1)
    for at, degrees in enumerate(POSE_EDGES[1]):
        write(degrees, at + 0.8, rows + 1.5)
    write(
        "Faces by yaw (across) and pitch (down)." + " Orange: dst faces in poses that src lacks." * (dst is not None),
        1,
        0.6,
    )
    return plot


def contact_sheet(faces: Faceset, found: Survey, columns: int = 10, rows: int = 6, side: int = 96) -> np.ndarray:
    """Faces from all through the set."""
    places = np.unique(np.linspace(0, len(found.indices) - 1, columns * rows).astype(int))
    sheet = np.zeros((-(-len(places) // columns) * side, columns * side, 3), np.uint8)
    for number, index in enumerate(found.indices[places]):
        top, left = (side * each for each in divmod(number, columns))
        sheet[top : top + side, left : left + side] = resize(faces[index].image, side)
    return sheet
