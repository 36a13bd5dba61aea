"""Saving without stopping, and without ever harming an earlier save."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dfkeras.callbacks.base import Logs, StepCallback, log, surviving_disk_errors
from dfkeras.checkpoints import CheckpointFolder, SavedState
from dfkeras.errors import DFKerasError, abridge
from dfkeras.files import PathLike
from dfkeras.training.state import named_state


class Checkpoint(StepCallback):
    """Saves a model with its optimizers at the start and end, and by steps and by time in between.

    Args:
        resume: first load the newest whole checkpoint of the folder, if there is one.
        companions: callbacks whose state is saved and restored with the model's.
    """

    def __init__(
        self,
        folder: PathLike,
        every: int = 1000,
        minutes: float = 15,
        keep: int = 3,
        resume: bool = True,
        companions: Sequence[StepCallback] = (),
    ) -> None:
        super().__init__()
        self.store, self.companions = CheckpointFolder(Path(folder)), list(companions)
        self.every, self.minutes, self.keep, self.resume = every, minutes, keep, resume
        self.notes: dict[str, Any] = {}
        self.carried: Mapping[str, np.ndarray] = {}
        """Arrays of networks that are switched off just now, copied from each checkpoint to the next."""
        self.healthy_step = math.inf
        """A collapse guard sets this: the newest checkpoint up to this step is never rotated out."""
        self.suspended = False
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._saved_step, self._saved_at = -1, time.monotonic()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.suspended, self._saved_at = False, time.monotonic()
        if self.resume and (saved := self.store.newest()):
            self.restore(saved)
            log.info("Continuing from step %d", saved.step)
        if self.is_chief and self.resume:
            self.store.set_aside_after(self.step, "damaged")
        if self.store.path(self.step).exists():
            self._saved_step = self.step
        else:
            self.save()

    def on_step(self, step: int, logs: Logs) -> None:
        if step % self.every == 0 or time.monotonic() - self._saved_at > 60 * self.minutes:
            self.save()

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.wait()
        if self._saved_step != self.step:
            self.save()
            self.wait()
        if self.is_chief and not self.suspended and self._saved_step != self.step:
            kept = f"Step {self.store.steps()[-1]} is kept." if self.store.steps() else ""
            raise DFKerasError(f"Step {self.step} could not be saved in {self.store.folder}. {kept}")

    def save(self) -> None:
        """Take a snapshot, and write it while training goes on."""
        if self.suspended or not self.is_chief:
            return
        self.wait()
        # On a CPU this copies nothing: TensorFlow gives a variable new memory if the old is still held.
        with tf.device("CPU:0"):
            arrays = {name: tf.identity(variable.value) for name, variable in named_state(self.model).items()}
        notes = self.notes | {"callbacks": {type(each).__name__: each.get_state() for each in self.companions}}
        self._saved_at = time.monotonic()
        self._writing = self._writer.submit(
            self._write, self.step, {**arrays, **self.carried}, notes, self.healthy_step
        )

    def _write(self, step: int, arrays: dict[str, Any], notes: dict[str, Any], healthy_step: float) -> None:
        with surviving_disk_errors(self.store.path(step)):
            self.store.write(step, arrays, notes)
            self._saved_step = step
            self.store.rotate(self.keep, healthy_step)
        arrays.clear()

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def restore(self, saved: SavedState) -> None:
        state = named_state(self.model)
        if unmatched := sorted(set(state) ^ set(saved)):
            raise DFKerasError(f"{saved.path} is of another model or optimizer. Only one has: {abridge(unmatched, 3)}")
        for name, variable in state.items():
            variable.assign(saved[name])
        self.restore_companions(saved)

    def restore_companions(self, saved: SavedState) -> None:
        for companion in self.companions:
            if (state := saved.notes.get("callbacks", {}).get(type(companion).__name__)) is not None:
                companion.set_state(state)
