"""From the `optimizer:` section to an optimizer."""

import functools
from collections.abc import Callable

import keras

from dfkeras.optimizers.deepfacelab import AdaBelief, RMSprop
from dfkeras.optimizers.schedules import Schedule
from dfkeras.optimizers.spectral import Spectral
from dfkeras.optimizers.wrappers import GradientClipping, LearningRateDropout, Scheduled, WeightAveraging
from dfkeras.settings.training import OptimizerSettings

_WITH_BETAS: dict[str, Callable[..., keras.Optimizer]] = {
    "spectral": Spectral,
    "adam": functools.partial(keras.optimizers.Adam, epsilon=1e-8),  # the papers' value
    "adamw": keras.optimizers.AdamW,
    "adabelief": AdaBelief,
    "lion": keras.optimizers.Lion,
}
_WITHOUT_BETAS: dict[str, Callable[..., keras.Optimizer]] = {"rmsprop": RMSprop, "sgd": keras.optimizers.SGD}


def build_optimizer(settings: OptimizerSettings, seed: int = 0) -> keras.Optimizer:
    if settings.name in _WITH_BETAS:
        beta_1, beta_2 = settings.betas
        optimizer = _WITH_BETAS[settings.name](settings.learning_rate, beta_1=beta_1, beta_2=beta_2)
    else:
        optimizer = _WITHOUT_BETAS[settings.name](settings.learning_rate)
    if settings.warmup_steps or settings.schedule != "constant":
        schedule = Schedule(
            settings.schedule, settings.schedule_steps or 1, settings.warmup_steps, start=settings.schedule_start
        )
        optimizer = Scheduled(optimizer, schedule)
    if settings.lr_dropout:
        optimizer = LearningRateDropout(optimizer, settings.lr_dropout, seed)
    if settings.average_decay:
        optimizer = WeightAveraging(optimizer, settings.average_decay)
    if settings.clip_norm:
        optimizer = GradientClipping(optimizer, settings.clip_norm)
    return optimizer
