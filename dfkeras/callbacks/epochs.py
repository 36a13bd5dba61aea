"""Epochs for Keras' own callbacks, in a run that counts only steps."""

from collections.abc import Sequence
from typing import Any

import keras

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.checkpoints.changes import Changes

_MEMORY = ("best", "wait", "cooldown_counter")
_MONITORS = (keras.callbacks.EarlyStopping, keras.callbacks.ReduceLROnPlateau, keras.callbacks.ModelCheckpoint)


class Epochs(StepCallback):
    """Passes every event on to `callbacks`, and ends an epoch for them every `every` steps of the model.

    Epochs therefore keep their places and numbers across restarts. Their logs are the means of
    the steps' logs.
    """

    state_id = "Epochs"

    def __init__(self, callbacks: Sequence[keras.callbacks.Callback], every: int, last: int) -> None:
        super().__init__()
        self.callbacks, self.every, self.last = list(callbacks), every, last
        self.set_state({"sums": {}, "memory": {}})
        self._best_weights: dict[int, tuple[Any, Any]] = {}
        self._best_before: dict[int, float] = {}

    def get_state(self) -> dict[str, Any]:
        memory = {
            type(each).__name__: {
                key: float(value) for key in _MEMORY if (value := getattr(each, key, None)) is not None
            }
            for each in self._monitors()
        }
        return {"sums": dict(self.sums), "memory": memory if self._begun else self.memory}

    def set_state(self, state: dict[str, Any]) -> None:
        self.sums, self.memory, self._begun = dict(state["sums"]), state["memory"], False

    def on_resume(self, step: int, changes: Changes) -> None:
        if not changes.scores_compare:
            self.memory = {type(each).__name__: {"best": None} for each in self._monitors()}

    def _monitors(self) -> list[keras.callbacks.Callback]:
        return [each for each in self.callbacks if isinstance(each, _MONITORS)]

    def _tell(self, event: str, *arguments: Any) -> None:
        for each in self.callbacks:
            getattr(each, event)(*arguments)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._tell("set_params", {"verbose": 0, "epochs": -(-self.last // self.every), "steps": self.every})
        self._tell("set_model", self.model)
        # EarlyStopping drops these as training begins, but those of the stage before may still be the best.
        self._best_weights = {id(each): (each.best, each.best_weights) for each in self._stoppers()}
        self._tell("on_train_begin", {})

    def on_start(self, step: int) -> None:
        for each in self._monitors():
            vars(each).update(self.memory.get(type(each).__name__, {}))
        self._best_before = {id(each): each.best for each in self._stoppers()}
        self._begun, self._in_epoch = True, False

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        super().on_train_batch_begin(batch, logs)
        if self.callbacks:
            epoch, position = divmod(self.step, self.every)
            if not self._in_epoch:
                self._tell("on_epoch_begin", epoch, {})
            self._in_epoch = True
            self._tell("on_train_batch_begin", position, {})

    def on_step(self, step: int, logs: Logs) -> None:
        epoch, position = divmod(step - 1, self.every)
        self._tell("on_train_batch_end", position, logs)
        for name, value in logs.items() if self.callbacks else ():
            total, count = self.sums.get(name, (0.0, 0))
            self.sums[name] = (total + value, count + 1)
        if step % self.every == 0 or step == self.last:
            self._tell("on_epoch_end", epoch, {name: total / count for name, (total, count) in self.sums.items()})
            self.sums, self._in_epoch = {}, False

    def on_train_end(self, logs: Logs | None = None) -> None:
        for each in self._stoppers():
            if each.best is not None and each.best == self._best_before.get(id(each)):
                # No epoch since the start was better, so Keras holds the weights of the first one, whatever its score.
                score, weights = self._best_weights[id(each)]
                each.best_weights = weights if score == each.best else None
        self._tell("on_train_end", logs)

    def _stoppers(self) -> list[keras.callbacks.EarlyStopping]:
        return [each for each in self.callbacks if isinstance(each, keras.callbacks.EarlyStopping)]
