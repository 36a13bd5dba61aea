"""Fixed separable filters."""

import numpy as np
from keras import ops

from dfkeras.ops.kernels import Tensor, using_cpu_kernels


def gaussian_taps(size: int, sigma: float) -> np.ndarray:
    taps = np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / (2 * sigma**2))
    return taps / taps.sum()


def separable_filter(x: Tensor, taps: np.ndarray, margin: int = 0) -> Tensor:
    """Correlate each channel of (N, H, W, C) with `taps` along both axes, after `margin` zeros."""
    _, height, width, channels = x.shape
    if using_cpu_kernels():
        # On few channels a product with a band matrix is far quicker than a depthwise convolution.
        planes = ops.transpose(x, (0, 3, 1, 2))
        across, down = (ops.cast(_band(taps, side, margin), x.dtype) for side in (width, height))
        planes = ops.matmul(ops.reshape(planes, (-1, width)), ops.transpose(across))
        planes = ops.matmul(down, ops.reshape(planes, (-1, height, across.shape[0])))
        return ops.transpose(ops.reshape(planes, (-1, channels, *planes.shape[1:])), (0, 2, 3, 1))
    x = ops.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))
    for shape in ((-1, 1, 1, 1), (1, -1, 1, 1)):
        kernel = np.tile(taps.reshape(shape), (1, 1, channels, 1)).astype("float32")
        x = ops.depthwise_conv(x, ops.cast(kernel, x.dtype), data_format="channels_last")
    return x


def _band(taps: np.ndarray, side: int, margin: int) -> np.ndarray:
    outputs = side + 2 * margin - len(taps) + 1
    diagonals = [tap * np.eye(outputs, side, index - margin) for index, tap in enumerate(taps)]
    return np.sum(diagonals, axis=0).astype("float32")


def gaussian_blur(x: Tensor, sigma: float) -> Tensor:
    """Blur over about four sigmas, with zeros beyond the edge."""
    size = max(3, int(4 * sigma)) | 1
    return separable_filter(x, gaussian_taps(size, sigma), size // 2)
