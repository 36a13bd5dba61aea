"""One training step on one replica: gradients, their sum over replicas, the update."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from dfkeras.errors import DFKerasError
from dfkeras.ops import Tensor, cpu_kernels
from dfkeras.optimizers.replicas import own_copies, sum_over_replicas
from dfkeras.optimizers.wrappers import global_norm
from dfkeras.training.batches import Batch, explaining_lookups, size_of
from dfkeras.training.noise import Noise
from dfkeras.training.terms import Terms, by_log_name, checked_groups, layer_losses
from dfkeras.training.training_mode import TrainingPass

if TYPE_CHECKING:
    from dfkeras.training.model import Model


def whole_batch(x: Tensor) -> Tensor:
    """The rows of all replicas, in the order of `Noise.places`. For a family that `mixes_samples`."""
    replica = tf.distribute.get_replica_context()
    return x if replica is None or replica.num_replicas_in_sync == 1 else replica.all_gather(x, axis=0)


def train_on_replica(model: "Model", batch: Batch) -> dict[str, Tensor]:
    """Update the model, and return this replica's mean of each loss term."""
    replica = tf.distribute.get_replica_context()
    size = size_of(batch)
    if size % model.accumulate:
        raise DFKerasError(f"accumulate is {model.accumulate}, which does not divide a device's {size} samples.")
    samples = tf.cast(replica.replica_id_in_sync_group, "int32") * size + tf.range(size)
    weights = model.trained_weights()
    whole_size = size * replica.num_replicas_in_sync
    scale = 1 if model.sums_over_batch else 1 / whole_size
    statistics = model.running_statistics()
    statistics_before = [tf.identity(weight) for weight in statistics]

    def differentiate(batch: Batch, samples: Tensor) -> tuple[Any, ...]:
        with (
            tf.GradientTape(persistent=len(weights) > 1) as tape,
            cpu_kernels(not model.on_gpu, None if model.run_eagerly else _compiled),
        ):
            terms, kept = _forward(model, batch, samples, weights)
            sums = {name: {key: tf.reduce_sum(terms[name][key]) for key in terms[name]} for name in terms}
            totals = {name: sum(sums[name].values()) for name in sums}
            scaled = {name: model.optimizer[name].scale_loss(totals[name] * scale) for name in weights}
        logs = {"loss": totals[model.optimizer.optimizers[0].name]} | by_log_name(sums)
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
    logs = dict(logs, skipped=1 - tf.cast(finite, "float32"))
    logs.setdefault(model.watched, logs["loss"])  # a phase or a subclass may lack that term
    return logs


def _forward(
    model: "Model", batch: Batch, samples: Tensor, weights: dict[str, list[keras.Variable]]
) -> tuple[dict[str, Terms], Batch]:
    """The family's terms in training mode, with its layers' own losses, and what it keeps for `after_update`."""
    size, weight_count = samples.shape[0], len(model.weights)
    with TrainingPass(model.seed, model.step, samples) as forward_pass, explaining_lookups(model, batch):
        returned = model.loss_terms(model.prepared(batch), Noise(model.seed, model.step, samples))
    if len(model.weights) != weight_count:
        raise DFKerasError(
            f"A network of {type(model).__name__} made its weights only when it was called, so nothing would train "
            "them. Build it in make_networks: start a Sequential with keras.Input, or call a layer's build."
        )
    terms = checked_groups(returned, [model.optimizer.optimizers[0].name, *weights], size)
    for objective, loss in layer_losses(model, weights, forward_pass.added_losses).items():
        terms[objective]["layer_losses"] = terms[objective].get("layer_losses", 0) + tf.fill((size,), loss)
    return terms, returned.get("kept", {})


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
