"""When to save: by steps, by time, and on every way out of `fit`."""

import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.callbacks.signals import Signals
from dfkeras.checkpoints.keeper import Companion, Keeper
from dfkeras.errors import DFKerasError, Interrupted
from dfkeras.files import PathLike
from dfkeras.streams import unblocked_streams
from dfkeras.training import Model
from dfkeras.training.workers import gather, spans_machines

log = logging.getLogger(__name__)


class Checkpoint(StepCallback):
    """Saves a model with its optimizers at the start and end, and by steps and by time in between.

    As a context manager it also saves on a signal or an exception. A dfkeras model's `fit` enters
    it; for a plain Keras model, write `with checkpoint: model.fit(..., callbacks=[checkpoint])`.

    Args:
        keep: how many of the newest to keep. The one with the best `val_loss` stays too.
        resume: first load the newest whole checkpoint of the folder, if that is ahead of the model.
        companions: callbacks whose state is saved and restored with the model's.
        notes, score: as for `Keeper`.
    """

    def __init__(
        self,
        folder: PathLike,
        every: int = 1000,
        minutes: float = 15,
        keep: int = 3,
        resume: bool = True,
        companions: Sequence[Companion] = (),
        *,
        notes: Mapping[str, Any] | None = None,
        score: Callable[[], float] | None = None,
    ) -> None:
        super().__init__()
        if every < 1 or keep < 1:
            raise DFKerasError(f"Checkpoint needs every and keep to be 1 or more, not {every} and {keep}.")
        self.keeper = Keeper(folder, keep, companions, notes, score)
        self.every = every
        self.minutes = minutes
        self.resume = resume
        self._signals = Signals()
        self._signal = 0
        self._contexts: list[contextlib.ExitStack] = []
        self._saved_at = time.monotonic()
        self._must_save = False
        self.last_step = 0
        """Where training ended, whatever weights a callback has put back since."""

    def __enter__(self) -> Self:
        context = contextlib.ExitStack()
        if not self._contexts:
            self._signal = self.last_step = 0
            context.enter_context(unblocked_streams())
            context.enter_context(self._signals.catching())
        self._contexts.append(context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._contexts.pop():  # signals are still caught while this saves
            if error is not None:
                self._save_after_failure(error)
                return
            if signal := self._signal or self._signals.received:
                log.info("Stopped, and saved step %d.", self.last_step)
                raise Interrupted(signal)
            if isinstance(self.model, Model) and self.step < self.last_step:
                self.keeper.keep_restored(self.model)

    def _save_after_failure(self, failure: BaseException) -> None:
        if not self._must_save:
            return
        # A lost worker leaves the step counted, but only this machine's part of it done.
        if isinstance(failure, tf.errors.OpError) and spans_machines(self.model.distribute_strategy):
            self.keeper.wait()
            return
        try:
            self._finish()
        except Exception as error:  # it must not hide the failure that ended training
            log.warning("%s", error)
        else:
            log.info("Step %d is saved.", self.last_step)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.keeper.begin(self.model, self.resume)
        self._saved_at = time.monotonic()
        self._must_save = True

    def on_step(self, step: int, logs: Logs) -> None:
        self._must_save = True
        if isinstance(self.model, Model) and self.model.watched in logs:
            self.keeper.note_training_loss(logs[self.model.watched])
        self._note_score(logs)
        self._signal = max(gather(self.model.distribute_strategy, self._signals.received))
        if self._signal:
            self.model.stop_training = True
        elif step % self.every == 0 or time.monotonic() - self._saved_at > 60 * self.minutes:
            self.save()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._note_score(logs or {})
        # Now, because at the end of training other callbacks may put earlier weights back.
        if self.model.stop_training or epoch + 1 == self.params.get("epochs"):
            self._finish()

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._must_save:
            self._finish()

    def _note_score(self, logs: Logs) -> None:
        if "val_loss" in logs:
            self.keeper.note_score(self.model, logs["val_loss"])
            if self.keeper.must_save_to_keep_best(self.model):
                self.save()

    def save(self) -> None:
        """Take a snapshot, and write it while training goes on."""
        self.keeper.save(self.model)
        self._saved_at = time.monotonic()

    def _finish(self) -> None:
        self.last_step = self.step
        try:
            self.keeper.finish(self.model)
        except DFKerasError:
            self._must_save = False  # it has tried all that it can
            raise
        self._must_save = False
