"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import contextlib
import errno
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import platformdirs

PathLike = str | os.PathLike[str]
PARTIAL_PREFIX = ".partial-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def cache_folder() -> Path:
    return Path(os.environ.get("DFKERAS_CACHE") or platformdirs.user_cache_path("dfkeras"))


def flush_to_disk(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def naming_full_disk(path: Path) -> Iterator[None]:
    """A write to an open file fails without saying which file it was. Say that it was `path`."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and not error.filename:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextlib.contextmanager
def publishing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden name for a new file or folder, which becomes `path` if the block succeeds.

    If `path` is a folder already, the new files join it and replace those of the same names.
    """
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, since writers choose their format by it.
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        with naming_full_disk(path):
            yield partial
            if durable:
                flush_to_disk(partial)
            _move(partial, path)
            if durable:
                flush_to_disk(path.parent)
    except OSError as error:
        if str(partial) in str(error.filename):  # the user knows only the final name
            raise OSError(error.errno, error.strerror, str(error.filename).replace(str(partial), str(path))) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            remove(partial)


def files_below(folder: Path) -> list[Path]:
    """The files at any depth, relative to the folder."""
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]


def _move(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for name in files_below(source):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).replace(target / name)
    else:
        source.replace(target)


def set_aside(path: Path, new_path: Path) -> Path:
    """Rename a file, adding a number to the new name if that is taken."""
    numbered = (new_path.with_name(f"{new_path.stem}.{number}{new_path.suffix}") for number in itertools.count(2))
    free = next(each for each in itertools.chain([new_path], numbered) if not os.path.lexists(each))
    return path.rename(free)


def write_text(path: Path, text: str) -> None:
    with publishing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
