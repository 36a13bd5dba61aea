"""Decoding each picture once, and doing without those that cannot be read."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dfkeras.errors import DFKerasError

log = logging.getLogger(__name__)

Layers = tuple[np.ndarray, ...]
Indices = Sequence[int] | np.ndarray

_RANDOM_TRIES = 20
_COUNTS_TO_REPORT = {1, 2, 3, 10, 100, 1000, 10_000, 100_000}


class UnreadablePicture(DFKerasError):
    """One picture is damaged or gone. Another may do instead."""


class DecodeCache:
    """Keeps decoded pictures until its memory is full.

    It never evicts: over shuffled passes, least-recently-used would drop each just before its turn.
    """

    def __init__(self, decode: Callable[[int], Layers], megabytes: float) -> None:
        self._decode, self._room = decode, megabytes * 2**20
        self._kept: dict[int, Layers] = {}
        self._unreadable: set[int] = set()
        self._counting = threading.Lock()

    def __getitem__(self, index: int) -> Layers:
        layers = self._kept.get(index)
        if layers is None:
            try:
                layers = self._decode(index)
            except (DFKerasError, OSError) as error:
                self._report(index, error)
                raise UnreadablePicture(str(error)) from error
            if (size := sum(layer.nbytes for layer in layers)) <= self._room:
                self._room -= size
                self._kept[index] = layers
        return layers

    def first_readable(self, indices: Indices, position: int) -> Layers:
        """Picture `indices[position]` or, if that cannot be read, another of `indices`."""
        return self.find_readable(indices, position)[1]

    def find_readable(self, indices: Indices, position: int) -> tuple[int, Layers]:
        """As `first_readable`, with the index of the picture that was read."""
        for index in self._candidates(indices, position):
            try:
                return index, self[index]
            except UnreadablePicture as error:
                failure = str(error)
        raise DFKerasError(f"None of {len(indices)} pictures can be read. The last was {failure}")

    def _candidates(self, indices: Indices, position: int) -> Iterator[int]:
        yield int(indices[position])
        yield int(indices[(position + 1) % len(indices)])
        # Pictures go missing in stretches. Going on in file order would give the whole stretch's turns to one picture.
        rng = np.random.default_rng(position)
        yield from rng.choice(indices, _RANDOM_TRIES).tolist()
        # Few are left, so pass over those that have failed before, unless nothing else can be read.
        order = rng.permutation(indices).tolist()
        yield from (index for index in order if index not in self._unreadable)
        yield from order

    def _report(self, index: int, error: Exception) -> None:
        with self._counting:
            if index in self._unreadable:
                return
            self._unreadable.add(index)
            count = len(self._unreadable)
        if count in _COUNTS_TO_REPORT:
            log.warning("Skipped %s (%d unreadable so far)", error, count)
