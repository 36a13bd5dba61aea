"""Standard output and error that can neither fail nor make their writer wait."""

import contextlib
import io
import os
import queue
import sys
import threading
from collections.abc import Iterator
from typing import Any

_MOST_PENDING_WRITES = 10_000
_SECONDS_TO_DRAIN = 3


class _Relay(io.RawIOBase):
    """Hands what is written to a thread. What cannot be delivered, or piles up, is dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pending: queue.Queue[bytes | threading.Event] = queue.Queue()
        # A daemon that bypasses Python's buffers, so that a reader who never reads cannot hold up the exit.
        threading.Thread(target=self._deliver, daemon=True).start()

    def write(self, data: Any) -> int:
        if self._pending.qsize() < _MOST_PENDING_WRITES:
            self._pending.put(bytes(data))
        return len(data)

    def _deliver(self) -> None:
        while True:
            item = self._pending.get()
            if isinstance(item, threading.Event):
                item.set()
                continue
            with contextlib.suppress(OSError):
                while item:
                    item = item[os.write(self._descriptor, item) :]

    def drain(self) -> None:
        delivered = threading.Event()
        self._pending.put(delivered)
        delivered.wait(_SECONDS_TO_DRAIN)

    def writable(self) -> bool:
        return True

    def close(self) -> None:
        """It outlives each wrapper, since a logging handler may hold on to one."""

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)


_relays: dict[int, _Relay] = {}


@contextlib.contextmanager
def unblocked_streams() -> Iterator[None]:
    """Within the block, printing survives a dead pipe, a closed terminal, a full disk and a paused pager."""
    with _unblocked("stdout", sys.__stdout__), _unblocked("stderr", sys.__stderr__):
        yield


@contextlib.contextmanager
def _unblocked(name: str, original: Any) -> Iterator[None]:
    if original is None or getattr(sys, name) is not original:  # a notebook's, or ours already
        yield
        return
    with contextlib.suppress(OSError):
        original.flush()
    descriptor = original.fileno()
    if descriptor not in _relays:
        _relays[descriptor] = _Relay(descriptor)
    relay: Any = _relays[descriptor]
    setattr(sys, name, io.TextIOWrapper(relay, original.encoding, "backslashreplace", write_through=True))
    try:
        yield
    finally:
        setattr(sys, name, original)
        relay.drain()
