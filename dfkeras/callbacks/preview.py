"""Preview sheets."""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.errors import DFKerasError, surviving
from dfkeras.files import PathLike, set_aside
from dfkeras.media import write_image
from dfkeras.media.sheets import picture_sheet

_MOST_SHEETS, _ROWS = 60, 4


def list_previews(folder: Path) -> dict[int, Path]:
    return {int(path.stem[5:]): path for path in sorted(folder.glob(f"step-{'[0-9]' * 9}.png")) if path.is_file()}


class Preview(StepCallback):
    """Writes `step-<number>.png` every `every` steps and at the end, thinning out old sheets.

    Sheets of steps that are about to be taken again move to `undone/`.

    Args:
        batch: what to show; by default, the first batch that is trained on.
        pictures: for a plain Keras model, a function from the model to the sheet's columns:
            arrays of (N, H, W, 1 or 3) by caption.
        tensorboard: a log folder that gets each sheet too.
    """

    def __init__(
        self,
        folder: PathLike,
        every: int = 500,
        batch: Any = None,
        pictures: Callable[[keras.Model], Mapping[str, Any]] | None = None,
        tensorboard: PathLike | None = None,
    ) -> None:
        super().__init__()
        self._folder = folder
        self.every = every
        self.batch = batch
        self.pictures = pictures
        self.tensorboard = tensorboard
        self._written_step = -1

    @property
    def folder(self) -> Path:
        return Path(self._folder)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self.pictures is None and not hasattr(self.model, "pictures"):
            raise DFKerasError("For a plain Keras model, give Preview a `pictures` function.")

    def on_start(self, step: int) -> None:
        if not self.is_chief:
            return
        with surviving("tidy the previews"):
            for later, path in list_previews(self.folder).items():
                if later > step:
                    (self.folder / "undone").mkdir(exist_ok=True)
                    set_aside(path, self.folder / "undone" / path.name)

    def on_step(self, step: int, logs: Logs) -> None:
        if self.batch is None and self.pictures is None:
            with surviving("take a batch for the previews"):
                self.batch = keras.tree.map_structure(lambda x: x.numpy()[:_ROWS], self.model.last_batch())
        if step % self.every == 0:
            self.write()

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._written_step != self.step and (self.pictures or self.batch):
            self.write()

    def write(self) -> None:
        self._written_step = self.step
        if self.is_chief:
            with surviving(f"write the preview of step {self.step}"):
                self._write()

    def _write(self) -> None:
        model = self.model
        columns = self.pictures(model) if self.pictures else model.infer(model.pictures, self.batch, noise=True)
        if not columns:
            return
        sheet = picture_sheet({caption: np.asarray(column) for caption, column in columns.items()})
        write_image(self.folder / f"step-{self.step:09d}.png", sheet)
        self._thin_out()
        if self.tensorboard:
            writer = tf.summary.create_file_writer(os.fspath(self.tensorboard))
            with contextlib.closing(writer), writer.as_default():
                tf.summary.image("preview", sheet[None], self.step)

    def _thin_out(self) -> None:
        """Drop the sheet whose neighbours are closest for their age, so that early ones last."""
        sheets = list_previews(self.folder)
        if len(steps := list(sheets)) > _MOST_SHEETS:
            gaps = np.divide(np.subtract(steps[2:], steps[:-2]), np.sqrt(steps[1:-1]))
            sheets[steps[1 + int(gaps.argmin())]].unlink()
