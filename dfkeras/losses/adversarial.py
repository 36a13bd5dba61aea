"""Adversarial losses. A discriminator may give one map of logits or several, whose losses add up."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from dfkeras.errors import DFKerasError, suggest
from dfkeras.losses.pictures import PICTURE_AXES
from dfkeras.ops import Tensor, cpu_kernels

Critic = Callable[[Tensor], Any]


def _cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    return ops.softplus(logits) - label * logits


def _wasserstein(logits: Tensor, label: Tensor) -> Tensor:
    return (1 - 2 * label) * logits


# What logits cost, given a label of 1 for real and 0 for fake.
_COSTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "gan": _cross_entropy,
    "lsgan": lambda logits, label: ops.square(logits - label),
    "hinge": lambda logits, label: ops.relu(1 + _wasserstein(logits, label)),
    "wgan-gp": _wasserstein,
    "wgan-lp": _wasserstein,
    "dragan": _cross_entropy,
}
PENALISED = ("wgan-gp", "wgan-lp", "dragan")


def _cost(kind: str, logits: Any, label: Tensor) -> Tensor:
    if kind not in _COSTS:
        raise DFKerasError(f"There is no adversarial loss {kind!r}. {suggest(kind, _COSTS)}")
    costs = (_COSTS[kind](ops.cast(each, "float32"), label) for each in keras.tree.flatten(logits))
    return sum(ops.mean(cost, axis=tuple(range(1, len(cost.shape)))) for cost in costs)


def sigmoid_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    """Mean binary cross-entropy of a map of logits."""
    return _cost("gan", logits, labels)


def generator_loss(fake_logits: Any, kind: str = "gan") -> Tensor:
    """Low when the fakes are taken for real. `kind` is gan, lsgan, hinge, wgan-gp, wgan-lp or dragan."""
    return _cost("wgan-gp" if kind == "hinge" else kind, fake_logits, 1.0)


def discriminator_loss(real_logits: Any, fake_logits: Any, kind: str = "gan", labels: Any = (1.0, 0.0)) -> Tensor:
    """Low when real and fake are told apart. The last three kinds also need `gradient_penalty`."""
    return _cost(kind, real_logits, labels[0]) + _cost(kind, fake_logits, labels[1])


def gradient_penalty(critic: Critic, real: Tensor, fake: Tensor, kind: str, uniform: Callable[..., Tensor]) -> Tensor:
    """Ten times the square of how far the critic's slope is from 1 (for wgan-lp, above 1).

    `uniform(*shape)` gives new values in [0, 1) for each sample. dragan scales its noise by each
    picture's own deviation rather than the batch's, so that the number of devices does not matter.
    """
    along = uniform(1, 1, 1)
    if kind == "dragan":
        reach = 0.5 * ops.std(real, axis=PICTURE_AXES, keepdims=True) * uniform(*real.shape[1:])
        probe = ops.clip(real + (2 * along - 1) * reach, -1, 1)
    else:
        probe = along * real + (1 - along) * fake

    def total(pictures: Tensor) -> Tensor:
        return sum(ops.sum(ops.cast(logits, "float32")) for logits in keras.tree.flatten(critic(pictures)))

    with cpu_kernels(False):  # they have no second derivative
        slope = ops.grad(total)(ops.stop_gradient(probe))
    excess = ops.sqrt(ops.sum(ops.square(slope), axis=PICTURE_AXES) + 1e-12) - 1
    return 10 * ops.square(ops.relu(excess) if kind == "wgan-lp" else excess)


def contest(
    critic: Critic, real: Tensor, fake: Tensor, kind: str, uniform: Callable[..., Tensor],
    recalled: Tensor = None, labels: Any = (1.0, 0.0),
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The generator's loss and the critic's, penalty included. The critic learns from `recalled`, if given."""
    fake_logits = critic(fake)
    shown, shown_logits = (fake, fake_logits) if recalled is None else (recalled, critic(recalled))
    critics = discriminator_loss(critic(real), shown_logits, kind, labels)
    if kind in PENALISED:
        critics += gradient_penalty(critic, real, shown, kind, uniform)
    return generator_loss(fake_logits, kind), critics
