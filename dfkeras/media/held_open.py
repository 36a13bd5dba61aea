"""Files and folders that are read for hours on end, during which people tidy their disks.

On Windows they are read by path, since a folder cannot be opened there and an open file cannot be replaced.
"""

import functools
import os
import weakref
from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.media.images import decode_image


def _hold_open(path: Path, owner: object) -> int | None:
    """A descriptor that is closed when its owner is collected."""
    if os.name == "nt":
        return None
    descriptor = os.open(path, os.O_RDONLY)
    weakref.finalize(owner, os.close, descriptor)
    return descriptor


class OpenFile:
    """A file that can still be read after it is renamed, replaced or deleted."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path.absolute(), _hold_open(path, self)

    def read(self, start: int, size: int) -> bytes:
        if self._descriptor is not None:
            return os.pread(self._descriptor, size, start)
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(size)


class OpenFolder:
    """A folder whose files can still be read after it is renamed or moved."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path.absolute(), _hold_open(path, self)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return OpenFolder, (self.path,)  # a copy needs a descriptor of its own

    def read_bytes(self, name: Path) -> bytes:
        if self._descriptor is None:
            return (self.path / name).read_bytes()
        try:
            with open(name, "rb", opener=functools.partial(os.open, dir_fd=self._descriptor)) as file:
                return file.read()
        except FileNotFoundError:  # the folder may have been deleted and made again
            return (self.path / name).read_bytes()

    def read_image(self, name: Path) -> np.ndarray:
        """Upright 8-bit RGB."""
        try:
            return decode_image(self.read_bytes(name))
        except DFKerasError as error:
            raise DFKerasError(f"{self.path / name}: {error}") from error
