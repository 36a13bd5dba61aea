"""Pictures in sharded TFRecord files, which are streamed rather than looked up."""

import glob
import itertools
import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from dfkeras.errors import DFKerasError, abridge
from dfkeras.media.images import decode_image, natural_order
from dfkeras.ops import keyed_uniform

log = logging.getLogger(__name__)

_MOST_HELD_OUT, _SHUFFLE_BYTES, _OPEN_SHARDS = 512, 2**28, 8
_FRAMING_BYTES = 16  # a length and two checksums


def list_shards(path: Path) -> list[Path]:
    """The file, or those of a folder, with `.tfrecord` in the name."""
    paths = path.glob("[!.]*") if path.is_dir() else [path]
    return sorted((each for each in paths if ".tfrec" in each.name.lower()), key=natural_order)


class Records:
    """The first records are held out, and the rest come in endless shuffled passes."""

    def __init__(self, shards: list[Path], hold_out: float) -> None:
        self.files, counts = np.array([str(path) for path in shards]), np.array([_count(path) for path in shards])
        total = int(counts.sum())
        if not total:
            raise DFKerasError(f"{shards[0]} holds no records.")
        self.held = min(round(total * hold_out), _MOST_HELD_OUT) if total >= 10 else 0
        self.skips = np.clip(self.held - (counts.cumsum() - counts), 0, counts)
        self.counts = counts - self.skips
        self.buffer = int(np.clip(_SHUFFLE_BYTES * total // sum(path.stat().st_size for path in shards), 1, 10_000))
        records = tf.data.TFRecordDataset(self.files).as_numpy_iterator()
        self.first: list[bytes] = list(itertools.islice(records, self.held + 4))
        self._has_reported_missing = False

    def report_missing(self) -> None:
        """Warn, once, of shards that have gone, which the stream passes over in silence."""
        missing = [file for file in self.files.tolist() if not Path(file).exists()]
        if missing and not self._has_reported_missing:
            self._has_reported_missing = True
            log.warning("Skipped shards that are gone: %s", abridge(missing, 3))

    def stream(self, start: int, worker: int, workers: int, seed: int) -> tf.data.Dataset:
        """A worker's records as byte arrays, from its `start`th on. Given enough shards, each reads its own."""
        usable = np.flatnonzero(self.counts)
        sharers = workers if len(usable) < workers else 1
        mine = usable[worker::workers] if sharers == 1 else usable
        passes, rest = divmod(start * sharers, int(self.counts[mine].sum()))
        plain = tf.autograph.experimental.do_not_convert
        patterns = np.array([glob.escape(file) for file in self.files[mine]])  # each matches its shard while it exists

        def shuffled(items: tuple[Any, ...], *keys: Any) -> tf.data.Dataset:
            """`Dataset.shuffle` takes no seed that changes from pass to pass."""
            order = tf.argsort(keyed_uniform(tf.range(tf.shape(items[0])[0]), seed % (2**31 - 1), *keys), stable=True)
            return tf.data.Dataset.from_tensor_slices(tuple(tf.gather(each, order) for each in items))

        def one_pass(number: tf.Tensor) -> tf.data.Dataset:
            read = plain(lambda pattern, skip: tf.data.TFRecordDataset(tf.io.matching_files(pattern)).skip(skip))
            any_left = tf.size(tf.io.matching_files(patterns)) > 0
            with tf.control_dependencies([tf.Assert(any_left, [f"{self.files[0]} and all other shards are gone."])]):
                shards = shuffled((patterns, self.skips[mine]), tf.identity(number))
            records = shards.interleave(read, _OPEN_SHARDS, num_parallel_calls=_OPEN_SHARDS, deterministic=True)
            blocks = records.batch(self.buffer).enumerate()
            return blocks.flat_map(plain(lambda at, block: shuffled((block,), number, at)))

        records = tf.data.Dataset.counter(passes).flat_map(plain(one_pass)).skip(rest)
        return records.shard(sharers, worker % sharers).map(plain(lambda record: tf.io.decode_raw(record, "uint8")))


def _count(path: Path) -> int:
    size, position, count = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        while position < size:
            file.seek(position)
            position, count = position + int.from_bytes(file.read(8), "little") + _FRAMING_BYTES, count + 1
    if position != size:
        raise DFKerasError(f"{path} is cut short, compressed, or not a TFRecord file.")
    return count


def decode_record(record: bytes) -> np.ndarray:
    """The longest bytes feature of an Example: a picture file, or raw pixels if there is a `shape`."""
    try:
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError as error:
        raise DFKerasError("A record is not a tf.train.Example.") from error
    data = max((value for feature in features.values() for value in feature.bytes_list.value), key=len, default=b"")
    shape = tuple(features["shape"].int64_list.value)
    if len(shape) == 3 and math.prod(shape) == len(data):
        pixels = np.frombuffer(data, np.uint8).reshape(shape)
        return pixels if shape[2] <= 4 else pixels.transpose(1, 2, 0)
    try:
        return decode_image(data)
    except DFKerasError as error:
        raise DFKerasError(f"A record with the features {sorted(features)} holds no picture: {error}.") from error
