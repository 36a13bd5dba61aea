"""The user's table of poses, and which of its rows belongs to which face."""

import collections
import functools
import math
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces import Face
from dfkeras.stored import read_table


class _Row(NamedTuple):
    file: PurePosixPath
    pose: tuple[float, float]


class PoseTable:
    """Rows are found by file name. Their folders tell apart faces of the same name, and need not be whole paths.

    Args:
        folders: all the folders that faces will be looked up in.
    """

    def __init__(self, path: Path, folders: Iterable[Path]) -> None:
        self.path, self._folders = path, set(folders)
        self._rows: dict[str, list[_Row]] = collections.defaultdict(list)
        for file, yaw, pitch in read_table(path, "file", "yaw", "pitch"):
            row = _Row(PurePosixPath(_composed(file).replace("\\", "/")), (_degrees(yaw), _degrees(pitch)))
            if not all(abs(angle) <= 180 for angle in row.pose):
                raise DFKerasError(f"{path}: {file} should have a yaw and a pitch in degrees, not {[yaw, pitch]}.")
            self._rows[row.file.name].append(row)

    def pose_of(self, face: Face, folder: Path) -> tuple[float, float]:
        """Yaw and pitch, under the face's own name or else that of the picture that it was extracted from."""
        for name in (face.name, face.source_filename):
            rows = [row for row in self._rows.get(_composed(str(name)), []) if self._may_be_in(row, folder)]
            if not rows:
                continue
            best = max(_agreement(row.file, folder) for row in rows)
            rows = [row for row in rows if _agreement(row.file, folder) == best]
            if len({row.pose for row in rows}) > 1:
                files = abridge([str(row.file) for row in rows], 3)
                raise DFKerasError(f"{self.path}: {name} of {folder} should have one row, but it fits {files}.")
            return rows[0].pose
        raise DFKerasError(f"{self.path} has no row for {face.source_filename or face.name} of {folder}.")

    def _may_be_in(self, row: _Row, folder: Path) -> bool:
        """anna/1.jpg is not Ben's 1.jpg, even if that has no row."""
        if len(row.file.parts) == 1:
            return True
        agreement = _agreement(row.file, folder)
        return all(_agreement(row.file, other) <= agreement for other in self._folders)


def _agreement(file: PurePosixPath, folder: Path) -> tuple[int, int]:
    """How many of the file's folders match this folder's from the end, and how many match in any place."""
    named, real = _folder_names(file.parent), _folder_names(folder)
    from_end = 0
    while from_end < min(len(named), len(real)) and named[-1 - from_end] == real[-1 - from_end]:
        from_end += 1
    return from_end, len(set(named) & set(real))


@functools.lru_cache(maxsize=4096)
def _folder_names(folder: PurePath) -> list[str]:
    return [_composed(part).casefold() for part in folder.parts]


def _composed(text: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def _degrees(text: str) -> float:
    """No angle reaches a thousand, so a comma is a decimal comma."""
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").removesuffix("°"))
    except ValueError:
        return math.nan
