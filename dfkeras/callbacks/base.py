"""Callbacks that count in steps of the model, across epochs and restarts."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import keras

from dfkeras.training.state import current_step
from dfkeras.training.workers import is_chief

log = logging.getLogger(__name__)

Logs = dict[str, float]


class StepCallback(keras.callbacks.Callback):
    """Calls `on_step` after every step, with the number of steps taken so far."""

    def on_step(self, step: int, logs: Logs) -> None:
        raise NotImplementedError

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self.on_step(self.step, {} if logs is None else logs)

    @property
    def step(self) -> int:
        return current_step(self.model)

    @property
    def is_chief(self) -> bool:
        return is_chief(self.model.distribute_strategy)

    def get_state(self) -> Any:
        """What a checkpoint must hold for this callback to carry on as if never stopped."""

    def set_state(self, state: Any) -> None:
        pass


@contextlib.contextmanager
def surviving_disk_errors(what: object) -> Iterator[None]:
    """Days of training are worth more than a file that could not be written."""
    try:
        yield
    except OSError as error:
        log.warning("Could not write %s: %s. Training goes on.", what, error.strerror or error)
