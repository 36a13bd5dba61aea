"""The layers that these families' networks are made of, for Keras' functional API."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from dfkeras.layers import Conv, ConvDownsample2D, InstanceNorm, Upsample2D, UpsampleConv2D
from dfkeras.models.blocks import to_float32
from dfkeras.ops import Tensor
from dfkeras.settings.translation import AdversarialSettings

Norm = Callable[[Tensor], Tensor] | None


def normalize(x: Tensor) -> Tensor:
    return InstanceNorm()(x)


@dataclasses.dataclass(frozen=True)
class Parts:
    """One family's choice of padding, activation and first weights."""

    settings: AdversarialSettings
    reflect: bool = False
    slope: float = 0
    he: bool = False
    judging: bool = False
    use_bias: bool = True

    def picture(self) -> Tensor:
        return keras.Input((None, None, self.settings.channels))

    def code(self) -> Tensor:
        return keras.Input((None, None, 4 * self.settings.width))

    def initializer(self) -> Any:
        return keras.initializers.HeNormal() if self.he else keras.initializers.RandomNormal(stddev=0.02)

    def linear(
        self, x: Tensor, filters: int, size: int, stride: int = 1, biased: bool = True, **padding: Any
    ) -> Tensor:
        layer: keras.Layer
        if stride == 2 and self.settings.resampling == "fir":
            layer = ConvDownsample2D(filters, initializer=self.initializer())
        else:
            padding = {"margin": (size - 1) // 2, "reflect": self.reflect} | padding
            layer = Conv(filters, size, stride, self.initializer(), use_bias=biased and self.use_bias, **padding)
        return (layers.SpectralNormalization(layer) if self.judging and self.settings.spectral_norm else layer)(x)

    def finish(self, x: Tensor, norm: Norm = None) -> Tensor:
        return (layers.LeakyReLU(self.slope) if self.slope else layers.ReLU())(norm(x) if norm else x)

    def conv(self, x: Tensor, filters: int, size: int, stride: int = 1, norm: Norm = None, **padding: Any) -> Tensor:
        # Instance normalisation would subtract a bias again.
        return self.finish(self.linear(x, filters, size, stride, norm is not normalize, **padding), norm)

    def transposed(self, x: Tensor, filters: int, size: int = 3) -> Tensor:
        if self.settings.resampling == "fir":
            return UpsampleConv2D(filters, initializer=self.initializer())(x)
        start = {"kernel_initializer": self.initializer(), "use_bias": self.use_bias}
        return layers.Conv2DTranspose(filters, size, 2, "same", **start)(x)

    def residual(self, x: Tensor, norm: Norm = normalize) -> Tensor:
        width, plain = x.shape[-1], dataclasses.replace(self, reflect=True, slope=0)
        branch = plain.linear(plain.conv(x, width, 3, norm=norm), width, 3, biased=norm is not normalize)
        return x + (norm(branch) if norm else branch)

    def encode(self, x: Tensor, blocks: int, down_size: int, norm: Norm, **first_padding: Any) -> Tensor:
        """To a quarter of the side and four times the width."""
        x = self.conv(x, self.settings.width, 7, norm=norm, **first_padding)
        for factor in (2, 4):
            x = self.conv(x, factor * self.settings.width, down_size, 2, norm)
        return self.residuals(x, blocks)

    def residuals(self, x: Tensor, count: int, norm: Norm = normalize) -> Tensor:
        for _ in range(count):
            x = self.residual(x, norm)
        return x

    def enlarge(self, x: Tensor) -> Tensor:
        """MUNIT's way from a code to a picture."""
        for factor in (2, 1):
            x = (Upsample2D() if self.settings.resampling == "fir" else layers.UpSampling2D())(x)
            x = self.conv(x, factor * self.settings.width, 5, norm=lambda x: InstanceNorm(groups=1)(x))
        return self.output(x, 7)

    def output(self, x: Tensor, size: int, **padding: Any) -> Tensor:
        return to_float32(self.linear(x, self.settings.channels, size, **padding), "tanh")

    def dense(self, x: Tensor, width: int, layer_count: int) -> Tensor:
        for _ in range(layer_count):
            x = self.finish(layers.Dense(width, kernel_initializer=self.initializer())(x))
        return x
