"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from dfkeras.errors import DFKerasError

PathLike = str | os.PathLike[str]
PARTIAL_PREFIX = ".partial-"


def cache_folder() -> Path:
    return Path(os.environ.get("DFKERAS_CACHE") or platformdirs.user_cache_path("dfkeras"))


def refuse_existing(path: Path, overwrite: bool) -> None:
    occupied = any(path.iterdir()) if path.is_dir() else path.exists()
    if occupied and not overwrite:
        raise DFKerasError(f"{path} already exists. Choose another name, or pass --overwrite.")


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
def publishing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden name for a new file or folder, which becomes `path` if the block succeeds."""
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, since writers choose their format by it.
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield partial
        if durable:
            flush_to_disk(partial)
        if partial.is_dir() and path.is_dir():
            for file in [each for each in partial.rglob("*") if each.is_file()]:  # what else it holds stays
                target = path / file.relative_to(partial)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
        else:
            partial.replace(path)
        if durable:
            flush_to_disk(path.parent)
    finally:
        with contextlib.suppress(OSError):
            remove(partial)


def write_text(path: Path, text: str) -> None:
    with publishing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def refuse_same(source: Path, output: Path) -> None:
    """Not even `--overwrite` lets a result replace what it is made from."""
    if (
        output.exists()
        and source.exists()
        and (output.samefile(source) or (source.is_dir() and output.parent.samefile(source) and output.is_file()))
    ):
        raise DFKerasError(f"{output} is the input, or part of it. Choose another name for the output.")
