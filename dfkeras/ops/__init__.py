"""Pure tensor functions on channels-last batches, for any Keras back end."""

from dfkeras.ops.convolution import conv2d
from dfkeras.ops.filters import gaussian_blur, gaussian_taps, separable_filter
from dfkeras.ops.kernels import Tensor, cpu_kernels
from dfkeras.ops.noise import keyed_uniform
from dfkeras.ops.pixels import depth_to_space, pixel_norm, space_to_depth

__all__ = [
    "Tensor",
    "conv2d",
    "cpu_kernels",
    "depth_to_space",
    "gaussian_blur",
    "gaussian_taps",
    "keyed_uniform",
    "pixel_norm",
    "separable_filter",
    "space_to_depth",
]
