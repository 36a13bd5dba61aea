"""Losses on (N, H, W, C) float32 batches. Each returns one value a sample."""

from dfkeras.losses.adversarial import (
    contest,
    discriminator_loss,
    generator_loss,
    gradient_penalty,
    sigmoid_cross_entropy,
)
from dfkeras.losses.pictures import dssim, mae, mse, style, total_variation

__all__ = [
    "contest",
    "discriminator_loss",
    "dssim",
    "generator_loss",
    "gradient_penalty",
    "mae",
    "mse",
    "sigmoid_cross_entropy",
    "style",
    "total_variation",
]
