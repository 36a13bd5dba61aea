"""Losses on logits. A discriminator may give one map of them or several, whose losses add up."""

import keras
from keras import ops

from dfkeras.losses.pictures import PICTURE_AXES
from dfkeras.ops import Tensor


def sigmoid_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """Mean binary cross-entropy of a map of logits."""
    logits = ops.cast(logits, "float32")
    return ops.mean(ops.softplus(logits) - labels * logits, axis=PICTURE_AXES)


def generator_loss(fake_logits: Tensor) -> Tensor:
    """Low when the fakes are taken for real."""
    return sum(sigmoid_cross_entropy(1.0, logits) for logits in keras.tree.flatten(fake_logits))


def discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    """Low when real and fake are told apart."""
    fake = sum(sigmoid_cross_entropy(0.0, logits) for logits in keras.tree.flatten(fake_logits))
    return generator_loss(real_logits) + fake
