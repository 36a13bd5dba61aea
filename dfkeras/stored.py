"""Reading a user's NumPy arrays and CSV tables."""

import csv
import zipfile
import zlib
from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError, abridge

ARRAY_SUFFIXES = (".npy", ".npz")
MAX_UNPACKED_BYTES = 8 * 2**30


def read_array(path: Path, key: str = "images", or_only: bool = True) -> np.ndarray:
    """An .npy, mapped rather than read; or from an .npz, the array `key` or else its only one."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            if not or_only:
                raise DFKerasError(f"it should be an .npz with an array called {key!r}")
            return loaded
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise DFKerasError("it unpacks to more than 8 GiB. An .npy has no such limit")
            if key not in loaded and not (or_only and len(loaded) == 1):
                raise DFKerasError(f"it has no array called {key!r}, only {abridge(loaded.files)}")
            return np.asarray(loaded[key if key in loaded else loaded.files[0]])
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        reason = "it is not a plain NumPy array file" if "pickle" in str(error) else error
        raise DFKerasError(f"Cannot read {path}: {reason}.") from error


def read_table(path: Path, *columns: str) -> list[tuple[str, ...]]:
    """These columns of a UTF-8 CSV file, found by the names in its first line. Semicolons and tabs do too."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter = max(",;\t", key=file.readline().count)
            file.seek(0)
            header, *rows = [
                [cell.strip() for cell in row] for row in csv.reader(file, delimiter=delimiter) if "".join(row).strip()
            ] or [[]]
    except (UnicodeDecodeError, csv.Error) as error:
        raise DFKerasError(f"{path} should be saved as CSV in UTF-8: {error}") from error
    names = [name.lower() for name in header]
    if not rows or not set(columns) <= set(names):
        raise DFKerasError(
            f"{path} needs a first line with the columns {', '.join(columns)}, then rows. It has {header}."
        )
    for row in rows:
        if len(row) != len(names):
            raise DFKerasError(f"{path}: the row {row} should have {len(names)} cells. Quote text that has commas.")
    return [tuple(row[names.index(column)] for column in columns) for row in rows]
