"""FIR resampling, as StyleGAN2 uses it (Karras et al., arXiv:1912.04958).

A factor is one number or (vertical, horizontal). Filters are constants, given as arrays.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from dfkeras.errors import DFKerasError
from dfkeras.ops.kernels import Tensor

Factor = int | Sequence[int]


def upfirdn2d(
    x: Tensor, kernel: Any, up: Factor = 1, down: Factor = 1, padding: Any = 0, data_format: str = "channels_last"
) -> Tensor:
    """Put `up` - 1 zeros after each pixel, pad, convolve each channel, and keep every `down`th pixel.

    Args:
        kernel: a 2-D filter, or a 1-D one for both axes. It is not normalised.
        padding: in upsampled pixels, where a negative number crops: one for all sides, (before,
            after) for both axes, or ((top, bottom), (left, right)).
    """
    taps, pads = _two_dimensional(kernel), np.asarray(padding)
    if pads.shape not in ((), (2,), (4,), (2, 2)) or pads.dtype.kind != "i":
        raise DFKerasError(f"padding should be an integer, a pair, or a pair of pairs, not {padding!r}.")
    pads = np.broadcast_to(pads.reshape(2, 2) if pads.size == 4 else pads, (2, 2))
    return _channels_last(lambda x: _resample(x, taps, _pair(up), _pair(down), pads), x, data_format)


def filter2d(x: Tensor, kernel: Any, gain: float = 1, data_format: str = "channels_last") -> Tensor:
    """Filter with the normalised kernel, keeping the size."""
    return downsample2d(x, kernel, 1, gain, data_format)


def upsample2d(
    x: Tensor, kernel: Any = None, factor: Factor = 2, gain: float = 1, data_format: str = "channels_last"
) -> Tensor:
    """Enlarge by `factor`. The default kernel repeats each pixel; [1, 3, 3, 1] interpolates."""
    up = _pair(factor)
    taps = _normalised(kernel, up) * gain * up.prod()
    return upfirdn2d(x, taps, up=tuple(up), padding=_halves(taps.shape - up, up - 1), data_format=data_format)


def downsample2d(
    x: Tensor, kernel: Any = None, factor: Factor = 2, gain: float = 1, data_format: str = "channels_last"
) -> Tensor:
    """Shrink by `factor`. The default kernel takes each cell's mean."""
    down = _pair(factor)
    taps = _normalised(kernel, down) * gain
    return upfirdn2d(x, taps, down=tuple(down), padding=_halves(taps.shape - down), data_format=data_format)


def upsample_conv2d(
    x: Tensor, weights: Tensor, kernel: Any = None, factor: Factor = 2, gain: float = 1,
    data_format: str = "channels_last",
) -> Tensor:  # fmt: skip
    """`upsample2d` and then a convolution, padded once. `weights` is (k, k, C / groups, F)."""
    up, size = _pair(factor), np.array(weights.shape[:2])
    taps = _normalised(kernel, up) * gain * up.prod()

    def spread(x: Tensor, weights: Tensor) -> Tensor:
        height, width = ((np.array(x.shape[1:3]) - 1) * up + size).tolist()
        flipped = ops.transpose(weights[::-1, ::-1], (0, 1, 3, 2))
        return ops.conv_transpose(x, flipped, tuple(up.tolist()), data_format="channels_last")[:, :height, :width]

    pads = _halves(taps.shape - up - (size - 1), up - 1, up - 1)
    return _channels_last(lambda x: upfirdn2d(_by_group(spread, x, weights), taps, padding=pads), x, data_format)


def conv_downsample2d(
    x: Tensor, weights: Tensor, kernel: Any = None, factor: Factor = 2, gain: float = 1,
    data_format: str = "channels_last",
) -> Tensor:  # fmt: skip
    """A convolution and then `downsample2d`, padded once. `weights` is (k, k, C / groups, F)."""
    down = _pair(factor)
    taps = _normalised(kernel, down) * gain

    def gather(x: Tensor, weights: Tensor) -> Tensor:
        return ops.conv(x, weights, tuple(down.tolist()), data_format="channels_last")

    pads = _halves(taps.shape - down + np.array(weights.shape[:2]) - 1)
    return _channels_last(lambda x: _by_group(gather, upfirdn2d(x, taps, padding=pads), weights), x, data_format)


def _pair(factor: Factor) -> np.ndarray:
    values = np.asarray(factor)
    if values.shape not in ((), (2,)) or values.dtype.kind != "i" or values.min() < 1:
        raise DFKerasError(f"A factor should be a positive integer or a pair of them, not {factor!r}.")
    return np.broadcast_to(values, 2)


def _two_dimensional(kernel: Any) -> np.ndarray:
    taps = np.asarray(kernel, "float64")
    if taps.ndim not in (1, 2) or not taps.size:
        raise DFKerasError(f"A filter should be a 1-D or 2-D array, not one shaped {taps.shape}.")
    return np.outer(taps, taps) if taps.ndim == 1 else taps


def _normalised(kernel: Any, factor: np.ndarray) -> np.ndarray:
    taps = np.ones(factor) if kernel is None else _two_dimensional(kernel)
    if not taps.sum():
        raise DFKerasError("A filter that sums to zero cannot be normalised. Give it to upfirdn2d.")
    return np.asarray(taps / taps.sum())


def _halves(total: np.ndarray, more_before: Any = 0, more_after: Any = 0) -> np.ndarray:
    return np.column_stack([(total + 1) // 2 + more_before, total // 2 + more_after])


def _channels_last(function: Callable[[Tensor], Tensor], x: Tensor, data_format: str) -> Tensor:
    x = ops.convert_to_tensor(x)
    if data_format not in ("channels_last", "channels_first") or len(x.shape) != 4:
        raise DFKerasError(f"Expected a channels_last or channels_first batch, not {data_format} {tuple(x.shape)}.")
    x = x if "float" in str(x.dtype) else ops.cast(x, "float32")
    if data_format == "channels_last":
        return function(x)
    return ops.transpose(function(ops.transpose(x, (0, 2, 3, 1))), (0, 3, 1, 2))


def _by_group(convolve: Callable[[Tensor, Tensor], Tensor], x: Tensor, weights: Tensor) -> Tensor:
    groups, rest = divmod(x.shape[-1], weights.shape[2])
    if rest or weights.shape[3] % groups:
        raise DFKerasError(f"Weights shaped {tuple(weights.shape)} do not fit {x.shape[-1]} channels.")
    weights = ops.cast(weights, x.dtype)
    parts = zip(ops.split(x, groups, -1), ops.split(weights, groups, -1), strict=True)
    return ops.concatenate([convolve(*part) for part in parts], -1)


def _resample(x: Tensor, taps: np.ndarray, up: np.ndarray, down: np.ndarray, pads: np.ndarray) -> Tensor:
    given = np.array(x.shape[1:3])
    wanted = (given * up + pads.sum(axis=1) - taps.shape) // down + 1
    if wanted.min() < 1:
        raise DFKerasError(f"A filter shaped {taps.shape} with this padding leaves nothing of {tuple(x.shape)}.")

    back = np.column_stack([taps.shape - pads[:, 0] - 1, given * up - wanted * down + pads[:, 0] - up + 1])

    def compute(x: Tensor) -> Tensor:
        if down.max() > 1 or up[0] != up[1] or up[0] == 1 or not isinstance(x.shape[0], int):
            return _polyphase(x, taps, up, down, pads[:, 0], wanted)
        # Enlarging is the transpose of shrinking, which the back end has as one kernel.
        blank = ops.zeros((x.shape[0], *wanted.tolist(), x.shape[3]), x.dtype)
        return ops.grad(lambda y: _polyphase(y, taps[::-1, ::-1], down, up, back[:, 0], given) * x)(blank)

    # The gradient is this operator again, so it has every order, and takes the same shortcuts.
    @ops.custom_gradient
    def resample(x: Tensor) -> Any:
        def gradient(*args: Tensor, upstream: Tensor = None) -> Tensor:
            return _resample(args[0] if upstream is None else upstream, taps[::-1, ::-1], down, up, back)

        return compute(x), gradient

    return resample(x)


def _polyphase(
    x: Tensor, taps: np.ndarray, up: np.ndarray, down: np.ndarray, before: np.ndarray, wanted: np.ndarray
) -> Tensor:
    """y[q u + r] = sum over t of x[q d + t] k[r d + K - 1 - before - t u]: a strided correlation for each r."""
    cells, channels = -(-wanted // up), x.shape[-1]
    pickers, margins = [], []
    for n, size, u, d, pad, count in zip(x.shape[1:3], taps.shape, up, down, before, cells, strict=True):
        first = -(pad // u)
        offsets = np.arange(first, max(first, ((u - 1) * d + size - 1 - pad) // u) + 1)
        pickers.append([np.equal.outer(r * d + size - 1 - pad - offsets * u, np.arange(size)) for r in range(u)])
        margins.append((int(-first), int((count - 1) * d + offsets[-1] + 1 - n)))
    stride = math.gcd(*down)  # TensorFlow's depthwise convolution has one stride for both axes
    spans = [each[0].shape[0] for each in pickers]
    extras = list(map(_taps_for_same_padding, x.shape[1:3], spans, margins, down))
    same = down[0] == down[1] and None not in extras
    if not same and np.max(margins) > 0:
        x = ops.pad(x, ((0, 0), *(tuple(each) for each in np.maximum(margins, 0).tolist()), (0, 0)))
    if not same and np.min(margins) < 0:
        x = x[:, *(slice(max(-low, 0), min(high, 0) or None) for low, high in margins)]
    x = ops.concatenate([x] * up[1], -1)  # so that a row's phases come out interleaved

    def line(rows: np.ndarray) -> Tensor:
        phases = np.dstack([np.pad(rows @ taps @ columns.T, extras if same else 0) for columns in pickers[1]])
        kernel = ops.cast(np.repeat(phases, channels, -1)[..., None], x.dtype)
        y = ops.depthwise_conv(x, kernel, stride, "same" if same else "valid", "channels_last")
        return y if down[0] == down[1] else y[:, :: int(down[0] // stride), :: int(down[1] // stride)]

    y = ops.reshape(ops.concatenate([line(rows) for rows in pickers[0]], 2), (-1, *(cells * up).tolist(), channels))
    return y[:, : int(wanted[0]), : int(wanted[1])] if (wanted % up).any() else y


def _taps_for_same_padding(side: int, span: int, margins: tuple[int, int], stride: int) -> Any:
    """Zero taps before and after a filter with which "same" pads as `margins` do, saving a copy; or None."""
    outputs = (side + sum(margins) - span) // stride + 1
    for before, after in ((0, 0), (0, 1), (1, 0)) if outputs == -(-side // stride) else ():
        if max((outputs - 1) * stride + span + before + after - side, 0) // 2 == margins[0] + before:
            return before, after
    return None
