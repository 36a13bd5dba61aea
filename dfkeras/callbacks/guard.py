"""Noticing that training has collapsed, and going back to before it did."""

import collections
import logging
import math
import statistics
from collections.abc import Sequence
from typing import Any

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.callbacks.checkpoint import Checkpoint
from dfkeras.checkpoints.changes import Changes
from dfkeras.errors import DFKerasError

log = logging.getLogger(__name__)

_RECENT, _SETTLED, _FIRST = 25, 100, 5
_BREWING = 10  # a bad update can come some steps before the loss shows it
_LEAST_RISE = 0.1  # a loss near zero doubles for no reason


class CollapseGuard(StepCallback):
    """Rolls back when the median loss of 25 steps is `factor` times the lowest that it has settled at.

    A skipped or non-finite step counts as infinitely bad.

    Args:
        checkpoint: the callback whose checkpoints to go back to. It goes in the same `fit`.
        patience: rollbacks without progress after which training stops with advice.
        earlier: the steps that earlier calls of `fit` went back to, which count against that patience.
    """

    state_id = "CollapseGuard"

    def __init__(
        self, checkpoint: Checkpoint, factor: float = 2.0, patience: int = 3, earlier: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.keeper = checkpoint.keeper
        self.factor = factor
        self.patience = patience
        self._returned_to = list(earlier)
        self._data_may_be_new = False
        self.keeper.add_companion(self)
        self._expect_any_loss(healthy_step=0)

    def _expect_any_loss(self, healthy_step: float) -> None:
        self.set_state({"losses": [], "baseline": math.inf, "healthy_step": healthy_step})

    def on_resume(self, step: int, changes: Changes) -> None:
        if changes.alter_the_task:
            self._expect_any_loss(healthy_step=step)
        elif self.losses and statistics.median(list(self.losses)[-_FIRST:]) - self.baseline <= self._allowed_rise / 2:
            # The losses were sound up to here, so a collapse now comes from what is done next.
            self.keeper.mark_healthy(step)
            self._data_may_be_new = not changes.content_is_known and not self._returned_to

    @property
    def _allowed_rise(self) -> float:
        return max((self.factor - 1) * abs(self.baseline), _LEAST_RISE)

    def get_state(self) -> dict[str, Any]:
        return {"losses": list(self.losses), "baseline": self.baseline, "healthy_step": self.keeper.healthy_step}

    def set_state(self, state: dict[str, Any]) -> None:
        self.losses = collections.deque(state["losses"], _SETTLED)
        self.baseline = state["baseline"]
        self.keeper.mark_healthy(state["healthy_step"])

    def on_start(self, step: int) -> None:
        self._phase = getattr(self.model, "phase", 0)
        if not self.losses:
            self._expect_any_loss(healthy_step=step)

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
            self._expect_any_loss(self.keeper.healthy_step)
            return
        loss = self._own_loss(logs)
        # The first loss is that of the healthy weights themselves. If it is high, the data is new.
        if self._data_may_be_new and math.inf > loss - self.baseline > self._allowed_rise / 2:
            self._expect_any_loss(self.keeper.healthy_step)
        self._data_may_be_new = False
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
            self.keeper.mark_healthy(max(self.keeper.healthy_step, step - _RECENT - _BREWING))

    def _roll_back(self, step: int, level: float) -> None:
        what = f"The loss went from {self.baseline:.3g} to {level:.3g} by step {step}"
        target = self.keeper.roll_back(self.model)
        if target is None:
            raise DFKerasError(f"{what}, and {self.keeper.store.folder} holds no checkpoint from before that.")
        self._returned_to.append(target)
        self._data_may_be_new = False
        if sum(earlier >= target for earlier in self._returned_to) > self.patience:
            raise DFKerasError(
                f"{what}, after {self.patience} rollbacks that did not help. Step {target} is healthy and kept. "
                "Lower optimizer.learning_rate or model.gan_power, set optimizer.clip_norm=1, or try "
                "train.precision=float32; then run the same command again."
            )
        log.warning("%s. Rolled back to step %d.", what, target)
        self.model.reset_metrics()
        self.on_epoch_begin(0)
