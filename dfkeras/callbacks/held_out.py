"""Scoring samples that are never trained on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.data.samples import Sample, in_batches


def score(model: Any, samples: Sequence[Sample], batch_size: int = 8) -> dict[str, float]:
    """The means of a dfkeras model's held-out terms, on the weights that its results come from."""
    results = [model.held_out_scores(batch) for batch in in_batches(samples, batch_size)]
    return {name: float(np.concatenate([each[name] for each in results]).mean()) for name in results[0]}


class HeldOut(StepCallback):
    """Adds `val_loss` and its like to the logs of every `every`th step, and of step `last`.

    Every worker scores them, so that callbacks which act on the scores decide alike.
    """

    def __init__(
        self, samples: Sequence[Sample], every: int = 200, last: int | None = None, batch_size: int = 8
    ) -> None:
        super().__init__()
        self.samples, self.every, self.last, self.batch_size = samples, every, last, batch_size

    def on_step(self, step: int, logs: Logs) -> None:
        if self.samples and (step % self.every == 0 or step == self.last):
            logs.update(
                {f"val_{name}": value for name, value in score(self.model, self.samples, self.batch_size).items()}
            )
