"""Samples from one or two unpaired sets of pictures, for the generative families."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache
from dfkeras.data.records import Records, decode_record, list_shards
from dfkeras.data.samples import Sample, Samples, shuffled, split, spread
from dfkeras.data.sources import open_pictures, square, with_channels, with_shorter_side
from dfkeras.errors import DFKerasError
from dfkeras.media import resize
from dfkeras.settings.checking import check
from dfkeras.settings.data import CropSettings

_SHARD_CHECK_EVERY = 1000


class Domain:
    """One set of pictures. `test`, if given, is held out instead of a share of `source`."""

    def __init__(self, source: Any, test: Any, data: CropSettings, shape: tuple[int, int], *keys: int) -> None:
        self.data, (self.side, self.channels), self.keys = data, shape, keys
        shards = [] if isinstance(source, np.ndarray) else list_shards(Path(source).expanduser())
        self.records = Records(shards, 0 if test else data.hold_out) if shards else None
        if self.records:
            readers: list[Any] = [functools.partial(decode_record, record) for record in self.records.first]
            self.held, self.trained = np.split(np.arange(len(readers)), [self.records.held])
        else:
            readers = [picture.read for picture in open_pictures(source, 2 * self.side)]
            # Unlike frames, these may be sorted by class, so what is held out is spread evenly.
            self.trained, self.held = split(len(readers), 0 if test else data.hold_out, most_stretches=None)
        if test:
            tests = [picture.read for picture in open_pictures(test, 2 * self.side)]
            self.held, readers = len(readers) + np.arange(len(tests)), readers + tests
        self.cache = DecodeCache(lambda index: (self._prepared(readers[index]()),), data.cache_mb / 2)

    def _prepared(self, image: np.ndarray) -> np.ndarray:
        image = with_channels(image, self.channels)
        if self.data.patches and min(image.shape[:2]) >= self.side:
            return image
        return with_shorter_side(image, round(self.side * self.data.zoom))

    def _crop(self, image: np.ndarray, zoomed: bool = False, where: Any = (0.5, 0.5)) -> np.ndarray:
        return square(image if zoomed or self.data.patches else with_shorter_side(image, self.side), self.side, where)

    def draw(self, index: int, rng: np.random.Generator, record: np.ndarray | None = None) -> np.ndarray:
        if self.records and index % _SHARD_CHECK_EVERY == 0:
            self.records.report_missing()
        if record is None:
            (image,) = self.cache.first_readable(self.trained, shuffled(len(self.trained), index, *self.keys))
        else:
            image = self._prepared(decode_record(record.tobytes()))
        crop = self._crop(image, rng.random() < 0.5, rng.random(2))
        return np.ascontiguousarray(crop[:, ::-1] if self.data.flip and rng.random() < 0.5 else crop)

    def held_out(self, count: int) -> list[np.ndarray]:
        positions = spread(np.arange(len(self.held)), count)
        return [self._crop(self.cache.first_readable(self.held, position)[0]) for position in positions]


class DomainSamples(Samples):
    """Each source gives a picture under its own name, and with `levels`, smaller ones as `<name>_2`, `<name>_4`..."""

    def __init__(
        self, sources: dict[str, tuple[Any, Any]], data: CropSettings, resolution: int, channels: int, seed: int = 0,
        levels: int = 1,
    ) -> None:  # fmt: skip
        if not 1 <= levels <= resolution.bit_length():
            raise DFKerasError(f"A picture of {resolution} pixels cannot have {levels} levels.")
        self.data, self.seed, self.levels, self.augment = data, seed, levels, Augmenter(data.augment)
        self.domains = {
            name: Domain(*source, data, (resolution, channels), seed, number)
            for number, (name, source) in enumerate(sources.items())
        }

    def streams(self, start: int, worker: int, workers: int) -> dict[str, tf.data.Dataset]:
        return {
            name: domain.records.stream(start, worker, workers, (self.seed * 2 + domain.keys[1]) * 1_000_003)
            for name, domain in self.domains.items()
            if domain.records
        }

    def training(self, index: int, **records: np.ndarray) -> Sample:
        rng, sample = np.random.default_rng([self.seed, index, 2**31]), {}
        for name, domain in self.domains.items():
            picture = sample[name] = self.augment(domain.draw(index, rng, records.get(name)), rng)
            for factor in 2 ** np.arange(1, self.levels):
                sample[f"{name}_{factor}"] = np.atleast_3d(resize(picture, len(picture) // int(factor)))
        return sample

    def held_out(self) -> list[Sample]:
        count = min(32, *(len(domain.held) for domain in self.domains.values()))
        rows = zip(*(domain.held_out(count) for domain in self.domains.values()), strict=True)
        return [dict(zip(self.domains, row, strict=True)) for row in rows]


def unpaired(a: Any, b: Any, **options: Any) -> tf.data.Dataset:
    """Endless batches of `a` and `b`, shuffled independently. The options are those of `pictures`."""
    return _dataset({"a": a, "b": b}, **options)


def pictures(source: Any, **options: Any) -> tf.data.Dataset:
    """Endless batches of `images`, from a folder, an array, an .npy or .npz, or TFRecords.

    Options: `resolution`, `channels`, `batch_size`, `seed`, `start_step`, `levels` of an image
    pyramid, and the keys of `CropSettings`.
    """
    return _dataset({"images": source}, **options)


def _dataset(
    sources: dict[str, Any], *, resolution: int, channels: int = 3, batch_size: int = 8, seed: int = 0,
    start_step: int = 0, levels: int = 1, **crops: Any,
) -> tf.data.Dataset:  # fmt: skip
    data = check(CropSettings, {"hold_out": 0} | crops)
    named = {name: (source, None) for name, source in sources.items()}
    return DomainSamples(named, data, resolution, channels, seed, levels).dataset(batch_size, start_step)
