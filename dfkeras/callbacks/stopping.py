"""Ending a run between two steps, on all machines at once."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.training.workers import gather


class Stop(StepCallback):
    """Ends `fit` at a step of the model, after a time, or, inside `catching_signals`, on a signal."""

    def __init__(self, step: float = math.inf, minutes: float = math.inf) -> None:
        super().__init__()
        self.last_step, self.deadline, self.minutes = step, math.inf, minutes
        self.signal = 0
        """The signal that any worker has received, once all know of it."""
        self._received = 0

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.deadline = time.monotonic() + 60 * self.minutes

    def on_step(self, step: int, logs: Logs) -> None:
        reasons = gather(self.model.distribute_strategy, self._received or -(time.monotonic() > self.deadline))
        self.signal = max(0, *reasons)
        if step >= self.last_step or any(reasons):
            self.model.stop_training = True

    @contextlib.contextmanager
    def catching_signals(self) -> Iterator[None]:
        """Let Ctrl-C and SIGTERM finish the step and save. A second Ctrl-C stops at once."""

        def note(number: int, _: Any) -> None:
            if self._received == number == signal.SIGINT:
                raise KeyboardInterrupt
            self._received = number

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler or signal.SIG_DFL)
