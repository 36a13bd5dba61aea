"""Distances between pictures in [0, 1]."""

from keras import ops

from dfkeras.ops import Tensor, gaussian_blur, gaussian_taps, separable_filter

PICTURE_AXES = (1, 2, 3)


def mse(x: Tensor, y: Tensor) -> Tensor:
    """Mean squared difference."""
    return ops.mean(ops.square(x - y), axis=PICTURE_AXES)


def mae(x: Tensor, y: Tensor) -> Tensor:
    """Mean absolute difference."""
    return ops.mean(ops.abs(x - y), axis=tuple(range(1, len(x.shape))))


def dssim(x: Tensor, y: Tensor, window: int = 11) -> Tensor:
    """(1 - SSIM) / 2, after Wang et al. 2004. The window has sigma 1.5 whatever its size."""
    taps = gaussian_taps(window, 1.5)
    mean_x, mean_y, product, energy = (separable_filter(values, taps) for values in (x, y, x * y, x * x + y * y))
    mean_product, mean_energy = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    luminance = (mean_product + 0.01**2) / (mean_energy + 0.01**2)
    structure = (2 * product - mean_product + 0.03**2) / (energy - mean_energy + 0.03**2)
    return (1 - ops.mean(luminance * structure, axis=PICTURE_AXES)) / 2


def style(x: Tensor, y: Tensor, sigma: float = 0) -> Tensor:
    """Squared differences of each channel's mean and deviation, after a blur of `sigma`."""

    def moments(picture: Tensor) -> tuple[Tensor, Tensor]:
        picture = gaussian_blur(picture, sigma) if sigma else picture
        return ops.mean(picture, axis=(1, 2)), ops.sqrt(ops.var(picture, axis=(1, 2)) + 1e-5)

    (mean_x, deviation_x), (mean_y, deviation_y) = moments(x), moments(y)
    return ops.mean(ops.square(mean_x - mean_y) + ops.square(deviation_x - deviation_y), axis=-1)


def total_variation(x: Tensor) -> Tensor:
    """The sum of squared differences between vertical and between horizontal neighbours."""
    down, across = x[:, 1:] - x[:, :-1], x[:, :, 1:] - x[:, :, :-1]
    return ops.sum(ops.square(down), axis=PICTURE_AXES) + ops.sum(ops.square(across), axis=PICTURE_AXES)
