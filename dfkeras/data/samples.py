"""From a function that makes sample number i to a `tf.data` pipeline."""

import atexit
import functools
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from dfkeras.data.cache import UnreadablePicture
from dfkeras.errors import DFKerasError
from dfkeras.media import to_float

Sample = dict[str, np.ndarray]
"""Named arrays. A uint8 array is a picture, and reaches the model as float32 in [0, 1]."""

_LOADING_THREADS = min(os.cpu_count() or 1, 16)  # more would only queue for Python's lock
_MOST_SUBSTITUTES = 1000


class _Loading:
    """Lets prefetching come to rest before Python exits, or TensorFlow would wait for ever for a Python call."""

    def __init__(self) -> None:
        self.closed, self._threads, self._last_call = False, set[int](), -math.inf
        atexit.register(self._close)

    def __enter__(self) -> None:
        self._threads.add(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        self._last_call = time.monotonic()
        self._threads.discard(threading.get_ident())

    def _close(self) -> None:
        self.closed = True
        while self._threads or time.monotonic() - self._last_call < 0.25:
            time.sleep(0.02)


_loading = _Loading()


class Samples:
    """What a family trains on. A subclass says how to make each sample."""

    def training(self, index: int) -> Sample:
        """Called from several threads, and must always give the same sample for an index."""
        raise NotImplementedError

    def _readable(self, index: int, **items: np.ndarray) -> Sample:
        """The training sample or, if one of its pictures is damaged or gone, another whole sample."""
        for attempt in range(_MOST_SUBSTITUTES):
            substitute = int(np.random.default_rng([index, attempt]).integers(2**31)) if attempt else index
            try:
                return self.training(substitute, **items)
            except UnreadablePicture as error:
                failure = str(error)
        raise DFKerasError(f"Too few pictures can be read to train on. The last failure was {failure}")

    def streams(self, start: int, worker: int, workers: int) -> dict[str, tf.data.Dataset]:
        """Sources that can only be read in order. `training` gets one item of each, as a keyword."""
        return {}

    def held_out(self) -> list[Sample]:
        """Samples that are never trained on, the same at every call."""
        return []

    def preview(self) -> list[Sample]:
        samples = self.held_out() or [self._readable(index) for index in range(4)]
        return [samples[at] for at in spread(np.arange(len(samples)), min(4, len(samples)))]

    def dataset(self, batch_size: int, start_step: int = 0, worker: int = 0, workers: int = 1) -> tf.data.Dataset:
        """Endless batches from `start_step` on; or one worker's share of each."""
        example, share = self._readable(0), batch_size // workers

        streams = self.streams(start_step * share, worker, workers)

        def make(index: np.int64, *items: np.ndarray) -> list[np.ndarray]:
            with _loading:
                sample = (
                    example if _loading.closed else self._readable(int(index), **dict(zip(streams, items, strict=True)))
                )
            return [sample[name] for name in example]

        def load(count: tf.Tensor, *items: tf.Tensor) -> dict[str, tf.Tensor]:
            index = count // share * batch_size + worker * share + count % share
            arrays = tf.numpy_function(
                make, [index, *items], [array.dtype for array in example.values()], stateful=False
            )
            return {
                name: tf.ensure_shape(array, example[name].shape) for name, array in zip(example, arrays, strict=True)
            }

        def as_floats(batch: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            return {name: tf.cast(x, "float32") / 255 if x.dtype == tf.uint8 else x for name, x in batch.items()}

        plain = tf.autograph.experimental.do_not_convert
        counted = tf.data.Dataset.zip((tf.data.Dataset.counter(start_step * share), *streams.values()))
        samples = counted.map(plain(load), _LOADING_THREADS, deterministic=True)
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        # The autotuner's thread can miss its cancellation, and closing the iterator then waits for up to a minute.
        options.autotune.enabled = False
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


def split(count: int, share: float, most_stretches: int | None = 4) -> tuple[np.ndarray, np.ndarray]:
    """Indices to train on and to hold out.

    Those held out form a few stretches, since a frame's neighbours are nearly copies of it; or with
    no limit on those, are spread evenly.
    """
    held = np.zeros(count, bool)
    total = max(1, round(count * share)) if share and count >= 10 else 0
    stretches = np.array_split(np.arange(total), max(1, min(most_stretches, total // 10) if most_stretches else total))
    for number, stretch in enumerate(stretches):
        held[stretch + (2 * number + 1) * (count - total) // (2 * len(stretches))] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def spread(indices: np.ndarray, count: int) -> list[int]:
    """`count` of the indices, evenly spaced; with repeats if there are fewer."""
    return [int(indices[(2 * at + 1) * len(indices) // (2 * count)]) for at in range(count if len(indices) else 0)]
