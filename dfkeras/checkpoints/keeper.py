"""The one owner of a folder of checkpoints during training, for `dfkeras fit` and for scripts alike."""

import collections
import json
import logging
import math
import shutil
import statistics
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import keras
import numpy as np
import tensorflow as tf

from dfkeras.checkpoints.changes import Changes
from dfkeras.checkpoints.rescue import forget_rescued, newest_or_rescued, rescue
from dfkeras.checkpoints.restore import restore_changed, restore_exactly
from dfkeras.checkpoints.retention import Ledger
from dfkeras.checkpoints.store import CheckpointFolder, SavedState, open_whole, write_checkpoint
from dfkeras.checkpoints.writing import Snapshot, write_and_rotate
from dfkeras.errors import DFKerasError, abridge, surviving
from dfkeras.files import PathLike, publishing, write_text
from dfkeras.training import Model
from dfkeras.training.state import current_step, named_state
from dfkeras.training.workers import gather, is_chief

log = logging.getLogger(__name__)

_RISKY_CHANGES = {
    "optimizer.name",
    "optimizer.learning_rate",
    "optimizer.betas",
    "optimizer.clip_norm",
    "train.precision",
}


class Companion(Protocol):
    """Something whose state is saved and restored with the model's."""

    @property
    def state_id(self) -> str: ...

    def get_state(self) -> Any: ...

    def set_state(self, state: Any) -> None: ...

    def on_resume(self, step: int, changes: Changes) -> None: ...


def read_rollbacks(checkpoints: Path) -> list[dict[str, int]]:
    """The steps `from` and `to` of each rollback so far. The record is a log: a damaged one counts as empty."""
    try:
        events = json.loads((checkpoints / "rollbacks.json").read_bytes())
        return [{"from": int(event["from"]), "to": int(event["to"])} for event in events]
    except (OSError, ValueError, TypeError, KeyError):
        return []


class Keeper:
    """Saves, rotates, resumes and rolls back.

    Args:
        keep: how many of the newest checkpoints stay, besides those that the `Ledger` protects.
        notes: what each checkpoint should say of the run. With `settings` and `content` among them,
            a checkpoint of other settings or data can be continued.
        score: gives the model's val_loss, for checkpoints at steps that were not validated anyway.
    """

    def __init__(
        self,
        folder: PathLike,
        keep: int,
        companions: Sequence[Companion] = (),
        notes: Mapping[str, Any] | None = None,
        score: Callable[[], float] | None = None,
    ) -> None:
        self.store = CheckpointFolder(folder)
        self.keep = keep
        self.notes = dict(notes or {})
        self.saved_step: int | None = None
        """The newest step of this training that is safely on disk."""
        self.rollbacks: list[dict[str, int]] = []
        """Those that this keeper has made."""
        self.healthy_step = math.inf
        """The newest checkpoint up to this step is what a rollback goes to."""
        self._companions = list(companions)
        self._score = score
        self._ledger = Ledger()
        self._training_losses: collections.deque[float] = collections.deque(maxlen=25)
        self._phase = 0
        self._resting: Mapping[str, np.ndarray] = {}  # networks that are switched off just now
        self._writer = ThreadPoolExecutor(1, "checkpoint")
        self._writing: Future[None] | None = None
        self._failure = ""

    def add_companion(self, companion: Companion) -> None:
        self._companions.append(companion)

    def mark_healthy(self, step: float) -> None:
        self.healthy_step = step

    def begin(self, model: keras.Model, resume: bool) -> None:
        """Make the folder and the model agree, before the first step."""
        step = current_step(model)
        if self._holds_restored(model):
            # A callback put these weights back as the last `fit` ended, so they are what to go on from.
            if is_chief(model.distribute_strategy):
                self.store.set_aside_after(step - 1, "undone")
            self._ledger = Ledger()
        elif resume and (saved := newest_or_rescued(self.store)):
            if is_chief(model.distribute_strategy):
                self.clear_way(saved, "damaged")
            if saved.step > step or step == 0:
                log.info("Continuing from step %d", saved.step)
                self.resume(model, saved)
            elif _has_weights_of(model, saved):
                self._adopt(model, saved, Changes())
            elif self.saved_step != saved.step:  # they may be another model's, so none joins the rotation
                self._ledger = Ledger()
        elif later := [each for each in self.store.steps() if each > step]:
            raise DFKerasError(
                f"{self.store.folder} holds checkpoints up to step {later[-1]}, and this model is at step {step}. "
                "Choose another folder, or continue from them with resume=True."
            )
        if "content" not in self.notes:  # nothing tells whether a script's data is the same as last time
            self._ledger = self._ledger.after_unknown_change(self.store.steps())
        self._phase = _phase_of(model)
        self._ensure_scored(model)
        self.save(model)

    def _holds_restored(self, model: keras.Model) -> bool:
        steps = self.store.steps()
        if not steps or current_step(model) >= steps[-1] or not self.store.restored_path(steps[-1]).exists():
            return False
        restored = open_whole(self.store.restored_path(steps[-1]))
        return restored is not None and _has_weights_of(model, restored)

    def clear_way(self, start: SavedState | None, reason: str) -> None:
        """Make `start`, which may lie anywhere, the folder's newest checkpoint. None is for a new beginning."""
        step = start.step if start else 0
        path = self.store.path(step)
        is_in_place = start is not None and path.exists() and path.samefile(start.path)
        aside = self.store.set_aside_after(step if is_in_place or start is None else step - 1, reason)
        if aside:
            log.info("Set aside in %s: %s", self.store.folder, abridge([each.name for each in reversed(aside)]))
        if start is None:
            path.unlink(missing_ok=True)  # first weights of an earlier attempt
        elif not is_in_place:
            with publishing(path) as partial:
                shutil.copyfile(start.path, partial)
            forget_rescued(start.path)

    def resume(self, model: keras.Model, saved: SavedState, forget_history: bool = False) -> None:
        """Load a checkpoint. With `forget_history`, all that the folder holds now stay for good."""
        changes = Changes.between(saved.notes, self.notes)
        if "settings" in self.notes:
            self._resting = restore_changed(model, saved, changes)
        else:
            restore_exactly(model, saved)
        if isinstance(model, Model):
            model.wants_first_weights = False
        self._adopt(model, saved, changes)
        # A rescued checkpoint is not in the folder yet.
        up_to_here = [*(step for step in self.store.steps() if step < saved.step), saved.step]
        if forget_history:
            self._ledger = Ledger()
        elif changes.alter_the_task:
            self._ledger = self._ledger.after_change(up_to_here)
        elif changes.settings.keys() & _RISKY_CHANGES:  # not every family has a loss that would show the harm
            self._ledger = self._ledger.keeping_last(up_to_here)
        else:
            return
        if saved.step:
            log.info("The checkpoint of step %d is kept from before this change.", saved.step)

    def _adopt(self, model: keras.Model, saved: SavedState, changes: Changes) -> None:
        self.saved_step, self._phase = saved.step, _phase_of(model)
        self._ledger = Ledger.from_notes(saved.notes)
        self._training_losses.clear()
        for companion in self._companions:
            if (state := saved.notes.get("callbacks", {}).get(companion.state_id)) is not None:
                companion.set_state(state)
            companion.on_resume(saved.step, changes)
        saved.close()

    def note_training_loss(self, loss: float) -> None:
        if math.isfinite(loss):
            self._training_losses.append(loss)

    def note_score(self, model: keras.Model, val_loss: float) -> None:
        """The val_loss of the model as it is now. It counts if this step is saved."""
        self._follow_phase(model)
        self._ledger = self._ledger.with_score(current_step(model), float(val_loss))

    def must_save_to_keep_best(self, model: keras.Model) -> bool:
        """With no `score`, only a validated step can be known as the best, so the best of those has to be saved."""
        step = current_step(model)
        return self._score is None and self._ledger.best([*self.store.steps(), step]) == step

    def _follow_phase(self, model: keras.Model) -> None:
        if (phase := _phase_of(model)) != self._phase:
            self.wait()
            self._phase, self._ledger = phase, self._ledger.after_change(self.store.steps())

    def _ensure_scored(self, model: keras.Model) -> None:
        step = current_step(model)
        is_untrained = step == 0 and model.wants_first_weights if isinstance(model, Model) else step == 0
        if self._score and not is_untrained and step not in self._ledger.scores and is_chief(model.distribute_strategy):
            with surviving(f"score step {step}"):
                self.note_score(model, self._score())

    def save(self, model: keras.Model) -> None:
        """Take a snapshot, and write it while training goes on."""
        if not is_chief(model.distribute_strategy):
            return
        self.wait()
        step = current_step(model)
        with surviving(f"save step {step}"):
            if self.store.path(step).exists():  # a checkpoint is never written over
                self.saved_step = step
            else:
                self._writing = self._writer.submit(self._write, self._snapshot(model))

    def _snapshot(self, model: keras.Model) -> Snapshot:
        step = current_step(model)
        self._follow_phase(model)
        self._ensure_scored(model)
        self._ledger = self._ledger.with_checkpoint(step, self.store.steps())
        if isinstance(model, Model) and not model.ranks_by_val_loss:
            level = statistics.median(self._training_losses) if self._training_losses else None
            self._ledger = self._ledger.with_training_loss(step, level)
        # On a CPU this copies nothing: TensorFlow gives a variable new memory if the old is still held.
        with tf.device("CPU:0"):
            arrays = {name: tf.identity(variable.value) for name, variable in named_state(model).items()}
        states = {companion.state_id: companion.get_state() for companion in self._companions}
        notes = self._notes_of(model) | {"callbacks": states}
        return Snapshot(step, {**arrays, **self._resting}, notes, self._ledger, self.healthy_step)

    def _notes_of(self, model: keras.Model) -> dict[str, Any]:
        if "settings" in self.notes or not isinstance(model, Model):
            return self.notes
        return self.notes | {"model": model.described()}

    def _write(self, snapshot: Snapshot) -> None:
        self._failure = "its weights are not all finite"
        try:
            if snapshot.is_sound():
                write_and_rotate(snapshot, self.store, self.keep)
                self.saved_step = snapshot.step
                return
        except Exception as error:  # whatever it was, the next save may succeed
            self._failure = getattr(error, "strerror", None) or str(error) or type(error).__name__
        log.warning("Could not save step %d: %s. Training goes on.", snapshot.step, self._failure)

    def wait(self) -> None:
        if self._writing:
            self._writing.result()

    def finish(self, model: keras.Model) -> None:
        """Save the model as it is, or raise."""
        self.save(model)
        self.wait()
        step = current_step(model)
        if step == self.saved_step or not is_chief(model.distribute_strategy):
            return
        message = f"Step {step} could not be saved in {self.store.folder}: {self._failure}."
        if self.saved_step is not None:
            message += f" Step {self.saved_step} is kept."
        snapshot = self._snapshot(model)
        if snapshot.is_sound() and (path := rescue(snapshot, self.store)):
            message += f" Step {step} is safe in {path}. Make room, and training will go on from there."
        raise DFKerasError(message)

    def keep_restored(self, model: Model) -> None:
        """A callback has put earlier weights back. Results will come from those, and training from the newest."""
        if self.saved_step is None or not is_chief(model.distribute_strategy):
            return
        arrays = {f"weights/{weight.path}": weight.value for weight in model.weights}
        path = self.store.restored_path(self.saved_step)
        write_checkpoint(path, current_step(model), arrays, self._notes_of(model))

    def roll_back(self, model: keras.Model) -> int | None:
        """Go back to the last healthy checkpoint, on every worker. Returns its step, or None if there is none."""
        self.wait()
        collapsed_at, target = current_step(model), -1
        if is_chief(model.distribute_strategy) and (healthy := self.store.newest(self.healthy_step)):
            target = healthy.step
            self.store.set_aside_after(target, "collapsed")
            with surviving("write rollbacks.json"):
                history = [*read_rollbacks(self.store.folder), {"from": collapsed_at, "to": target}]
                write_text(self.store.folder / "rollbacks.json", json.dumps(history))
        target = gather(model.distribute_strategy, target)[0]
        if target < 0:
            return None
        self.rollbacks.append({"from": collapsed_at, "to": target})
        self.resume(model, SavedState(self.store.path(target)))
        return target


def _has_weights_of(model: keras.Model, saved: SavedState) -> bool:
    weights = {name: weight for name, weight in named_state(model).items() if name.startswith("weights/")}
    return saved.step == current_step(model) and all(
        name in saved and np.array_equal(saved[name], weight.numpy()) for name, weight in weights.items()
    )


def _phase_of(model: keras.Model) -> int:
    return model.phase if isinstance(model, Model) else 0
