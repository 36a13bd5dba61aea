"""Normalisation that does not depend on the batch."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor, pixel_norm
from dfkeras.ops.kernels import in_one_pass


@serializable
class PixelNorm(keras.Layer):
    """Scales the last axis to a mean square of 1 (Karras et al., arXiv:1710.10196)."""

    def call(self, x: Tensor) -> Tensor:
        return ops.cast(pixel_norm(ops.cast(x, "float32")), x.dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@functools.cache  # so that layers with equal groups share their compiled kernels
def _normalizer(groups: int, epsilon: float = 1e-5) -> Callable[..., Tensor]:
    def pooled(values: Tensor) -> Tensor:
        means, channels = ops.mean(values, axis=(1, 2), keepdims=True), values.shape[-1]
        if groups in (-1, channels):
            return means
        shared = ops.mean(ops.reshape(means, (-1, 1, 1, groups, channels // groups)), axis=-1)
        return ops.repeat(shared, channels // groups, axis=-1)

    def normalize(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
        values, scale, offset = (ops.cast(each, "float32") for each in (x, scale, offset))
        centred = values - pooled(values)
        return ops.cast(centred * (scale * ops.rsqrt(pooled(ops.square(centred)) + epsilon)) + offset, x.dtype)

    return normalize


@serializable
class InstanceNorm(keras.layers.GroupNormalization):
    """Keras' group normalisation of (N, H, W, C), with the papers' epsilon and fewer passes over memory.

    By default each channel is a group. One group makes it layer normalisation.
    """

    def __init__(self, groups: int = -1, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(groups, epsilon=epsilon, **kwargs)

    def call(self, inputs: Tensor) -> Tensor:
        affine = (self.gamma if self.scale else 1.0, self.beta if self.center else 0.0)
        normalize = _normalizer(-1 if self.groups == inputs.shape[-1] else self.groups, self.epsilon)
        return in_one_pass(normalize, inputs, *(ops.reshape(each, (1, 1, 1, -1)) for each in affine))


@serializable
class AdaIN(keras.Layer):
    """Instance normalisation whose scale and offset, each (N, C), are inputs (arXiv:1703.06868)."""

    def call(self, x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
        return in_one_pass(_normalizer(-1), x, scale[:, None, None], offset[:, None, None])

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
