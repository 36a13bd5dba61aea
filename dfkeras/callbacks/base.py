"""Callbacks that count in steps of the model, across epochs and restarts."""

from typing import Any

import keras

from dfkeras.checkpoints.changes import Changes
from dfkeras.training.state import current_step
from dfkeras.training.workers import is_chief

Logs = dict[str, float]


class StepCallback(keras.callbacks.Callback):
    """Calls `on_step` after every step, with the number of steps taken so far.

    The step is read from the model only once training is under way, so it does not matter whether a
    callback is listed before or after the one that resumes or rolls back.
    """

    _step_before: int = 0
    _step_after: int | None = None

    def on_start(self, step: int) -> None:
        """Training is about to go on from `step`: at the start of `fit`, and again after a rollback."""

    def on_step(self, step: int, logs: Logs) -> None:
        raise NotImplementedError

    def set_model(self, model: keras.Model | None) -> None:
        super().set_model(model)
        self._step_after = None

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        self._step_before = self.step
        if self._step_before != self._step_after:
            self.on_start(self._step_before)

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        step = self.step
        if step >= self._step_before:  # otherwise the step has just been undone, and these are not its logs
            self._step_after = step
            self.on_step(step, {} if logs is None else logs)

    @property
    def step(self) -> int:
        return current_step(self.model)

    @property
    def is_chief(self) -> bool:
        return is_chief(self.model.distribute_strategy)

    @property
    def state_id(self) -> str:
        """What its state is called in a checkpoint."""
        return type(self).__name__

    def get_state(self) -> Any:
        """What a checkpoint must hold for this callback to carry on as if never stopped."""

    def set_state(self, state: Any) -> None:
        pass

    def on_resume(self, step: int, changes: Changes) -> None:
        """The checkpoint of `step` has been loaded, with this callback's state if it held any."""
