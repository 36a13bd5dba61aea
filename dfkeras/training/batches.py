"""From the data that Keras' methods accept to the batches that a family reads."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
import tensorflow as tf

from dfkeras.errors import DFKerasError, abridge
from dfkeras.ops import Tensor

if TYPE_CHECKING:
    from dfkeras.training.model import Model

Batch = dict[str, Tensor]


def size_of(batch: Any) -> int:
    return int(tf.nest.flatten(batch)[0].shape[0])


def as_floats(x: Any) -> Any:
    """uint8 pictures (N, H, W, C) as float32 in [0, 1], and float64 as float32. Labels are left alone."""
    if isinstance(x, np.ndarray):
        x = tf.convert_to_tensor(x)
    dtype = getattr(x, "dtype", None)
    if dtype == "uint8" and len(x.shape) >= 4:
        x = keras.ops.cast(x, "float32")
        if x.shape[-1] == 1:  # a mask of 0 and 1 is in range already
            return keras.ops.where(keras.ops.max(x) > 1, x / 255, x)
        return x / 255
    if dtype == "float64":
        return keras.ops.cast(x, "float32")
    return x


def as_batch(model: "Model", data: Any) -> Any:
    """One item of a dataset, or Keras' `(x, y, sample_weight)`, with its arrays named by `model.batch_keys`."""
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
    refuse_weights(sample_weight)
    batch = tf.nest.map_structure(as_floats, x if y is None else (x, y))
    if isinstance(batch, Mapping) or not model.batch_keys:
        return batch
    arrays = tf.nest.flatten(batch)
    if len(arrays) != len(model.batch_keys):
        raise DFKerasError(
            f"{type(model).__name__} trains on {' and '.join(model.batch_keys)}, but a batch has {len(arrays)} arrays."
        )
    return dict(zip(model.batch_keys, arrays, strict=True))


@contextlib.contextmanager
def explaining_lookups(model: "Model", batch: Any) -> Iterator[None]:
    """Around a family's code: say so if it fails because the batch is not the dict that it reads."""
    family = type(model).__name__
    try:
        yield
    except KeyError as error:
        if not isinstance(batch, Mapping):
            raise
        raise DFKerasError(f"{family} looked for {error}, and the batch has: {abridge(list(batch))}.") from error
    except TypeError as error:
        if isinstance(batch, Mapping):
            raise
        raise DFKerasError(
            f"{family} could not read a batch of unnamed arrays. Give each batch as a dict with the keys that "
            "loss_terms reads, or name the arrays in the family's batch_keys."
        ) from error


def call_arguments(model: "Model", data: Any) -> tuple[Any, ...]:
    """The arguments of `model.call` in one item of the data given to `predict`."""
    parameters = inspect.signature(model.call).parameters
    names = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    x, y, _ = keras.utils.unpack_x_y_sample_weight(data)
    if isinstance(x, Mapping):
        if set(names) <= set(x):
            return tuple(x[name] for name in names)
        if len(x) == len(names) == 1:
            return tuple(x.values())
        raise DFKerasError(
            f"predict needs {' and '.join(names)}, and the batch has: {abridge(list(x))}. Give it arrays, or a "
            "dataset with those keys."
        )
    if len(names) == 1:
        return (x,)
    arrays = tf.nest.flatten(x if y is None else (x, y))
    if len(arrays) != len(names):
        raise DFKerasError(f"predict needs {' and '.join(names)}, but was given {len(arrays)} arrays.")
    return tuple(arrays)


def refuse_weights(*weights: Any) -> None:
    if any(weight is not None for weight in weights):
        raise DFKerasError(
            "sample_weight and class_weight are not used, nor a third array in a tuple. "
            "Give each batch as a dict, and apply any weights in loss_terms."
        )


def refuse_endless(data: Any, steps: int | None, argument: str) -> None:
    if steps is None and isinstance(data, tf.data.Dataset) and data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise DFKerasError(f"This dataset is endless. Say how many batches to take, as in {argument}=10.")


def require_equal_shares(strategy: tf.distribute.Strategy, data: Any) -> None:
    """A sample's place in the whole batch, and its weight in the loss, assume that replicas get equally many."""
    sizes = [size_of(share) for share in strategy.experimental_local_results(data)]
    if len(set(sizes)) > 1:
        raise DFKerasError(
            f"A batch of {sum(sizes)} cannot be shared equally by {len(sizes)} devices. Use a batch size that is a "
            "multiple of that, and drop a smaller last batch."
        )


def share_out(strategy: tf.distribute.Strategy, arrays: Any) -> Any:
    """Divide arrays among the replicas, as a distributed dataset would."""
    if arrays is None or strategy.num_replicas_in_sync == 1:
        return arrays

    def share(context: tf.distribute.experimental.ValueContext) -> Any:
        replica, replicas, size = context.replica_id_in_sync_group, context.num_replicas_in_sync, size_of(arrays)
        rows = slice(replica * size // replicas, (replica + 1) * size // replicas)
        return tf.nest.map_structure(lambda array: tf.convert_to_tensor(array[rows]), arrays)

    return strategy.experimental_distribute_values_from_function(share)
