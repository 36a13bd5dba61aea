"""What appears on standard error: our progress bars, and not the chatter of native libraries."""

import contextlib
import importlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Fall silent. Rich would end the program, and with it the work."""
        self.quiet = True


console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def with_progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    yield from track(items, label, total, console=console, transient=True, disable=not console.is_terminal)


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """For start-up banners that no setting of their library turns off."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def import_quietly(module: str) -> Any:
    """Import a module that loads TensorFlow, which greets the user whatever its log level."""
    with muted_stderr():
        importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
    return importlib.import_module(module)
