"""Losses on (N, H, W, C) float32 batches. Each returns one value a sample."""

from dfkeras.losses.adversarial import discriminator_loss, generator_loss, sigmoid_cross_entropy
from dfkeras.losses.pictures import dssim, mae, mse, style, total_variation

__all__ = [
    "discriminator_loss",
    "dssim",
    "generator_loss",
    "mae",
    "mse",
    "sigmoid_cross_entropy",
    "style",
    "total_variation",
]
