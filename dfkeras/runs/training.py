"""Taking a run through its stages, each with one `Model.fit`."""

import contextlib
import gc
import logging
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from dfkeras import callbacks
from dfkeras.callbacks.epochs import stock_callbacks
from dfkeras.callbacks.guard import read_rollbacks
from dfkeras.checkpoints import SavedState
from dfkeras.config import Config
from dfkeras.config.families import model_class
from dfkeras.config.schema import Stage
from dfkeras.data import Samples
from dfkeras.data.samples import stack
from dfkeras.errors import DFKerasError
from dfkeras.runs import restoring
from dfkeras.runs.entry import Interrupted
from dfkeras.runs.folder import RunFolder
from dfkeras.training import Model, make_strategy, workers

log = logging.getLogger(__name__)


def train(config: Config, folder: RunFolder, saved: SavedState | None, extra: Sequence[Any]) -> Model:
    settings = config.stages[0].train
    with _explaining_failures():
        strategy = make_strategy(settings.devices, settings.worker_timeout)
        for stage in config.stages:
            _check_batch(stage, strategy.num_replicas_in_sync)
        with folder.claimed() if workers.is_chief(strategy) else contextlib.nullcontext():
            if max(folder.checkpoints.steps(), default=None) != (saved and saved.step):
                saved = folder.checkpoints.newest()  # another process may have saved until just now
            return _Run(config, folder, strategy, extra).finish(saved)


def _check_batch(stage: Stage, replicas: int) -> None:
    size, slices = stage.train.batch_size, replicas * stage.train.accumulate
    if size % slices:
        raise DFKerasError(
            f"train.batch_size {size} should be a multiple of {slices}: {replicas} devices times "
            f"train.accumulate {stage.train.accumulate}."
        )


class _Run:
    """A stage, a restart and a rollback all begin alike: with a new model and the newest checkpoint."""

    def __init__(
        self, config: Config, folder: RunFolder, strategy: tf.distribute.Strategy, extra: Sequence[Any]
    ) -> None:
        self.config, self.folder, self.strategy, self.extra = config, folder, strategy, extra
        self.total = config.stages[0].train.steps
        self.stop = callbacks.Stop()
        self.returned_to: list[int] = []

    def finish(self, saved: SavedState | None) -> Model:
        while True:
            step = saved.step if saved else 0
            if len(set(workers.gather(self.strategy, step))) > 1:
                raise DFKerasError(f"The workers see different checkpoints. {self.folder.path} must be shared by all.")
            if saved and step >= self.total:
                log.info("%s is at step %d already. Raise train.steps to go on.", self.folder.path, step)
                return restoring.model_of(saved, "float32")
            model, rolled_back = self._train_stage(step, saved)
            if self.stop.signal:
                log.info("Stopped and saved. Run the same command to continue.")
                raise Interrupted(self.stop.signal)
            if not rolled_back and not self.stop.last_step <= int(model.step.numpy()) < self.total:
                log.info("Saved step %d in %s", model.step.numpy(), self.folder.path)
                return model
            del model
            gc.collect()
            workers.gather(self.strategy, 0)  # until the chief has saved
            saved = self.folder.checkpoints.newest()

    def _train_stage(self, step: int, saved: SavedState | None) -> tuple[Model, bool]:
        stage, end = self.config.stage_at(step)
        train, store = stage.train, self.folder.checkpoints
        model = self._build(stage)
        rollbacks = read_rollbacks(store.folder)
        # Other samples after each rollback, or the same collapse would come again.
        samples = model.samples(stage.data, train.seed + (len(rollbacks) << 31))

        metrics = callbacks.MetricsLog(self.folder.metrics, train.log_every, last=self.total)
        stock = stock_callbacks(self.config.callbacks, self.folder.path, workers.is_chief(self.strategy))
        epochs = callbacks.Epochs([*self.extra, *stock], train.validate_every, self.total)
        board = self.folder.path / "tensorboard/previews" if self.config.callbacks.TensorBoard else None
        checkpoint = callbacks.Checkpoint(
            store.folder,
            train.save_every,
            train.save_minutes,
            train.keep_checkpoints,
            resume=False,
            companions=[metrics, epochs],
        )
        checkpoint.notes = {"settings": stage.to_dict()}
        guard = callbacks.CollapseGuard(checkpoint, in_place=False) if train.collapse_guard else None
        self._load(model, stage, saved, checkpoint, guard)
        if workers.is_chief(self.strategy):
            store.set_aside_after(step, "damaged")
            self.folder.write_config(self.config)

        progress = callbacks.Progress(self.total, train.batch_size * model.pictures_per_sample)
        marks = dict.fromkeys([*(each.at for each in self.config.stages[1:]), *model.phase_starts()], "stage")
        marks |= {each["to"]: "rollback" for each in rollbacks}
        self.stop.last_step = end
        chain = [
            callbacks.HeldOut(samples.held_out(), train.validate_every, self.total, self._slice_size(stage)),
            epochs,
            metrics,
            *([guard] if guard else []),
            self.stop,
            progress,
            checkpoint,
            callbacks.Preview(self.folder.previews, train.preview_every, stack(samples.preview()), tensorboard=board),
            callbacks.Report(self.folder.path, train.preview_every, marks, progress),
        ]
        with self.stop.catching_signals(), contextlib.closing(progress):
            model.fit(
                self._batches(samples, stage, step),
                steps_per_epoch=max(end - step, 1),
                epochs=int(end > step),
                callbacks=chain,
                verbose=0,
            )
        return model, bool(guard and guard.rolled_back)

    def _build(self, stage: Stage) -> Model:
        train = stage.train
        with self.strategy.scope():
            model: Model = model_class(stage.family)(
                precision=train.precision, seed=train.seed, **stage.model.model_dump()
            )
        restoring.freeze(model, self.config.init_from.freeze if self.config.init_from else [])
        model.compile(stage.optimizer, accumulate=train.accumulate, run_eagerly=train.eager)
        devices = ", ".join(name.rpartition("device:")[2] for name in self.strategy.extended.worker_devices)
        count = sum(math.prod(weight.shape) for weight in model.weights if not weight.path.startswith("pool"))
        log.info("%s with %s weights, in %s on %s", stage.family, f"{count:,}", model.precision, devices)
        return model

    def _load(
        self, model: Model, stage: Stage, saved: SavedState | None, checkpoint: callbacks.Checkpoint, guard: Any
    ) -> None:
        if guard:
            guard.returned_to = self.returned_to
        if saved is None:
            if self.config.init_from:
                restoring.start_from(model, self.config.init_from)
            return
        log.info("Continuing from step %d", saved.step)
        changes = stage.changes_from(saved.notes["settings"])
        checkpoint.carried = restoring.resume(model, saved, changes)
        checkpoint.restore_companions(saved)
        # A higher loss is expected after these, but not after a change of optimizer.
        if guard and any(key.startswith(("model.", "data.")) for key in changes):
            guard.forget(saved.step)
        elif guard and any(key.startswith("optimizer.") or key == "train.precision" for key in changes):
            guard.vouch(saved.step)

    def _slice_size(self, stage: Stage) -> int:
        return int(stage.train.batch_size // self.strategy.num_replicas_in_sync // stage.train.accumulate)

    def _batches(self, samples: Samples, stage: Stage, step: int) -> tf.distribute.DistributedDataset:
        size = stage.train.batch_size
        return workers.distribute(self.strategy, lambda *share: samples.dataset(size, step, *share), size)


@contextlib.contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise DFKerasError(
            "Out of memory. Raise train.accumulate or lower train.batch_size; for a new run, lower "
            "model.resolution or the widths. The last checkpoint is unharmed."
        ) from error
    except tf.errors.OpError as error:
        if ours := re.search(r"DFKerasError: (.*)", error.message):  # raised in the input pipeline
            raise DFKerasError(ours[1]) from error
        if isinstance(error, tf.errors.DataLossError):
            raise DFKerasError(f"A TFRecord file is damaged: {error.message.rpartition('}}')[2].strip()}") from error
        if "TF_CONFIG" in os.environ and re.search(r"[Cc]ollective|/job:(worker|chief)|[Cc]oordination", error.message):
            raise DFKerasError(
                f"Lost contact with another worker ({type(error).__name__}). Start all workers again, "
                "and they will continue from the last checkpoint."
            ) from error
        raise
