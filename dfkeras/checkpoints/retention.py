"""Which checkpoints may be deleted, and which is the best."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

MUCH_WORSE = 0.3
"""The rise of val_loss over the best, as a share of the best, that is no longer noise."""


@dataclasses.dataclass(frozen=True)
class Ledger:
    """What a checkpoint knows of those before it. Each checkpoint's notes hold the ledger of its time.

    Attributes:
        rotating: the steps that may be deleted in time. A checkpoint that is not listed stays for good,
            so nothing is ever deleted on a guess.
        scores: val_loss by step, since the last change of model or data. Only those can be compared.
        training_losses: by step, for a family whose val_loss can rise while its results improve. Then a
            checkpoint is much worse only if both are. None for any other family.
        earlier_best: the step and val_loss of the best from a script's earlier calls of `fit`.
    """

    rotating: frozenset[int] = frozenset({0})
    scores: Mapping[int, float] = dataclasses.field(default_factory=dict)
    training_losses: Mapping[int, float] | None = None
    earlier_best: tuple[int, float] | None = None

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> Self:
        if "ledger" not in notes:
            return cls()
        stored = notes["ledger"]
        training_losses = None if stored["training_losses"] is None else dict(stored["training_losses"])
        return cls(frozenset(stored["rotating"]), dict(stored["scores"]), training_losses, stored.get("earlier_best"))

    def to_notes(self) -> dict[str, Any]:
        training_losses = None if self.training_losses is None else list(self.training_losses.items())
        stored = {"rotating": sorted(self.rotating), "scores": list(self.scores.items())}
        return {"ledger": stored | {"training_losses": training_losses, "earlier_best": self.earlier_best}}

    def with_checkpoint(self, step: int, existing: Sequence[int]) -> Self:
        """With `step` in the rotation, and without the checkpoints that are gone."""
        known = {step, *existing}
        scores = {each: score for each, score in self.scores.items() if each in known}
        return dataclasses.replace(self, rotating=(self.rotating | {step}) & known, scores=scores)

    def with_score(self, step: int, val_loss: float) -> Self:
        # JSON has no NaN, and a model that gives one is as bad as can be.
        score = val_loss if math.isfinite(val_loss) else 1e30
        return dataclasses.replace(self, scores={**self.scores, step: score})

    def with_training_loss(self, step: int, loss: float | None) -> Self:
        losses = {each: value for each, value in (self.training_losses or {}).items() if each in self.scores}
        return dataclasses.replace(self, training_losses=losses if loss is None else losses | {step: loss})

    def after_change(self, existing: Sequence[int]) -> Self:
        """The last and the best checkpoint from before a change of model or data stay for good."""
        rotating = self.keeping_last(existing).rotating - {self.best(existing)}
        return dataclasses.replace(self, rotating=rotating, scores={}, training_losses=None)

    def keeping_last(self, existing: Sequence[int]) -> Self:
        """Step 0 has learnt nothing, and is not worth its room."""
        return dataclasses.replace(self, rotating=self.rotating - (set(existing[-1:]) - {0}))

    def after_unknown_change(self, existing: Sequence[int]) -> Self:
        """For a script, whose data may differ at each `fit`. Keeping the best of every one could fill the disk."""
        candidates = [(step, score) for step, score in self.scores.items() if step in existing]
        if self.earlier_best:
            candidates.append(self.earlier_best)
        earlier_best = min(candidates, key=lambda candidate: candidate[1], default=None)
        return dataclasses.replace(self, scores={}, training_losses=None, earlier_best=earlier_best)

    def _best_steps(self, existing: Sequence[int]) -> set[int | None]:
        return {self.best(existing), self.earlier_best[0] if self.earlier_best else None}

    def best(self, existing: Sequence[int]) -> int | None:
        scored = [step for step in reversed(existing) if step in self.scores]
        return min(scored, key=self.scores.__getitem__, default=None)

    def much_better_than(self, step: int, existing: Sequence[int]) -> list[int]:
        """The steps to use in place of `step`, best first."""
        better = [each for each in existing if _is_much_lower(self.scores, each, step)]
        if self.training_losses is not None:
            better = [each for each in better if _is_much_lower(self.training_losses, each, step)]
        return sorted(better, key=self.scores.__getitem__)

    def outdated(self, existing: Sequence[int], keep: int, healthy_step: float) -> list[int]:
        """The steps to delete after a save, oldest first."""
        needed = {*existing[-keep:], *self._best_steps(existing), *_rollback_targets(existing, healthy_step)}
        return [step for step in existing if step in self.rotating and step not in needed]

    def expendable(self, existing: Sequence[int], healthy_step: float) -> list[int]:
        """The steps to give up, in this order, when the disk has no room for a new checkpoint."""
        spare = [step for step in existing[:-1] if step in self.rotating - self._best_steps(existing)]
        return sorted(spare, key=lambda step: step in _rollback_targets(existing, healthy_step))


def _is_much_lower(losses: Mapping[int, float], step: int, other: int) -> bool:
    return step in losses and other in losses and losses[other] - losses[step] > MUCH_WORSE * abs(losses[step])


def _rollback_targets(existing: Sequence[int], healthy_step: float) -> set[int]:
    """The newest checkpoint known to be healthy, and the one after it, which will be the next to be known so."""
    healthy = max((step for step in existing if step <= healthy_step), default=existing[0])
    return {healthy, min((step for step in existing if step > healthy), default=healthy)}
