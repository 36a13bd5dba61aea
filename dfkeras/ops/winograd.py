"""3x3 convolution by Winograd's minimal filtering (Lavin and Gray, arXiv:1509.09308).

An m x m tile of outputs costs (m + 2)^2 products a channel pair instead of 9 m^2. Every stage is a
row gather or a matrix product, the two things that each back end does at full speed.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from dfkeras.ops.kernels import Tensor

# Interpolation points besides infinity. Near-reciprocal pairs keep the rounding error lowest.
_POINTS = {2: (0, 1, -1), 4: (0, 1.5, -1.5, 0.625, -0.625)}


class _Transforms(NamedTuple):
    """Two-dimensional transforms in Kronecker form, each from flattened taps to products."""

    window: np.ndarray
    kernel: np.ndarray
    tile: np.ndarray


@functools.cache
def _transforms(tile: int) -> _Transforms:
    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    window = np.linalg.inv(evaluate(tile + 2)).T
    scale = np.abs(window).max(axis=1, keepdims=True)
    matrices = (window / scale, evaluate(3) * scale, evaluate(tile))
    return _Transforms(*(np.kron(matrix, matrix).astype("float32") for matrix in matrices))


def _tile_rows(shape: tuple[int, ...], tile: int, span: int) -> np.ndarray:
    """Pixel numbers, as (span^2, tiles), of span-wide windows that start every `tile` pixels."""
    pixels = np.arange(np.prod(shape), dtype="int32").reshape(shape)
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (span, span), axis=(1, 2))
    rows = windows[:, ::tile, ::tile].reshape(-1, span * span).T
    # Rows a power of two apart share cache sets, which halves the speed of the transforms. A spare
    # tile breaks that up. It reads pixel 0, which is padding, so it adds nothing to any gradient.
    return np.pad(rows, ((0, 0), (0, 1))) if rows.shape[1] % 128 == 0 else rows


def _mix(matrix: np.ndarray, stack: Tensor, after: Tensor = None) -> Tensor:
    """Multiply along the first axis of a (taps, rows, channels) stack.

    TensorFlow starts whatever it can at once, and holds the large result until it is needed. A
    dependency on `after` postpones that.
    """
    taps, rows, channels = stack.shape
    weights = ops.cast(matrix, stack.dtype)
    if after is not None:
        weights = weights + 0 * ops.reshape(after, (-1,))[0]
    return ops.reshape(ops.matmul(weights, ops.reshape(stack, (taps, -1))), (-1, rows, channels))


def _take_pixels(x: Tensor, rows: np.ndarray) -> Tensor:
    return ops.take(ops.reshape(x, (-1, x.shape[-1])), rows, axis=0)


def _windows(x: Tensor, tile: int) -> Tensor:
    padded = ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    return _take_pixels(padded, _tile_rows(tuple(padded.shape[:3]), tile, tile + 2))


def winograd_conv(x: Tensor, kernel: Tensor, tile: int) -> Tensor:
    """Zero-padded stride-1 convolution of (N, H, W, C) with a (3, 3, C, F) kernel.

    The shape must be static, with H and W multiples of `tile` (2 or 4). Only first
    derivatives are defined.
    """
    matrices = _transforms(tile)
    tile_rows = _tile_rows(tuple(x.shape[:3]), tile, tile)
    pixel_rows = np.unique(tile_rows, return_index=True)[1].astype("int32").reshape(tuple(x.shape[:3]))

    @ops.custom_gradient
    def convolve(x: Tensor, taps: Tensor) -> Any:
        filters = _mix(matrices.kernel, taps, x)
        products = ops.matmul(_mix(matrices.window, _windows(x, tile)), filters)

        def gradient(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor]:
            upstream = args[0] if upstream is None else upstream
            # Reversing the taps of a tile flips the kernel, so `filters` serves again, and both
            # gradients share one transform of the upstream windows.
            windows = _mix(matrices.window[:, ::-1], _windows(upstream, tile))
            tiles = _mix(matrices.tile[:, ::-1], _take_pixels(x, tile_rows), upstream)
            to_input = ops.matmul(windows, ops.transpose(filters, (0, 2, 1)))
            to_filters = ops.matmul(ops.transpose(tiles, (0, 2, 1)), windows)
            return (
                _take_pixels(_mix(matrices.tile.T[::-1], to_input), pixel_rows),
                _mix(matrices.kernel.T, to_filters),
            )

        return _take_pixels(_mix(matrices.tile.T, products), pixel_rows), gradient

    return convolve(x, ops.reshape(kernel, (9, *kernel.shape[2:])))
