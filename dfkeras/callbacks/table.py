"""A CSV log of numbers that grows by a row at a time, across restarts."""

import csv
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dfkeras.files import PathLike, flush_to_disk, publishing, set_aside

log = logging.getLogger(__name__)

Row = dict[str, Any]


class UnreadableTable(Exception):
    """The file is not as this module writes it: a spreadsheet may have saved it, say."""


def read_rows(path: Path, key: str) -> Iterator[Row]:
    """The rows of a log whose first column is `key`. Only a last line that a crash cut short is passed over."""
    if not path.exists():
        return
    if not path.is_file():  # reading a pipe would wait for ever
        raise UnreadableTable
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            header = next(csv.reader([file.readline()]))
            if header[:1] != [key] or len(set(header)) < len(header):
                if path.stat().st_size:
                    raise UnreadableTable
                return
            for line in file:
                cells = next(csv.reader([line]))
                if len(cells) == len(header) and cells[0].isdecimal() and all(map(_is_number, cells)):
                    yield dict(zip(header, cells, strict=True))
                elif any(cells) and (line.endswith(("\n", "\r")) or len(cells) > len(header)):
                    raise UnreadableTable
        except (UnicodeDecodeError, csv.Error) as error:
            raise UnreadableTable from error


def _is_number(cell: str) -> bool:
    try:
        float(cell or 0)
    except ValueError:
        return False
    return True


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    with publishing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(rows)


class Table:
    """Appends rows, adding columns as they appear. It never raises, and never destroys what a file held.

    A file that cannot be read is renamed `NAME.unreadable.csv`. Rows of steps that are taken again
    move to `NAME.undone.csv`. Rows that cannot be written wait in memory.

    Args:
        columns: the first ones. The very first counts upwards, as `step` does.
    """

    def __init__(self, path: PathLike, columns: Sequence[str]) -> None:
        self._path = path
        self._first_columns = list(columns)
        self._key = columns[0]
        self._unwritten: list[Row] = []
        self._last_valid = -1  # rows beyond this in the file are out of date
        self._columns: list[str] = []
        self._left_as: tuple[int, ...] | None = None  # to tell whether anything else has touched the file
        self._is_failing = False

    @property
    def path(self) -> Path:
        return Path(self._path)

    def continue_after(self, last_valid: int) -> None:
        self._unwritten = [row for row in self._unwritten if row[self._key] <= last_valid]
        self._last_valid = min(self._last_valid, last_valid) if self._unwritten else last_valid
        self._left_as = None

    def append(self, row: Row) -> None:
        self._unwritten.append(row)
        try:
            self._write()
        except Exception as error:
            if not self._is_failing:
                log.warning("Could not write %s: %s. Training goes on.", self._path, getattr(error, "strerror", error))
            self._is_failing = True
        else:
            self._is_failing = False

    def flush(self) -> None:
        if self.path.is_file():
            flush_to_disk(self.path)

    def _write(self) -> None:
        path = self.path
        wanted = list(dict.fromkeys(itertools.chain(self._first_columns, *self._unwritten)))
        if self._left_as is None or self._left_as != _stamp(path) or not set(wanted) <= set(self._columns):
            self._columns = self._bring_up_to_date(path, wanted)
        self._left_as = None  # a failed append may leave half a row
        with path.open("a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns).writerows(self._unwritten)
        self._left_as = _stamp(path)
        self._last_valid = self._unwritten[-1][self._key]
        self._unwritten = []

    def _bring_up_to_date(self, path: Path, wanted: list[str]) -> list[str]:
        columns = list(dict.fromkeys([*self._columns_of(path), *wanted]))
        if undone := [row for row in read_rows(path, self._key) if int(row[self._key]) > self._last_valid]:
            aside = path.with_suffix(f".undone{path.suffix}")
            all_columns = list(dict.fromkeys([*self._columns_of(aside), *columns]))
            write_rows(aside, all_columns, itertools.chain(read_rows(aside, self._key), undone))
        valid = (row for row in read_rows(path, self._key) if int(row[self._key]) <= self._last_valid)
        write_rows(path, columns, valid)
        return columns

    def _columns_of(self, path: Path) -> list[str]:
        """Check the whole file, and set it aside if it is unreadable."""
        columns: Iterable[str] = []
        try:
            for row in read_rows(path, self._key):
                columns = row
        except UnreadableTable:
            new_path = set_aside(path, path.with_suffix(f".unreadable{path.suffix}"))
            log.warning("%s is not as dfkeras wrote it. It is now %s, and a new one begins.", path, new_path.name)
            return []
        return list(columns)


def _stamp(path: Path) -> tuple[int, ...]:
    if not path.exists():
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
