"""metrics.csv."""

import contextlib
import math
import time
from typing import Any

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.callbacks.table import Table, UnreadableTable, read_rows
from dfkeras.files import PathLike

COLUMNS = ("step", "seconds", "loss", "val_loss")


class MetricsLog(StepCallback):
    """Writes a row every `every` steps, with each term's mean since the last such row.

    Step `last` and steps with held-out scores get a row too. Rows from beyond the step that
    training starts at move to `NAME.undone.csv`, since those steps are about to be taken again.
    """

    state_id = "MetricsLog"

    def __init__(self, path: PathLike, every: int = 10, last: int | None = None) -> None:
        super().__init__()
        self.table = Table(path, COLUMNS)
        self.every = every
        self.last = last
        self.set_state({"seconds": 0.0, "sums": {}})

    def get_state(self) -> dict[str, Any]:
        with contextlib.suppress(OSError):
            self.table.flush()  # the rows should be as safe as the checkpoint that follows them
        return {"seconds": self.seconds, "sums": dict(self.sums)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.seconds: float = state["seconds"]
        self.sums = dict(state["sums"])

    def on_start(self, step: int) -> None:
        self.table.continue_after(step)
        if step and not self.seconds:  # it is not among a checkpoint's companions
            self.seconds = self._seconds_logged(step)
        self._clock = time.monotonic()

    def _seconds_logged(self, step: int) -> float:
        try:
            rows = read_rows(self.table.path, "step")
            return max((float(row.get("seconds") or 0) for row in rows if int(row["step"]) <= step), default=0.0)
        except (UnreadableTable, OSError):
            return 0.0

    def on_step(self, step: int, logs: Logs) -> None:
        now = time.monotonic()
        self.seconds += now - self._clock
        self._clock = now
        scores = {name: value for name, value in logs.items() if name.startswith("val_")}
        for name in sorted(logs.keys() - scores, key=lambda name: (name != "loss", name)):
            total, count = self.sums.get(name, (0.0, 0))
            self.sums[name] = (total + logs[name], count + 1) if math.isfinite(logs[name]) else (total, count)
        if self.is_chief and (step % self.every == 0 or step == self.last or scores):
            means = {name: total / count if count else math.nan for name, (total, count) in self.sums.items()}
            cells = {name: f"{value:.6g}" for name, value in (means | scores).items()}
            self.table.append({"step": step, "seconds": f"{self.seconds:.3f}"} | cells)
        if step % self.every == 0:
            self.sums = {}
