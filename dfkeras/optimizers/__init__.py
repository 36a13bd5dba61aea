"""Optimizers, and wrappers that compose around any Keras optimizer."""

from dfkeras.optimizers.building import build_optimizer
from dfkeras.optimizers.deepfacelab import AdaBelief, RMSprop
from dfkeras.optimizers.schedules import Schedule
from dfkeras.optimizers.spectral import Spectral
from dfkeras.optimizers.wrappers import (
    GradientClipping,
    LearningRateDropout,
    Scheduled,
    WeightAveraging,
    Wrapper,
    unwrap,
)

__all__ = [
    "AdaBelief",
    "GradientClipping",
    "LearningRateDropout",
    "RMSprop",
    "Schedule",
    "Scheduled",
    "Spectral",
    "WeightAveraging",
    "Wrapper",
    "build_optimizer",
    "unwrap",
]
