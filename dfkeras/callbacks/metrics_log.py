"""metrics.csv."""

import csv
import math
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dfkeras.callbacks.base import Logs, StepCallback, surviving_disk_errors
from dfkeras.files import PathLike, flush_to_disk, publishing


def read_rows(path: Path) -> Iterator[dict[str, str]]:
    """The whole rows: a crash can leave half of the last."""
    if path.exists():
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(line for line in file if line.endswith("\n") and "\0" not in line)
            yield from (
                row for row in rows if (row.get("step") or "").isdecimal() and None not in (*row, *row.values())
            )


def write_rows(path: Path, columns: list[str], rows: Iterable[dict[str, Any]]) -> None:
    with publishing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)


class MetricsLog(StepCallback):
    """Writes a row every `every` steps, with each term's mean since the last such row.

    Step `last` and steps with held-out scores get a row too. Rows from beyond the step that
    training starts at are dropped, since those steps are about to be taken again.
    """

    def __init__(self, path: PathLike, every: int = 10, last: int | None = None) -> None:
        super().__init__()
        self.path, self.every, self.last = Path(path), every, last
        self.set_state({"seconds": 0.0, "sums": {}})
        self._columns: list[str] = []
        self._unwritten: list[dict[str, Any]] = []

    def get_state(self) -> dict[str, Any]:
        if self.path.exists():  # the rows must be as safe as the checkpoint that follows them
            with surviving_disk_errors(self.path):
                flush_to_disk(self.path)
        return {"seconds": self.seconds, "sums": dict(self.sums)}

    def set_state(self, state: dict[str, Any]) -> None:
        self.seconds, self.sums = state["seconds"], dict(state["sums"])

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._clock, self._written_step, self._columns = time.monotonic(), self.step, []

    def on_step(self, step: int, logs: Logs) -> None:
        now = time.monotonic()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        scores = {name: value for name, value in logs.items() if name.startswith("val_")}
        for name in sorted(logs.keys() - scores, key=lambda name: (name != "loss", name)):
            total, count = self.sums.get(name, (0.0, 0))
            self.sums[name] = (total + logs[name], count + 1) if math.isfinite(logs[name]) else (total, count)
        if self.is_chief and (step % self.every == 0 or step == self.last or scores):
            values = {name: total / count if count else math.nan for name, (total, count) in self.sums.items()}
            row = {"step": step, "seconds": f"{self.seconds:.3f}"} | {
                k: f"{v:.6g}" for k, v in (values | scores).items()
            }
            self._unwritten.append(row)
            with surviving_disk_errors(self.path):
                self._write()
        if step % self.every == 0:
            self.sums = {}

    def _write(self) -> None:
        wanted = dict.fromkeys(
            ["step", "seconds", "loss", "val_loss", *(name for row in self._unwritten for name in row)]
        )
        # Emptied meanwhile, so that after a failed append the next write starts from the whole rows.
        columns, self._columns = self._columns, []
        if not set(wanted) <= set(columns) or self._unwritten[0]["step"] <= self._written_step:
            columns = list(dict.fromkeys([*next(read_rows(self.path), {}), *wanted]))
            first = min(self._unwritten[0]["step"], self._written_step + 1)
            write_rows(self.path, columns, (row for row in read_rows(self.path) if int(row["step"]) < first))
        with self.path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, columns).writerows(self._unwritten)
        self._columns, self._written_step, self._unwritten = columns, self._unwritten[-1]["step"], []
