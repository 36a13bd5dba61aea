"""Reading a user's NumPy arrays and CSV tables."""

import csv
import zipfile
import zlib
from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError, abridge

ARRAY_SUFFIXES = (".npy", ".npz")
MAX_UNPACKED_BYTES = 8 * 2**30
_HEADER_WITHIN_LINES = 50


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
    """These columns of a UTF-8 CSV file, from below the line that names them. Semicolons and tabs do too."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
        start, delimiter = _find_header(path, lines, columns)
        header, *rows = [row for row in _rows(lines[start:], delimiter) if any(row)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise DFKerasError(f"{path} should be saved as CSV in UTF-8: {error}") from error
    if not rows:
        raise DFKerasError(f"{path} has no rows below the columns {', '.join(columns)}.")
    names = [name.lower() for name in header]
    for row in rows:
        if len(row) != len(names):
            raise DFKerasError(
                f"{path}: the row {row} should have {len(names)} cells. Quote text or numbers that have commas."
            )
    return [tuple(row[names.index(column)] for column in columns) for row in rows]


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]


def _find_header(path: Path, lines: list[str], columns: tuple[str, ...]) -> tuple[int, str]:
    """The number of the line that names the columns, which may follow a title, and its delimiter."""
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in ",;\t":
            (names,) = _rows([line.lower()], delimiter)
            if set(columns) <= set(names):
                return number, delimiter
    first_line = lines[0].strip() if lines else ""
    raise DFKerasError(f"{path} needs a line with the columns {', '.join(columns)}. It begins {first_line[:200]!r}.")
