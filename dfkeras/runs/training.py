"""Taking a run through its stages, each with one `Model.fit`."""

import contextlib
import dataclasses
import gc
import logging
import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from dfkeras import callbacks
from dfkeras.callbacks.held_out import score
from dfkeras.callbacks.stock import stock_callbacks
from dfkeras.checkpoints import SavedState
from dfkeras.checkpoints.choosing import better_than
from dfkeras.checkpoints.keeper import Keeper, read_rollbacks
from dfkeras.config.families import model_class
from dfkeras.config.saved import saved_model
from dfkeras.config.schema import Stage
from dfkeras.data import Sample, Samples
from dfkeras.data.samples import stack
from dfkeras.errors import DFKerasError, surviving
from dfkeras.runs import preflight, restoring
from dfkeras.runs.content import content_of
from dfkeras.runs.failures import explaining_failures
from dfkeras.runs.plan import Plan
from dfkeras.streams import unblocked_streams
from dfkeras.training import Model, make_strategy, workers
from dfkeras.training.state import named_state

log = logging.getLogger(__name__)


def train(plan: Plan, extra: Sequence[keras.callbacks.Callback]) -> Model:
    settings = plan.config.stages[0].train
    with unblocked_streams(), explaining_failures():
        strategy = make_strategy(settings.devices, settings.worker_timeout)
        for stage in plan.config.stages:
            preflight.check_batch(stage, strategy.num_replicas_in_sync)
        with plan.folder.claimed() if workers.is_chief(strategy) else contextlib.nullcontext():
            if workers.is_chief(strategy) and plan.folder.checkpoints.steps() != plan.steps_seen:
                raise DFKerasError(f"Another dfkeras was training in {plan.folder.path} until just now. Try again.")
            return _Run(plan, strategy, extra).finish()


@dataclasses.dataclass(frozen=True)
class _Outcome:
    model: Model
    goes_on: bool
    """It ended with its stage or with a rollback, and not because a callback or train.steps said so."""


class _Run:
    """A stage, a restart and a rollback all begin alike: with a new model and the newest checkpoint."""

    def __init__(self, plan: Plan, strategy: tf.distribute.Strategy, extra: Sequence[keras.callbacks.Callback]) -> None:
        self.plan, self.config, self.folder = plan, plan.config, plan.folder
        self.strategy = strategy
        self.extra = extra
        self.is_chief = workers.is_chief(strategy)
        self.total = plan.config.stages[0].train.steps
        self.frozen = plan.config.init_from.freeze if plan.config.init_from else []
        self.earlier_rollbacks = read_rollbacks(self.folder.checkpoints.folder)
        self.rollbacks: list[dict[str, int]] = []
        self.is_first_stage = True
        self.config_is_written = False

    def finish(self) -> Model:
        saved = self.plan.start
        if saved and saved.step >= self.total:
            log.info("%s is at step %d already. Raise train.steps to go on.", saved.path, saved.step)
            if self.is_chief and not self.plan.start_was_named:  # it may have been rescued at the last step
                Keeper(self.folder.inside("checkpoints"), keep=1).clear_way(saved, "damaged")
            better = None if self.plan.start_was_named else better_than(saved, self.folder.checkpoints)
            return restoring.model_of(saved_model(better or saved), "float32")
        while True:
            if len(set(workers.gather(self.strategy, saved.step if saved else 0))) > 1:
                raise DFKerasError(f"The workers see different checkpoints. {self.folder.path} must be shared by all.")
            outcome = self._train_stage(saved)
            workers.gather(self.strategy, 0)  # until the chief has saved
            saved = self.folder.checkpoints.newest()
            if not outcome.goes_on:
                return self._result(outcome.model, saved)
            del outcome
            for callback in self.extra:  # or the old model would stay in memory beside the new
                callback.set_model(None)
            gc.collect()

    def _result(self, model: Model, saved: SavedState | None) -> Model:
        if saved is None:
            return model
        if saved.step < self.total:
            log.info("A callback ended training before train.steps.")
        log.info("Saved step %d in %s", saved.step, self.folder.path)
        better = better_than(saved, self.folder.checkpoints)
        if better and better.step != int(model.step.numpy()):
            return restoring.model_of(saved_model(better), "float32")
        return model

    def _train_stage(self, saved: SavedState | None) -> _Outcome:
        step = saved.step if saved else 0
        stage, end = self.config.stage_at(step)
        train = stage.train
        model = self._build(stage)
        # Other samples after each rollback, or the same collapse would come again.
        samples = model.samples(stage.data, train.seed + (len(self.earlier_rollbacks + self.rollbacks) << 31))
        held_out = samples.held_out()

        metrics = callbacks.MetricsLog(self.folder.inside("metrics.csv"), train.log_every, last=self.total)
        stock = stock_callbacks(self.config.callbacks, self.folder.inside, self.is_chief)
        epochs = callbacks.Epochs([*self.extra, *stock], train.validate_every, self.total)
        checkpoint = self._checkpoint(model, stage, saved, held_out, companions=[metrics, epochs])
        guards = []
        if train.collapse_guard:
            guards = [callbacks.CollapseGuard(checkpoint, earlier=[each["to"] for each in self.rollbacks])]
        # In this order, each sees what those before it have done at a step: the scores come first, and
        # the checkpoint follows all whose state it holds.
        chain = [
            callbacks.HeldOut(held_out, train.validate_every, self.total, self._slice_size(stage)),
            epochs,
            metrics,
            *guards,
            _StopAfterRollback(checkpoint.keeper),
            callbacks.Stop(end),
            checkpoint,
            *self._observers(model, stage, samples),
        ]
        self._load(model, stage, saved, checkpoint.keeper, steps_to_take=end - step)
        self._write_config()
        try:
            batches = self._batches(samples, stage, step)
            model.fit(batches, steps_per_epoch=max(end - step, 1), epochs=int(end > step), callbacks=chain, verbose=0)
        finally:
            self._write_config()
        self.rollbacks += checkpoint.keeper.rollbacks
        return _Outcome(model, bool(checkpoint.keeper.rollbacks) or checkpoint.last_step == end < self.total)

    def _build(self, stage: Stage) -> Model:
        train = stage.train
        with self.strategy.scope():
            model: Model = model_class(stage.family)(
                precision=train.precision, seed=train.seed, **stage.model.model_dump()
            )
        restoring.freeze(model, self.frozen)
        model.compile(stage.optimizer, accumulate=train.accumulate, run_eagerly=train.eager)
        devices = ", ".join(name.rpartition("device:")[2] for name in self.strategy.extended.worker_devices)
        count = sum(math.prod(weight.shape) for weight in model.weights if not weight.path.startswith("pool"))
        size = sum(math.prod(each.shape) * tf.as_dtype(each.dtype).size for each in named_state(model).values())
        log.info(
            "%s with %s weights, in %s on %s. A checkpoint takes %s MB.",
            stage.family,
            f"{count:,}",
            model.precision,
            devices,
            f"{math.ceil(size / 1e6):,}",
        )
        preflight.check_memory(model, self._slice_size(stage))
        return model

    def _checkpoint(
        self, model: Model, stage: Stage, saved: SavedState | None, held_out: list[Sample], companions: list[Any]
    ) -> callbacks.Checkpoint:
        notes = {
            "settings": stage.to_dict(),
            "given": self.plan.given.model_dump(),
            "content": content_of(stage, self.folder.path, saved.notes.get("content", {}) if saved else {}),
            "frozen": self.frozen,
            "first_weights": [f"model.{key}" for key in stage.model.path_keys()],
        }

        def val_loss() -> float:
            return score(model, held_out, self._slice_size(stage))["loss"]

        return callbacks.Checkpoint(
            self.folder.inside("checkpoints"),
            stage.train.save_every,
            stage.train.save_minutes,
            stage.train.keep_checkpoints,
            resume=False,
            companions=companions,
            notes=notes,
            score=val_loss if held_out else None,
        )

    def _observers(self, model: Model, stage: Stage, samples: Samples) -> list[keras.callbacks.Callback]:
        every = stage.train.preview_every
        progress = callbacks.Progress(self.total, stage.train.batch_size * model.pictures_per_sample)
        board = self.folder.inside("tensorboard/previews") if self.config.callbacks.TensorBoard else None
        preview = callbacks.Preview(self.folder.inside("previews"), every, stack(samples.preview()), tensorboard=board)
        marks = dict.fromkeys([*(each.at for each in self.config.stages[1:]), *model.phase_starts()], "stage")
        marks |= {each["to"]: "rollback" for each in self.earlier_rollbacks + self.rollbacks}
        return [progress, preview, callbacks.Report(self.folder.inside("."), every, marks, progress)]

    def _load(self, model: Model, stage: Stage, saved: SavedState | None, keeper: Keeper, steps_to_take: int) -> None:
        """Give the model its weights. The folder changes only once that has succeeded."""
        was_named = self.is_first_stage and self.plan.start_was_named
        if saved:
            log.info("Continuing from step %d", saved.step)
            self._report_what_holds(stage, saved)
            keeper.resume(model, saved, forget_history=was_named)
        else:
            log.info("Beginning a new run in %s", self.folder.path)
            if self.config.init_from:
                restoring.start_from(model, stage, self.config.init_from)
        preflight.check_schedule(model, stage, steps_to_take)
        if self.is_chief:
            keeper.clear_way(saved, "undone" if was_named else "damaged")
        workers.gather(self.strategy, 0)  # until the chief has done so
        self.is_first_stage = False

    def _report_what_holds(self, stage: Stage, saved: SavedState) -> None:
        if (was_frozen := saved.notes.get("frozen", self.frozen)) != self.frozen:
            log.info("Changed init_from.freeze: %s -> %s", was_frozen, self.frozen)
        if self.is_first_stage and stage.at:  # or editing the top of the config would seem to be ignored
            planned = stage.changes_from(self.config.stages[0].to_dict())
            log.info("The stages so far have set: %s", ", ".join(f"{key}={new}" for key, (_, new) in planned.items()))

    def _write_config(self) -> None:
        if self.is_chief and not self.config_is_written:
            with surviving("write config.yaml"):
                self.folder.write_config(self.config, self.plan.given)
                self.config_is_written = True

    def _slice_size(self, stage: Stage) -> int:
        return int(stage.train.batch_size // self.strategy.num_replicas_in_sync // stage.train.accumulate)

    def _batches(self, samples: Samples, stage: Stage, step: int) -> tf.distribute.DistributedDataset:
        size = stage.train.batch_size
        return workers.distribute(self.strategy, lambda *share: samples.dataset(size, step, *share), size)


class _StopAfterRollback(keras.callbacks.Callback):
    """The samples, and perhaps the stage, must go back with the weights."""

    def __init__(self, keeper: Keeper) -> None:
        super().__init__()
        self._keeper = keeper

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._keeper.rollbacks:
            self.model.stop_training = True
