"""Noticing that training has collapsed, and going back to before it did."""

import collections
import json
import math
import statistics
from pathlib import Path
from typing import Any

from dfkeras.callbacks.base import Logs, StepCallback, log, surviving_disk_errors
from dfkeras.callbacks.checkpoint import Checkpoint
from dfkeras.errors import DFKerasError
from dfkeras.files import write_text
from dfkeras.training.workers import gather

_RECENT, _SETTLED, _FIRST = 25, 100, 5
_BREWING = 10  # a bad update can come some steps before the loss shows it
_LEAST_RISE = 0.1  # a loss near zero doubles for no reason


def read_rollbacks(checkpoints: Path) -> list[dict[str, int]]:
    path = checkpoints / "rollbacks.json"
    return list(json.loads(path.read_bytes())) if path.exists() else []


class CollapseGuard(StepCallback):
    """Rolls back when the median loss of 25 steps is `factor` times the lowest that it has settled at.

    A skipped or non-finite step counts as infinitely bad. List it before its `checkpoint`.

    Args:
        patience: rollbacks without progress after which training stops with advice.
        in_place: load the healthy checkpoint and go on. Otherwise end `fit`, for the caller to do so.
    """

    def __init__(self, checkpoint: Checkpoint, factor: float = 2.0, patience: int = 3, in_place: bool = True) -> None:
        super().__init__()
        self.checkpoint, self.factor, self.patience, self.in_place = checkpoint, factor, patience, in_place
        checkpoint.companions.append(self)
        self.returned_to: list[int] = []
        self.rolled_back = False
        self.forget(0)

    def forget(self, step: float) -> None:
        """Accept whatever loss comes next, as when the loss has gained a term."""
        self.set_state({"losses": [], "baseline": math.inf, "healthy_step": step})

    def vouch(self, step: int) -> None:
        """Call this step healthy if its losses are: a collapse right after a change is that change's doing."""
        if self.losses and statistics.median(list(self.losses)[-_FIRST:]) - self.baseline <= self._allowed_rise / 2:
            self.checkpoint.healthy_step = step

    @property
    def _allowed_rise(self) -> float:
        return max((self.factor - 1) * abs(self.baseline), _LEAST_RISE)

    def get_state(self) -> dict[str, Any]:
        return {"losses": list(self.losses), "baseline": self.baseline, "healthy_step": self.checkpoint.healthy_step}

    def set_state(self, state: dict[str, Any]) -> None:
        self.losses = collections.deque(state["losses"], _SETTLED)
        self.baseline, self.checkpoint.healthy_step = state["baseline"], state["healthy_step"]

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._phase = getattr(self.model, "phase", 0)
        if not self.losses:
            self.forget(self.step)

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch_total, self._epoch_steps = 0.0, 0

    def _own_loss(self, logs: Logs) -> float:
        if hasattr(self.model, "watched"):
            return logs[self.model.watched]
        # A plain Keras model logs the mean of its epoch so far.
        before, self._epoch_steps = self._epoch_total, self._epoch_steps + 1
        self._epoch_total = float(logs["loss"]) * self._epoch_steps
        return self._epoch_total - before

    def on_step(self, step: int, logs: Logs) -> None:
        if (phase := getattr(self.model, "phase", 0)) != self._phase:
            self._phase = phase
            self.forget(self.checkpoint.healthy_step)
            return
        loss = self._own_loss(logs)
        self.losses.append(loss if math.isfinite(loss + logs["loss"]) and not logs.get("skipped") else math.inf)
        if len(self.losses) >= _FIRST:
            self.baseline = min(self.baseline, statistics.median(self.losses))
        if len(self.losses) < _RECENT:
            return
        recent = list(self.losses)[-_RECENT:]
        level, allowed = statistics.median(recent), self._allowed_rise
        # Loss scaling skips a good many steps while it finds its scale.
        if min(recent) == math.inf or level - self.baseline > allowed:
            self._roll_back(step, level)
        elif level - self.baseline <= allowed / 2:
            self.checkpoint.healthy_step = max(self.checkpoint.healthy_step, step - _RECENT - _BREWING)

    def _roll_back(self, step: int, level: float) -> None:
        checkpoint, store, target = self.checkpoint, self.checkpoint.store, -1
        what = f"The loss went from {self.baseline:.3g} to {level:.3g} by step {step}"
        checkpoint.wait()
        if self.is_chief and (saved := store.newest(checkpoint.healthy_step)):
            target = saved.step
            store.set_aside_after(target, "collapsed")
            with surviving_disk_errors("rollbacks.json"):
                history = [*read_rollbacks(store.folder), {"from": step, "to": target}]
                write_text(store.folder / "rollbacks.json", json.dumps(history))
        target = gather(self.model.distribute_strategy, target)[0]
        if target < 0:
            raise DFKerasError(f"{what}, and {store.folder} holds no checkpoint from before that.")
        self.returned_to.append(target)
        if sum(earlier >= target for earlier in self.returned_to) > self.patience:
            raise DFKerasError(
                f"{what}, after {self.patience} rollbacks that did not help. Step {target} is healthy and kept. "
                "Lower optimizer.learning_rate or model.gan_power, set optimizer.clip_norm=1, or try "
                "train.precision=float32; then run the same command again."
            )
        log.warning("%s. Rolling back to step %d.", what, target)
        if self.in_place and (saved := store.newest(target)):
            checkpoint.restore(saved)
            self.model.reset_metrics()
            self.on_epoch_begin(0)
        else:
            self.rolled_back = checkpoint.suspended = self.model.stop_training = True
