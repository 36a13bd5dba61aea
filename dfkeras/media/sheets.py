"""Grids of pictures for people to look at."""

from collections.abc import Mapping

import cv2
import numpy as np

from dfkeras.media.images import resize, to_uint8

_CAPTION_HEIGHT, _GAP, _PAPER = 24, 2, 24


def picture_sheet(columns: Mapping[str, np.ndarray], least_width: int = 128, across: bool = False) -> np.ndarray:
    """For each caption, a column of its (N, H, W, 1 or 3) pictures; or with `across`, a row."""
    strips = []
    for caption, pictures in columns.items():
        height, width = pictures.shape[1:3]
        zoom = -(-least_width // width)
        cells = [_framed(resize(to_uint8(np.nan_to_num(each)), width * zoom, height * zoom)) for each in pictures]
        strip = np.pad(
            np.concatenate(cells, int(across)), ((_CAPTION_HEIGHT + _GAP, 0), (0, 0), (0, 0)), constant_values=_PAPER
        )
        strips.append(
            cv2.putText(strip, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235, 235, 235), 1, cv2.LINE_AA)
        )
    largest = np.max([strip.shape for strip in strips], axis=0) * (not across, across, 0)
    padded = [np.pad(strip, [(0, max(0, room)) for room in largest - strip.shape]) for strip in strips]
    return np.concatenate(padded, int(not across))


def _framed(cell: np.ndarray) -> np.ndarray:
    cell = np.dstack([cell] * 3) if cell.ndim == 2 else cell
    return np.pad(cell, ((0, _GAP), (0, _GAP), (0, 0)), constant_values=_PAPER)
