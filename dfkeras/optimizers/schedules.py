"""Learning-rate schedules."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from dfkeras.errors import DFKerasError, suggest
from dfkeras.layers.convolution import serializable
from dfkeras.ops import Tensor

_SHAPES: dict[str, Callable[[Tensor], Tensor]] = {
    "constant": ops.ones_like,
    "cosine": lambda progress: (1 + ops.cos(math.pi * ops.minimum(progress, 1))) / 2,
    "linear": lambda progress: ops.maximum(1 - progress, 0),
    "step": lambda progress: ops.power(0.5, ops.floor(progress)),
    "cycle": lambda progress: (1 + ops.cos(2 * math.pi * ops.mod(progress, 1))) / 2,
}


@serializable
class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warm-up times one of these shapes.

    Args:
        shape: `constant`; `cosine` or `linear`, which reach zero after `steps`; `step`, which
            halves every `steps`; or `cycle`, DeepFaceLab's swing to zero and back every `steps`.
        peak: the highest value. Leave it at 1 for `Scheduled`; give a rate to use the schedule as
            an optimizer's `learning_rate`.
        start: steps for which the value holds before the shape begins.
    """

    def __init__(
        self, shape: str = "constant", steps: int = 1, warmup_steps: int = 0, peak: float = 1.0, start: int = 0
    ) -> None:
        if shape not in _SHAPES:
            raise DFKerasError(f"There is no schedule {shape!r}. {suggest(shape, _SHAPES)}")
        self.shape, self.steps, self.warmup_steps, self.peak, self.start = shape, steps, warmup_steps, peak, start

    def __call__(self, iterations: Tensor) -> Tensor:
        step = ops.cast(iterations, "float32") + 1
        warmth = ops.minimum(step / max(self.warmup_steps, 1), 1)
        return self.peak * warmth * _SHAPES[self.shape](ops.maximum(step - self.start, 0) / self.steps)

    def get_config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("shape", "steps", "warmup_steps", "peak", "start")}
