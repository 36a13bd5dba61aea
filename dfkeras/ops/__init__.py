"""Pure tensor functions on channels-last batches, for any Keras back end."""

from dfkeras.ops.convolution import conv2d
from dfkeras.ops.filters import gaussian_blur, gaussian_taps, separable_filter
from dfkeras.ops.kernels import Tensor, cpu_kernels
from dfkeras.ops.noise import keyed_uniform
from dfkeras.ops.pixels import depth_to_space, pixel_norm, space_to_depth
from dfkeras.ops.resampling import conv_downsample2d, downsample2d, filter2d, upfirdn2d, upsample2d, upsample_conv2d
from dfkeras.ops.warping import sample_at

__all__ = [
    "Tensor",
    "conv2d",
    "conv_downsample2d",
    "cpu_kernels",
    "depth_to_space",
    "downsample2d",
    "filter2d",
    "gaussian_blur",
    "gaussian_taps",
    "keyed_uniform",
    "pixel_norm",
    "sample_at",
    "separable_filter",
    "space_to_depth",
    "upfirdn2d",
    "upsample2d",
    "upsample_conv2d",
]
