"""One training step on one replica: gradients, their sum over replicas, the update."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from dfkeras.errors import DFKerasError
from dfkeras.ops import Tensor, cpu_kernels, keyed_uniform
from dfkeras.optimizers.replicas import own_copies, sum_over_replicas
from dfkeras.optimizers.wrappers import global_norm

if TYPE_CHECKING:
    from dfkeras.training.model import Batch, Model


class Noise:
    """Random numbers that depend only on the seed, the step and a sample's place in the whole batch."""

    def __init__(self, seed: int, step: Tensor, places: Tensor) -> None:
        self._keys, self.places, self._draws = (seed, step), places, itertools.count()

    def uniform(self, *shape: int) -> Tensor:
        """New values in [0, 1), shaped (samples, *shape)."""
        size = math.prod(shape)
        positions = self.places[:, None] * size + tf.range(size)
        return tf.reshape(keyed_uniform(positions, *self._keys, next(self._draws)), (-1, *shape))

    def normal(self, *shape: int) -> Tensor:
        return tf.math.ndtri(tf.maximum(self.uniform(*shape), 2.0**-25))


def whole_batch(x: Tensor) -> Tensor:
    """The rows of all replicas, in the order of `Noise.places`. For a family that `mixes_samples`."""
    replica = tf.distribute.get_replica_context()
    return x if replica is None or replica.num_replicas_in_sync == 1 else replica.all_gather(x, axis=0)


def train_on_replica(model: "Model", batch: "Batch") -> dict[str, Tensor]:
    """Update the model, and return this replica's mean of each loss term."""
    replica = tf.distribute.get_replica_context()
    size = tf.nest.flatten(batch)[0].shape[0]
    if size % model.accumulate:
        raise DFKerasError(f"accumulate is {model.accumulate}, which does not divide a device's {size} samples.")
    samples = tf.cast(replica.replica_id_in_sync_group, "int32") * size + tf.range(size)
    weights = model.trained_weights()
    whole_size = size * replica.num_replicas_in_sync
    scale = 1 if model.sums_over_batch else 1 / whole_size
    statistics = model.running_statistics()
    statistics_before = [tf.identity(weight) for weight in statistics]

    def differentiate(batch: "Batch", samples: Tensor) -> tuple[Any, ...]:
        with (
            tf.GradientTape(persistent=len(weights) > 1) as tape,
            cpu_kernels(not model.on_gpu, None if model.run_eagerly else _compiled),
        ):
            terms = model.loss_terms(model.prepared(batch), Noise(model.seed, model.step, samples))
            kept = terms.pop("kept", {})
            sums = {name: {key: tf.reduce_sum(terms[name][key]) for key in terms[name]} for name in terms}
            totals = {name: sum(sums[name].values()) for name in sums}
            scaled = {name: model.optimizer[name].scale_loss(totals[name] * scale) for name in weights}
        logs = {"loss": totals[model.optimizer.optimizers[0].name]}
        logs |= {key: value for group in sums.values() for key, value in group.items()}
        gradients = {
            name: tape.gradient(scaled[name], [w.value for w in weights[name]], unconnected_gradients="zero")
            for name in weights
        }
        # Each in its own row, so that summing over slices and replicas gathers them.
        kept = {key: tf.scatter_nd(samples[:, None], x, (whole_size, *x.shape[1:])) for key, x in kept.items()}
        return {key: value / size for key, value in logs.items()}, gradients, kept

    if model.fuse_networks:
        differentiate = tf.function(differentiate, jit_compile=True, autograph=False)
    logs, *shared = _sum_over_slices(differentiate, model.accumulate, batch, samples)

    # One all-reduce, outside XLA. After it every replica reaches the same verdict on finiteness.
    gradients, kept = tf.nest.pack_sequence_as(shared, sum_over_replicas(tf.nest.flatten(shared)))
    finite = tf.math.is_finite(global_norm(tf.nest.flatten(gradients)))
    for name in weights:
        _update(model, model.optimizer[name], gradients[name], weights[name], finite)
    with own_copies():
        tf.cond(finite, lambda: model.after_update(kept), lambda: None)
        _restore_unless(finite, statistics, statistics_before)
    model.step.assign_add(1)
    return logs | {"skipped": 1 - tf.cast(finite, "float32")}


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.function(function, jit_compile=True, autograph=False)  # type: ignore[no-any-return]


def _sum_over_slices(function: Callable[..., Any], slices: int, *inputs: Any) -> Any:
    """Add up `function` over equal slices of its inputs, holding one slice's activations at a time."""
    if slices == 1:
        return function(*inputs)
    stacked = tf.nest.map_structure(lambda x: tf.reshape(x, (slices, -1, *x.shape[1:])), inputs)

    def on_slice(index: Tensor) -> Any:
        return function(*tf.nest.map_structure(lambda x: x[index], stacked))

    def add_slice(index: Tensor, total: Any) -> tuple[Tensor, Any]:
        return index + 1, tf.nest.map_structure(tf.add, total, on_slice(index))

    first = on_slice(0)
    with tf.control_dependencies(tf.nest.flatten(first)):
        start = tf.identity(1)
    return tf.while_loop(lambda index, _: index < slices, add_slice, (start, first), parallel_iterations=1)[1]


def _update(
    model: "Model", optimizer: keras.Optimizer, gradients: list[Tensor], weights: list[Any], finite: Tensor
) -> None:
    skips_by_itself = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)  # and must see each overflow

    def apply(gradients: list[Tensor], finite: Tensor = None) -> None:
        undoable = [] if finite is None or skips_by_itself else [*weights, *optimizer.variables]
        with own_copies():
            before = [tf.identity(variable) for variable in undoable]
            optimizer.apply(gradients, weights)
            _restore_unless(finite, undoable, before)

    if model.fuse_networks:  # a branch would make the host wait for the device, whereas XLA fuses a selection
        tf.function(apply, jit_compile=True, autograph=False)(gradients, finite)
    elif skips_by_itself:
        apply(gradients)
    else:
        tf.cond(finite, lambda: apply(gradients), lambda: None)


def _restore_unless(finite: Tensor, variables: list[keras.Variable], before: list[Tensor]) -> None:
    for variable, old in zip(variables, before, strict=True):
        variable.assign(tf.where(finite, variable, old))
