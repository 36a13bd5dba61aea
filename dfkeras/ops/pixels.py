"""Moving and normalising the values of channels-last maps."""

from keras import ops

from dfkeras.ops.kernels import Tensor


def depth_to_space(x: Tensor) -> Tensor:
    """(N, H, W, 4C) to (N, 2H, 2W, C) in TensorFlow's order, which is not PyTorch's."""
    _, height, width, channels = x.shape
    cells = ops.transpose(ops.reshape(x, (-1, width, 2, channels // 2)), (0, 2, 1, 3))
    return ops.reshape(cells, (-1, 2 * height, 2 * width, channels // 4))


def space_to_depth(x: Tensor) -> Tensor:
    """The inverse of `depth_to_space`."""
    _, height, width, channels = x.shape
    cells = ops.transpose(ops.reshape(x, (-1, 2, width // 2, 2 * channels)), (0, 2, 1, 3))
    return ops.reshape(cells, (-1, height // 2, width // 2, 4 * channels))


def pixel_norm(x: Tensor) -> Tensor:
    """Scale to a mean square of 1 along the last axis."""
    return x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + 1e-6)
