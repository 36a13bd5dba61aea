"""Keras' own callbacks as the `callbacks:` section names them. Those that write cannot end a run or harm a file."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from dfkeras.callbacks.base import Logs
from dfkeras.callbacks.table import Table
from dfkeras.errors import import_extra, surviving
from dfkeras.files import PARTIAL_PREFIX, PathLike, files_below, flush_to_disk, set_aside
from dfkeras.settings.callbacks import CallbackSettings


def stock_callbacks(
    settings: CallbackSettings, in_run: Callable[[str], PathLike], is_chief: bool
) -> list[keras.callbacks.Callback]:
    """Those that decide run on every worker, and those that write on the chief alone.

    Args:
        in_run: gives the path of a name in the run folder.
    """
    made = []
    if table := settings.LearningRateScheduler:
        made.append(keras.callbacks.LearningRateScheduler(lambda epoch, rate: table.rates.get(epoch, rate)))
    if settings.ReduceLROnPlateau:
        made.append(keras.callbacks.ReduceLROnPlateau(**settings.ReduceLROnPlateau.model_dump()))
    if settings.EarlyStopping:
        made.append(keras.callbacks.EarlyStopping(**settings.EarlyStopping.model_dump()))
    if is_chief and settings.ModelCheckpoint:
        made.append(ModelCheckpoint(in_run("."), **settings.ModelCheckpoint.model_dump()))
    if is_chief and settings.CSVLogger:
        made.append(EpochsLog(in_run("epochs.csv")))
    if is_chief and settings.TensorBoard:
        import_extra("tensorboard", "tensorboard")
        made.append(TensorBoard(os.fspath(in_run("tensorboard")), write_graph=False))
    return made


class EpochsLog(keras.callbacks.Callback):
    """In place of Keras' `CSVLogger`, which writes no heading for a term that a later stage adds."""

    def __init__(self, path: PathLike) -> None:
        super().__init__()
        self.table = Table(path, ["epoch"])
        self._next_epoch: int | None = None

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if epoch != self._next_epoch:
            self.table.continue_after(epoch - 1)
        self._next_epoch = epoch + 1
        self.table.append({"epoch": epoch} | {name: float(value) for name, value in sorted((logs or {}).items())})


class ModelCheckpoint(keras.callbacks.ModelCheckpoint):
    """Keras writes straight over the last file, so a crash or a full disk would leave neither."""

    best: float | None

    def __init__(self, folder: PathLike, filepath: str, **options: Any) -> None:
        super().__init__(filepath, **options)
        self._folder = folder
        self._name = filepath

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        best_on_disk = self.best
        with surviving(f"write {self._name}"):
            try:
                self._save_then_move(epoch, logs)
            except Exception:
                self.best = best_on_disk
                raise

    def _save_then_move(self, epoch: int, logs: Logs | None) -> None:
        is_first_score = self.best is None
        # A folder, since the name may have fields such as {epoch} that only Keras fills in.
        with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=self._folder) as partial:
            self.filepath = str(Path(partial.replace("{", "{{").replace("}", "}}"), self._name))
            super().on_epoch_end(epoch, logs)
            for name in files_below(Path(partial)):
                target = Path(self._folder, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                flush_to_disk(Path(partial, name))
                if self.save_best_only and is_first_score and target.exists():  # the best of another model or data
                    set_aside(target, target.with_suffix(".earlier.keras"))
                Path(partial, name).replace(target)


class TensorBoard(keras.callbacks.TensorBoard):
    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        with surviving("write for TensorBoard"):
            super().on_epoch_end(epoch, logs)

    def on_train_end(self, logs: Logs | None = None) -> None:
        with surviving("write for TensorBoard"):
            super().on_train_end(logs)
