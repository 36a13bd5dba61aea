"""Errors that the user can put right, and help with wording them."""

import contextlib
import difflib
import importlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

log = logging.getLogger(__name__)


class DFKerasError(ValueError):
    """A problem with the user's input or machine. The command line shows it without a traceback."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, and the last step was saved."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


@contextlib.contextmanager
def surviving(action: str) -> Iterator[None]:
    """Turn any failure into a warning: days of training are worth more than a log, a preview or a report."""
    try:
        yield
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
        log.warning("Could not %s: %s. Training goes on.", action, reason.rstrip("."))


def suggest(word: object, choices: Iterable[object]) -> str:
    """Name the choice nearest to a wrong word, or list them all if none is near."""
    names = [str(choice) for choice in choices]
    if not names:
        return "There are none here."
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.5)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {abridge(names, 30)}."


def abridge(names: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise DFKerasError(f"This needs {error.name}. In the dfkeras folder, run: pip install '.[{extra}]'") from error
