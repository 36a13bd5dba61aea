"""Checking, completing and naming the loss terms that a family returns."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from dfkeras.errors import DFKerasError, abridge
from dfkeras.ops import Tensor

if TYPE_CHECKING:
    from dfkeras.training.model import Model

Terms = dict[str, Tensor]
"""Named losses, each with one value a sample."""

_RESERVED_NAMES = ("loss", "skipped", "step", "seconds")


def per_sample(name: str, term: Any, size: int) -> Tensor:
    """A term as one float32 for each of `size` samples.

    Further axes are averaged, as Keras does. A single number is taken for the mean over the samples.
    """
    term = tf.cast(term, "float32")
    if term.shape.rank == 0:
        # A Loss object has divided by the number of replicas and a plain mean has not. They look alike.
        if tf.distribute.get_strategy().num_replicas_in_sync > 1:
            raise DFKerasError(
                f"The term {name!r} is one number, but several devices need a value for each sample. "
                "Give a Keras loss reduction=None, or leave out the mean over the batch."
            )
        return tf.fill((size,), term)
    if term.shape[0] not in (size, None):
        raise DFKerasError(f"The term {name!r} is shaped {term.shape}. Its first axis should be the {size} samples.")
    if term.shape.rank > 1:
        return tf.reduce_mean(term, axis=list(range(1, term.shape.rank)))
    return term


def checked_groups(groups: Any, objectives: Iterable[str], size: int) -> dict[str, Terms]:
    """What `loss_terms` returned, with the objectives first, each term `per_sample`, and without `kept`."""
    if not isinstance(groups, Mapping) or not all(isinstance(group, Mapping) for group in groups.values()):
        raise DFKerasError('loss_terms should return named terms by objective, such as {"main": {"error": error}}.')
    checked: dict[str, Terms] = {}
    for objective in objectives:
        if not groups.get(objective):
            raise DFKerasError(
                f"loss_terms has no term for the objective {objective!r}. Its keys are: {abridge(list(groups))}."
            )
        checked[objective] = {}
    for group, terms in groups.items():
        if group != "kept":
            checked[group] = {name: per_sample(name, term, size) for name, term in terms.items()}
    return checked


def layer_losses(
    model: "Model", weights: dict[str, list[keras.Variable]], added: list[tuple[keras.Layer, Tensor]]
) -> dict[str, Tensor]:
    """The sum of the regularisers and `add_loss` calls of each objective that has any.

    Args:
        weights: those that each objective trains.
        added: each `add_loss` of this pass. That of a layer in no objective goes to the first.
    """
    losses = {
        objective: [weight.regularizer(weight) for weight in group if weight.regularizer is not None]
        for objective, group in weights.items()
    }
    objectives = model.objectives()
    for layer, loss in added:
        owners = [name for name in weights if any(layer in net._flatten_layers() for net in objectives[name])]
        losses[(owners or list(weights))[0]].append(loss)
    return {
        objective: tf.add_n([tf.reduce_sum(tf.cast(loss, "float32")) for loss in group])
        for objective, group in losses.items()
        if group
    }


def by_log_name(groups: dict[str, Terms]) -> Terms:
    """The terms of all groups. One whose name is taken gets its group's name in front."""
    named: Terms = {}
    for group, terms in groups.items():
        for name, term in terms.items():
            log_name = name
            while log_name in named or log_name in _RESERVED_NAMES:
                log_name = f"{group}_{log_name}"
            named[log_name] = term
    return named
