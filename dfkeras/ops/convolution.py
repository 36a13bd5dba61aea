"""Padded convolution, by the quickest method for its shape and device."""

from keras import ops

from dfkeras.ops.kernels import Tensor, using_cpu_kernels
from dfkeras.ops.pixels import space_to_depth
from dfkeras.ops.winograd import winograd_conv

# With fewer channels the tile transforms cost more than they save.
_WINOGRAD_CHANNELS = 40
# With fewer pixels in the batch, transforming the kernel does.
_SMALL_TILE_PIXELS, _LARGE_TILE_PIXELS = 256, 1024


def conv2d(x: Tensor, kernel: Tensor, stride: int = 1, margin: int | None = None, reflect: bool = False) -> Tensor:
    """Convolve (N, H, W, C) with a (k, k, C, F) kernel, after `margin` pixels, by default k // 2, on every side.

    They are zeros, or with `reflect` a mirror image. At stride 2 this differs from Keras' "same",
    which pads one side more than the other.
    """
    size, _, channels, filters = kernel.shape
    margin = size // 2 if margin is None else margin
    if reflect or margin != size // 2:
        if using_cpu_kernels() and (size, stride, margin) == (3, 1, 1) and min(channels, filters) >= _WINOGRAD_CHANNELS:
            return _reflected_winograd(x, kernel)
        padded = _pad(x, margin, "reflect" if reflect else "constant")
        return ops.conv(padded, kernel, strides=stride, data_format="channels_last")
    if using_cpu_kernels() and all(isinstance(side, int) for side in x.shape):
        batch, height, width, _ = x.shape
        pixels = batch * height * width // stride**2
        wide = min(channels * stride**2, filters) >= _WINOGRAD_CHANNELS
        if wide and pixels < _SMALL_TILE_PIXELS:
            return _patch_product(x, kernel, stride)
        for tile in (4, 2) if pixels >= _LARGE_TILE_PIXELS else (2,):
            if wide and height % (tile * stride) == width % (tile * stride) == 0:
                if (size, stride) == (3, 1):
                    return winograd_conv(x, kernel, tile)
                if (size, stride) == (5, 2):
                    return winograd_conv(space_to_depth(x), _fold_stride(kernel), tile)
    if stride == 1 and size % 2:
        return ops.conv(x, kernel, padding="same", data_format="channels_last")
    # Given explicit paddings, TensorFlow's backward pass would leave oneDNN.
    return ops.conv(_pad(x, size // 2), kernel, strides=stride, data_format="channels_last")


def _pad(x: Tensor, margin: int, mode: str = "constant") -> Tensor:
    return ops.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode)


def _reflected_winograd(x: Tensor, kernel: Tensor) -> Tensor:
    """Mirror out to whole tiles, convolve, and crop."""
    batch, height, width, _ = x.shape
    margins = [
        (1, 1 + (-side - 2) % 4 if batch * height * width >= _LARGE_TILE_PIXELS and side > 4 else 1)
        for side in (height, width)
    ]
    # Unlike indexing, `slice` has a quick gradient.
    wide = conv2d(ops.pad(x, ((0, 0), *margins, (0, 0)), "reflect"), kernel)
    return ops.slice(wide, (0, 1, 1, 0), (batch, height, width, kernel.shape[3]))


def _fold_stride(kernel: Tensor) -> Tensor:
    """The 3x3 kernel that does to `space_to_depth(x)` what a 5x5 one of stride 2 does to x."""
    _, _, channels, filters = kernel.shape
    taps = ops.reshape(ops.pad(kernel, ((0, 1), (0, 1), (0, 0), (0, 0))), (1, 6, 6, channels * filters))
    return ops.reshape(space_to_depth(taps), (3, 3, 4 * channels, filters))


def _patch_product(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """One matrix product; oneDNN's weight gradient is slow on small maps."""
    size = kernel.shape[0]
    padded = _pad(x, size // 2)
    rows, columns = (side - size + 1 for side in padded.shape[1:3])
    strips = ops.concatenate([padded[:, :, at : at + columns : stride] for at in range(size)], axis=-1)
    patches = ops.concatenate([strips[:, at : at + rows : stride] for at in range(size)], axis=-1)
    depth = patches.shape[-1]
    product = ops.matmul(ops.reshape(patches, (-1, depth)), ops.reshape(kernel, (depth, -1)))
    return ops.reshape(product, (*patches.shape[:3], -1))
