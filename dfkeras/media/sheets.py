"""Grids of pictures for people to look at."""

from collections.abc import Mapping

import cv2
import numpy as np

from dfkeras.media.images import resize, to_uint8

_CAPTION_HEIGHT, _GAP, _PAPER = 24, 2, 24


def picture_sheet(columns: Mapping[str, np.ndarray], least_width: int = 128) -> np.ndarray:
    """One column for each caption, one row for each of its (N, H, W, 1 or 3) pictures."""
    strips = []
    for caption, pictures in columns.items():
        height, width = pictures.shape[1:3]
        zoom = -(-least_width // width)
        cells = [resize(to_uint8(np.nan_to_num(each)), width * zoom, height * zoom) for each in pictures]
        header = np.full((_CAPTION_HEIGHT, width * zoom, 3), _PAPER, np.uint8)
        cv2.putText(header, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235, 235, 235), 1, cv2.LINE_AA)
        strips.append(np.vstack([_framed(cell) for cell in (header, *cells)]))
    tallest = max(map(len, strips))
    return np.hstack([np.pad(each, ((0, tallest - len(each)), (0, 0), (0, 0))) for each in strips])


def _framed(cell: np.ndarray) -> np.ndarray:
    cell = np.dstack([cell] * 3) if cell.ndim == 2 else cell
    return np.pad(cell, ((0, _GAP), (0, _GAP), (0, 0)), constant_values=_PAPER)
