"""Ending a run between two steps, on all machines at once."""

import contextlib
import math
import time
import warnings

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.training.workers import gather


class Stop(StepCallback):
    """Ends `fit` at a step of the model, or after a time. A model that is there already takes no step."""

    def __init__(self, step: float = math.inf, minutes: float = math.inf) -> None:
        super().__init__()
        self.last_step = step
        self.minutes = minutes
        self._deadline = math.inf
        self._muted = contextlib.ExitStack()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._deadline = time.monotonic() + 60 * self.minutes

    def on_start(self, step: int) -> None:
        if step >= self.last_step:
            # Keras looks at stop_training only after a step. The end of the data is its one way out before one.
            self._muted.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Your input ran out of data")
            self.model.stop_training = True
            raise StopIteration

    def on_step(self, step: int, logs: Logs) -> None:
        is_late = int(time.monotonic() > self._deadline)
        if step >= self.last_step or any(gather(self.model.distribute_strategy, is_late)):
            self.model.stop_training = True

    def on_train_end(self, logs: Logs | None = None) -> None:
        self._muted.close()
