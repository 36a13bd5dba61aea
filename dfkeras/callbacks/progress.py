"""The progress bar."""

import collections
import contextlib
import datetime
import logging
import math
import time
from typing import Any, Self

from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.progress import console

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 30
_STEPS_BEFORE_FORECAST, _HOURS_WORTH_A_FORECAST = 10, 1


class Progress(StepCallback):
    """Shows losses, pictures a second, the share of time spent waiting for data, and the time left.

    Away from a terminal it prints a line now and then instead.
    """

    def __init__(self, total_steps: int, images_per_step: int) -> None:
        super().__init__()
        self.total_steps, self.images_per_step = total_steps, images_per_step
        self.speed, self._losses, self._line = "", dict[str, float](), ""
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._marks: collections.deque[tuple[float, float]] = collections.deque(maxlen=100)
        self._logged_at = 0.0
        self._may_advise = getattr(self.model, "on_gpu", False) and hasattr(self.model, "swap")
        if self.is_chief and console.is_terminal:
            self._bar = Bar(
                BarColumn(12),
                TextColumn("{task.description}", markup=False, table_column=Column()),
                console=console,
                transient=True,
            )
            self._task = self._bar.add_task("preparing the first step", total=self.total_steps, completed=self.step)
            self._bar.start()

    def on_step(self, step: int, logs: Logs) -> None:
        now = time.monotonic()
        self._marks.append((now, getattr(self.model, "seconds_waiting_for_data", 0.0)))
        for name in sorted(filter(self._is_shown, logs), key=lambda name: name != "loss"):
            last = self._losses.get(name, logs[name])
            self._losses[name] = (
                logs[name] if name.startswith("val_") or math.isnan(last) else 0.9 * last + 0.1 * logs[name]
            )
        if len(self._marks) > 1:
            seconds, waited = (new - old for old, new in zip(self._marks[0], self._marks[-1], strict=True))
            pace = seconds / (len(self._marks) - 1)
            left = datetime.timedelta(seconds=round(pace * (self.total_steps - step)))
            if len(self._marks) == _STEPS_BEFORE_FORECAST and left > datetime.timedelta(hours=_HOURS_WORTH_A_FORECAST):
                log.info(
                    "At this pace, reaching step %s takes %.1f more hours. Ctrl-C saves and stops at any time.",
                    f"{self.total_steps:,}",
                    left.total_seconds() / 3600,
                )
            if len(self._marks) == self._marks.maxlen and waited > 0.1 * seconds and self._may_advise:
                self._may_advise = False
                log.warning(
                    "The GPU waits for data. Try data.warp_on_device=true, a larger data.cache_mb, or less augment."
                )
            self.speed = f"{self.images_per_step / pace:.1f} img/s, wait {waited / seconds:.0%}, {left} left"
        losses = " ".join(f"{name.removesuffix('_loss')} {value:.3f}" for name, value in self._losses.items())
        self._line = f"{step}/{self.total_steps} {losses} {self.speed}"
        if self._bar:
            self._bar.update(self._task, completed=step, description=self._line)
        elif self.is_chief and now - self._logged_at > _SECONDS_BETWEEN_LINES:
            self._print_line()
            self._logged_at = now

    def _is_shown(self, name: str) -> bool:
        """The line has room for the totals and their main parts. metrics.csv has the rest."""
        is_detail = name.startswith("val_") or name == getattr(self.model, "watched", None)
        return name in ("loss", "val_loss") or (name.endswith("loss") and not is_detail)

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.close()
        if self.is_chief and self._line:
            self._print_line()

    def _print_line(self) -> None:
        with contextlib.suppress(OSError):  # there is nowhere left to warn of it
            console.print(self._line)
        self._line = ""

    def close(self) -> None:
        if self._bar:
            with contextlib.suppress(OSError):
                self._bar.stop()
