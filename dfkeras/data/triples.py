"""Samples for retrieval: a `source` picture, the `tokens` of a sentence, and the `target` that they describe."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache, UnreadablePicture
from dfkeras.data.samples import Sample, Samples, shuffled, split
from dfkeras.data.sources import fitted
from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces.drawn import Look, draw
from dfkeras.media import to_uint8
from dfkeras.media.held_open import OpenFolder
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.settings.experimental import DRAWN_CHANGES, RetrievalSettings, TripleDataSettings
from dfkeras.settings.vocabulary import word_numbers

Triple = tuple[int, str, int]
Dataset = tuple[list[Callable[[], np.ndarray]], list[Triple], list[Triple]]
"""How to read each picture, and the triples to train on and to hold out."""

_TAKES = 6


def tokens_of(text: str, settings: RetrievalSettings) -> np.ndarray:
    return np.array(word_numbers(text, settings.vocabulary, settings.max_words), "int32")


class TripleSamples(Samples):
    def __init__(self, data: TripleDataSettings, settings: RetrievalSettings, seed: int) -> None:
        self.settings, self.seed, self.augment, side = settings, seed, Augmenter(data.augment), settings.resolution
        readers, self.trained, self.held = _drawn(side) if data.triples.startswith(DRAWN_PREFIX) else _from_table(data)
        self._cache = DecodeCache(lambda index: (fitted(readers[index](), side),), data.cache_mb)

    def images(self, numbers: Iterable[int]) -> np.ndarray:
        return np.stack([self._cache[int(number)][0] for number in numbers])

    def _sample(self, source: int, text: str, target: int) -> Sample:
        pictures = self.images((source, target))
        return {"source": pictures[0], "tokens": tokens_of(text, self.settings), "target": pictures[1]}

    def training(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index, 2**31])
        sample = self._sample(*self.trained[shuffled(len(self.trained), index, self.seed)])
        return sample | {key: self.augment(sample[key], rng) for key in ("source", "target")}

    def held_out(self) -> list[Sample]:
        samples = []
        for triple in self.held[:64]:
            with contextlib.suppress(UnreadablePicture):  # the cache has reported it
                samples.append(self._sample(*triple))
        return samples


def _from_table(data: TripleDataSettings) -> Dataset:
    rows, folder = data.read(), Path(data.triples).parent
    names = {name: number for number, name in enumerate(dict.fromkeys(name for row in rows for name in row[::2]))}
    paths = [Path(name.replace("\\", "/")) for name in names]
    if missing := [str(folder / path) for path in paths if not (folder / path).is_file()]:
        raise DFKerasError(f"{data.triples} names pictures that do not exist: {abridge(missing, 3)}.")
    triples = [(names[source], text, names[target]) for source, text, target in rows]
    trained, held = ([triples[at] for at in part] for part in split(len(rows), data.hold_out, most_stretches=None))
    opened = OpenFolder(folder)
    return [functools.partial(opened.read_image, path) for path in paths], trained, held


def _drawn(side: int) -> Dataset:
    """Every combination of the changes, in several takes of other brows, gaze and pitch. The last take is held out."""
    states, rng = list(itertools.product(*DRAWN_CHANGES.values())), np.random.default_rng(0)

    def read(number: int) -> np.ndarray:
        person, *values = states[number % len(states)]
        pitch, brows, gaze = np.random.default_rng(number).uniform(-1, 1, 3).tolist()
        look = Look(
            pitch=0.1 * pitch, brows=brows, gaze=gaze, **dict(zip(list(DRAWN_CHANGES)[1:], values, strict=True))
        )
        return to_uint8(draw(person, look, side)[0])

    def take(number: int) -> list[Triple]:
        triples, first = [], number * len(states)
        for (source, old), (target, new) in itertools.product(enumerate(states), repeat=2):
            texts = [
                choices[now] for choices, was, now in zip(DRAWN_CHANGES.values(), old, new, strict=True) if was != now
            ]
            if 1 <= len(texts) <= 2:
                triples.append((first + source, " and ".join(texts), first + target))
        return [triples[at] for at in rng.permutation(len(triples))]

    readers: list[Callable[[], np.ndarray]] = [
        functools.partial(read, number) for number in range(_TAKES * len(states))
    ]
    return readers, [triple for number in range(_TAKES - 1) for triple in take(number)], take(_TAKES - 1)
