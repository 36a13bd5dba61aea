"""Initialisers for (height, width, in, out) convolution kernels."""

from typing import Any

import keras
import numpy as np
from keras import ops

from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor


@serializable
class ICNR(keras.initializers.VarianceScaling):
    """Makes a convolution and `DepthToSpace` start as a convolution and a nearest-neighbour resize.

    Aitken et al., arXiv:1707.02937. The arguments are those of `VarianceScaling`.
    """

    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        return ops.tile(super().__call__((*shape[:-1], shape[-1] // 4), dtype), (1, 1, 1, 4))


@serializable
class ConvolutionAware(keras.Initializer):
    """Filters that are orthogonal in the Fourier domain (Aghajanyan, arXiv:1702.06295)."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed = keras.initializers.RandomNormal(seed=seed).seed if seed is None else seed

    def __call__(self, shape: Shape, dtype: str | None = None) -> Tensor:
        height, width, inputs, filters = shape
        rng = np.random.default_rng(self.seed)
        bins = height * (width // 2 + 1)
        if bins == 1:
            spectra = rng.normal(0, 0.05, (filters, inputs, 1))
        else:
            draws = rng.standard_normal((filters, inputs // bins + 1, bins, bins))
            symmetric = draws + draws.swapaxes(-1, -2) - draws * np.eye(bins)
            bases = np.linalg.svd(symmetric)[0].swapaxes(-1, -2)
            spectra = bases.reshape(filters, -1, bins)[:, :inputs]
        kernel = np.fft.irfft2(spectra.reshape(filters, inputs, height, -1), (height, width))
        kernel += rng.normal(0, 0.05, kernel.shape)
        kernel *= np.sqrt(2 / (height * width * inputs)) / (kernel.std() or 1)
        return ops.convert_to_tensor(kernel.transpose(2, 3, 1, 0), dtype or keras.config.floatx())

    def get_config(self) -> dict[str, Any]:
        return {"seed": self.seed}
