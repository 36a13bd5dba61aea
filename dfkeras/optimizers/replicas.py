"""Summing gradients once, then letting each replica update its own copy of the weights.

A stock optimizer sums over replicas last of all, so it clips each replica's gradient alone, and it
does so through `merge_call`, which cannot sit inside `tf.cond` or XLA. Given equal gradients, equal
copies stay equal without any such meeting.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import keras
import tensorflow as tf

from dfkeras.ops import Tensor


class _OwnCopies(tf.distribute.ReplicaContext):
    """A replica context that never meets the other replicas."""

    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        return value

    def merge_call(self, merge_fn: Callable[..., Any], args: Any = (), kwargs: Any = None) -> Any:
        extended = SimpleNamespace(
            update=lambda variable, function, args=(), group=True: function(variable, *args),
            call_for_each_replica=lambda function, args=(): function(*args),
        )
        strategy = SimpleNamespace(extended=extended, experimental_local_results=lambda value: (value,))
        return merge_fn(strategy, *args, **(kwargs or {}))


def own_copies() -> contextlib.AbstractContextManager[Any]:
    """Within the block, optimizers take gradients as already summed and touch this replica alone."""
    replica = tf.distribute.get_replica_context()
    if replica is None or not tf.distribute.has_strategy():
        return contextlib.nullcontext()
    return _OwnCopies(replica.strategy, replica.replica_id_in_sync_group)


def allow_own_updates(variables: Iterable[keras.Variable]) -> None:
    """Stop assignments to Keras' counters and rates from waiting for the first replica's value."""
    for variable in variables:
        if isinstance(variable.value, tf.distribute.DistributedValues):
            variable.value._aggregation = tf.VariableAggregation.NONE


def sum_over_replicas(tensors: Sequence[Tensor]) -> list[Tensor]:
    tensors = [tf.convert_to_tensor(tensor) for tensor in tensors]
    replica = tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        return list(tensors)
    return list(replica.all_reduce("SUM", tensors))
