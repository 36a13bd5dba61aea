"""Normalisation that does not depend on the batch."""

import keras
from keras import ops

from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor, pixel_norm


@serializable
class PixelNorm(keras.Layer):
    """Scales the last axis to a mean square of 1 (Karras et al., arXiv:1710.10196)."""

    def call(self, x: Tensor) -> Tensor:
        return ops.cast(pixel_norm(ops.cast(x, "float32")), x.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def instance_norm(groups: int = -1, learned: bool = True) -> keras.Layer:
    """Keras' group normalisation with the papers' epsilon. One group makes it layer normalisation."""
    return keras.layers.GroupNormalization(groups, epsilon=1e-5, center=learned, scale=learned)


@serializable
class AdaIN(keras.Layer):
    """Instance normalisation whose scale and offset, each (N, C), are inputs (arXiv:1703.06868)."""

    def build(self, x_shape: Shape) -> None:
        self.normalize = instance_norm(learned=False)
        self.normalize.dtype_policy = self.dtype_policy
        self.normalize.build(x_shape)

    def call(self, x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
        return self.normalize(x) * scale[:, None, None] + offset[:, None, None]

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape


@serializable
class FRN(keras.Layer):
    """Filter response normalisation with a learned epsilon (Singh and Krishnan, arXiv:1911.09737)."""

    def build(self, input_shape: Shape) -> None:
        channels = input_shape[-1:]
        start = keras.initializers.Constant(1e-6)
        self.scale = self.add_weight(shape=channels, initializer="ones", name="scale", autocast=False)
        self.bias = self.add_weight(shape=channels, initializer="zeros", name="bias")
        self.epsilon = self.add_weight(shape=(1,), initializer=start, name="epsilon", autocast=False)

    def call(self, x: Tensor) -> Tensor:
        energy = ops.mean(ops.square(ops.cast(x, "float32")), axis=(1, 2), keepdims=True)
        return x * ops.cast(self.scale * ops.rsqrt(energy + ops.abs(self.epsilon)), x.dtype) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@serializable
class TLU(keras.Layer):
    """max(x, tau) with a learned threshold for each channel: the activation that follows FRN."""

    def build(self, input_shape: Shape) -> None:
        self.tau = self.add_weight(shape=input_shape[-1:], initializer="zeros", name="tau")

    def call(self, x: Tensor) -> Tensor:
        # The same function as `maximum`, whose gradient is several times slower.
        return ops.relu(x - self.tau) + self.tau

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
