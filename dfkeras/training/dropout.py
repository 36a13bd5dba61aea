"""Keras' dropout and noise layers, computed from `Noise`.

Keras draws one tensor for a replica's whole batch, so a sample's mask would depend on how the batch is divided.
"""

import math
from collections.abc import Callable

import keras
import tensorflow as tf

from dfkeras.ops import Tensor
from dfkeras.training.noise import Noise

_SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772
"""What SELU gives for very negative inputs, and therefore what `AlphaDropout` drops a unit to."""


def apply_per_sample(layer: keras.Layer, x: Tensor, noise: Noise) -> Tensor | None:
    """The layer's output in training. None if it is of another kind, or if its noise is not by sample."""
    formula = _FORMULAS.get(type(layer))
    if formula is None or not x.shape.is_fully_defined():
        return None
    if not 0 < getattr(layer, "rate", 0.5) < 1:  # then nothing is random
        return None
    given = getattr(layer, "noise_shape", None) or x.shape
    if len(given) != len(x.shape):
        return None
    rows, *shape = (side or whole for side, whole in zip(given, x.shape, strict=True))
    # A network may run on several batches joined end to end.
    batches, left_over = divmod(rows, noise.places.shape[0])
    if left_over or rows != x.shape[0]:
        return None

    def draw(method: Callable[..., Tensor]) -> Tensor:
        return tf.concat([method(*shape) for _ in range(batches)], axis=0)

    if isinstance(layer, keras.layers.GaussianNoise | keras.layers.GaussianDropout):
        return formula(layer, x, tf.cast(draw(noise.normal), x.dtype))
    return formula(layer, x, draw(noise.uniform) >= layer.rate)


def _dropout(layer: keras.Layer, x: Tensor, kept: Tensor) -> Tensor:
    return tf.where(kept, x / (1 - layer.rate), tf.zeros((), x.dtype))


def _alpha_dropout(layer: keras.Layer, x: Tensor, kept: Tensor) -> Tensor:
    """Klambauer et al., arXiv:1706.02515, section 3."""
    scale = ((1 - layer.rate) * (1 + layer.rate * _SELU_FLOOR**2)) ** -0.5
    return scale * (tf.where(kept, x, tf.constant(_SELU_FLOOR, x.dtype)) - _SELU_FLOOR * layer.rate)


def _gaussian_dropout(layer: keras.Layer, x: Tensor, normal: Tensor) -> Tensor:
    return x * (1 + math.sqrt(layer.rate / (1 - layer.rate)) * normal)


def _gaussian_noise(layer: keras.Layer, x: Tensor, normal: Tensor) -> Tensor:
    return x + layer.stddev * normal


_FORMULAS: dict[type, Callable[[keras.Layer, Tensor, Tensor], Tensor]] = {
    keras.layers.Dropout: _dropout,
    keras.layers.SpatialDropout1D: _dropout,
    keras.layers.SpatialDropout2D: _dropout,
    keras.layers.SpatialDropout3D: _dropout,
    keras.layers.AlphaDropout: _alpha_dropout,
    keras.layers.GaussianDropout: _gaussian_dropout,
    keras.layers.GaussianNoise: _gaussian_noise,
}
