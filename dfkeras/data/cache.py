"""Decoding each picture once."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from dfkeras.errors import DFKerasError

log = logging.getLogger(__name__)

Layers = tuple[np.ndarray, ...]
_MOST_FAILURES_IN_A_ROW = 50


class DecodeCache:
    """Keeps decoded pictures until its memory is full.

    It never evicts: over shuffled passes, least-recently-used would drop each just before its turn.
    """

    def __init__(self, decode: Callable[[int], Layers], megabytes: float) -> None:
        self._decode, self._room = decode, megabytes * 2**20
        self._kept: dict[int, Layers] = {}
        self._unreadable: set[int] = set()

    def __getitem__(self, index: int) -> Layers:
        layers = self._kept.get(index)
        if layers is None:
            layers = self._decode(index)
            if (size := sum(layer.nbytes for layer in layers)) <= self._room:
                self._room -= size
                self._kept[index] = layers
        return layers

    def first_readable(self, indices: Sequence[int] | np.ndarray, position: int) -> Layers:
        """Picture `indices[position]` or, if that is damaged, the next good one."""
        for offset in range(min(len(indices), _MOST_FAILURES_IN_A_ROW)):
            index = int(indices[(position + offset) % len(indices)])
            try:
                return self[index]
            except DFKerasError as error:
                failure = error
                if index not in self._unreadable:
                    self._unreadable.add(index)
                    log.warning("Skipped %s (%d unreadable so far)", error, len(self._unreadable))
        raise DFKerasError(f"Too many pictures in a row cannot be read. The last was {failure}")
