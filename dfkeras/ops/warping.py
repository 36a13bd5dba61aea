"""Resampling pictures at given positions, as OpenCV's `remap` does."""

import numpy as np
from keras import ops

from dfkeras.ops.kernels import Tensor


def sample_at(images: Tensor, points: Tensor, cubic: bool = False) -> Tensor:
    """(N, H, W, C) at (N, h, w, 2) points (x, y): linearly with zeros outside, or cubically with the edge repeated."""
    count, height, width, channels = images.shape
    pixels, first = ops.reshape(images, (-1, channels)), np.arange(count, dtype="int32")[:, None, None] * height * width
    columns, rows = (_taps(points[..., axis], side, cubic) for axis, side in enumerate((width, height)))
    return sum(
        (across * down)[..., None] * ops.take(pixels, first + row * width + column, axis=0)
        for row, down in rows
        for column, across in columns
    )


def _taps(positions: Tensor, side: int, cubic: bool) -> list[tuple[Tensor, Tensor]]:
    taps = []
    for offset in (-1, 0, 1, 2) if cubic else (0, 1):
        index = ops.floor(positions) + offset
        x, inside = ops.abs(positions - index), ops.clip(index, 0, side - 1)
        if not cubic:
            weight = ops.where(index == inside, 1 - x, 0.0)
        elif offset in (0, 1):  # Keys' kernel with a = -0.75
            weight = (1.25 * x - 2.25) * x * x + 1
        else:
            weight = ((-0.75 * x + 3.75) * x - 6) * x + 3
        taps.append((ops.cast(inside, "int32"), weight))
    return taps
