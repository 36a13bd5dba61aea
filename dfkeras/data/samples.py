"""From a function that makes sample number i to a `tf.data` pipeline."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from dfkeras.errors import DFKerasError
from dfkeras.media import to_float

Sample = dict[str, np.ndarray]
"""Named arrays. A uint8 array is a picture, and reaches the model as float32 in [0, 1]."""


class Samples:
    """What a family trains on. A subclass says how to make each sample."""

    def training(self, index: int) -> Sample:
        """Called from several threads, and must always give the same sample for an index."""
        raise NotImplementedError

    def held_out(self) -> list[Sample]:
        """Samples that are never trained on, the same at every call."""
        return []

    def preview(self) -> list[Sample]:
        return (self.held_out() or [self.training(index) for index in range(4)])[:4]

    def dataset(self, batch_size: int, start_step: int = 0, worker: int = 0, workers: int = 1) -> tf.data.Dataset:
        """Endless batches from `start_step` on; or one worker's share of each."""
        example, share = self.training(0), batch_size // workers

        def make(index: np.int64) -> list[np.ndarray]:
            sample = self.training(int(index))
            return [sample[name] for name in example]

        def load(count: tf.Tensor) -> dict[str, tf.Tensor]:
            index = count // share * batch_size + worker * share + count % share
            arrays = tf.numpy_function(make, [index], [array.dtype for array in example.values()], stateful=False)
            return {
                name: tf.ensure_shape(array, example[name].shape) for name, array in zip(example, arrays, strict=True)
            }

        def as_floats(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return {name: tf.cast(x, "float32") / 255 if x.dtype == tf.uint8 else x for name, x in batch.items()}

        plain = tf.autograph.experimental.do_not_convert
        samples = tf.data.Dataset.counter(start_step * share).map(plain(load), tf.data.AUTOTUNE, deterministic=True)
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        options.autotune.ram_budget = 2**28  # by default its buffers may grow to half the machine's memory
        return (
            samples.batch(batch_size // workers, drop_remainder=True)
            .map(plain(as_floats))
            .prefetch(2)
            .with_options(options)
        )


def stack(samples: Sequence[Sample]) -> Sample:
    """Samples as the batch that a model takes."""
    batch = {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}
    return {name: to_float(array) if array.dtype == np.uint8 else array for name, array in batch.items()}


def in_batches(samples: Sequence[Sample], batch_size: int) -> Iterator[Sample]:
    return (stack(samples[at : at + batch_size]) for at in range(0, len(samples), batch_size))


def shuffled(count: int, position: int, *keys: int) -> int:
    """Item `position` of endless, reshuffled passes over `range(count)`."""
    if not count:
        raise DFKerasError("data.hold_out leaves no picture to train on.")
    return int(_permutation(count, position // count, *keys)[position % count])


@functools.lru_cache(maxsize=16)
def _permutation(count: int, *keys: int) -> np.ndarray:
    return np.random.default_rng(keys).permutation(count)


def split(count: int, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Indices to train on and to hold out.

    Those held out form up to four stretches, since a frame's neighbours are nearly copies of it.
    """
    held = np.zeros(count, bool)
    total = max(1, round(count * share)) if share and count >= 10 else 0
    stretches = np.array_split(np.arange(total), min(4, max(1, total // 10)))
    for number, stretch in enumerate(stretches):
        held[stretch + (2 * number + 1) * (count - total) // (2 * len(stretches))] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def spread(indices: np.ndarray, count: int) -> list[int]:
    """`count` of the indices, evenly spaced; with repeats if there are fewer."""
    return [int(indices[(2 * at + 1) * len(indices) // (2 * count)]) for at in range(count if len(indices) else 0)]
