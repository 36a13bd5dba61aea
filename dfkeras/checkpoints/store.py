"""The checkpoint format: one NumPy .npz for a step, holding named arrays and notes in JSON.

Nothing in it is pickled, and every member has a CRC-32.
"""

import errno
import functools
import json
import logging
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.files import PathLike, publishing, set_aside

log = logging.getLogger(__name__)

FORMAT = 1
_NOTES = "notes.json"


class SavedState(Mapping[str, np.ndarray]):
    """One checkpoint. Arrays are read when asked for, so it takes little memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archive = zipfile.ZipFile(path)
        self.notes: dict[str, Any] = json.loads(self._archive.read(_NOTES))
        self.step: int = self.notes["step"]

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {name.removesuffix(".npy"): name for name in self._archive.namelist() if name != _NOTES}

    def __getitem__(self, name: str) -> np.ndarray:
        with self._archive.open(self._names[name]) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """Let go of the file, which takes up room for as long as it is open, even once deleted."""
        self._archive.close()

    def is_whole(self) -> bool:
        return self._archive.testzip() is None and self.notes["arrays"] == len(self)


def open_whole(path: Path) -> SavedState | None:
    """None if the file is damaged. A failure of the machine, which may pass, is raised instead."""
    try:
        state = SavedState(path)
        if not state.is_whole():
            return None
        version = state.notes["format"]
    except Exception as error:  # damage can show as nearly any error of zipfile's
        # zipfile reports an OSError in the file's directory as a bad file.
        for cause in (error, error.__context__):
            if isinstance(cause, MemoryError):
                raise DFKerasError(f"There is too little memory to read {path}. Nothing was changed.") from error
            # A damaged offset gives EINVAL, and a damaged compression method an OSError with no number.
            if isinstance(cause, OSError) and cause.errno not in (None, errno.EINVAL):
                raise DFKerasError(f"Could not read {path}: {cause.strerror}. Nothing was changed.") from error
        return None
    if version > FORMAT:
        raise DFKerasError(f"{path} was written by a newer dfkeras. Upgrade to open it.")
    return state


def write_checkpoint(path: Path, step: int, arrays: Mapping[str, Any], notes: dict[str, Any]) -> None:
    """Write, check, flush and only then publish."""
    notes = notes | {"format": FORMAT, "step": step, "arrays": len(arrays)}
    with publishing(path) as partial:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(_NOTES, json.dumps(notes))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        if (written := open_whole(partial)) is None:
            raise OSError("it did not read back as written")
        written.close()


class CheckpointFolder:
    def __init__(self, folder: PathLike) -> None:
        self._folder = folder

    @property
    def folder(self) -> Path:
        return Path(self._folder)  # at each use, since a run's folder is followed when it is renamed

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:09d}.npz"

    def restored_path(self, step: int) -> Path:
        """Earlier weights that a callback put back when training ended at `step`."""
        return self.path(step).with_suffix(".restored")

    def steps(self) -> list[int]:
        # Not glob, which would take a folder that cannot be read for an empty one.
        names = [path.name for path in self.folder.iterdir()] if self.folder.is_dir() else []
        found = (re.fullmatch(r"step-(\d{9,})\.npz", name) for name in names)
        return sorted(int(match[1]) for match in found if match)

    def write(self, step: int, arrays: Mapping[str, Any], notes: dict[str, Any]) -> None:
        write_checkpoint(self.path(step), step, arrays, notes)

    def newest(self, at_most: float = float("inf")) -> SavedState | None:
        """The newest whole checkpoint, or None if there never was one."""
        steps = [step for step in self.steps() if step <= at_most]
        for step in reversed(steps):
            if state := open_whole(self.path(step)):
                return state
            log.warning("%s is damaged. Falling back to the checkpoint before it.", self.path(step))
        if steps:
            raise DFKerasError(f"Every checkpoint in {self.folder} is damaged. Restore one from a backup.")
        return None

    def set_aside_after(self, step: int, reason: str) -> list[Path]:
        """Take later checkpoints out of the run by renaming them. Nothing deletes them afterwards."""
        moved = []
        for later in reversed(self.steps()):
            if later > step:
                if (restored := self.restored_path(later)).exists():
                    set_aside(restored, restored.with_suffix(f".restored.{reason}"))
                moved.append(set_aside(self.path(later), self.path(later).with_suffix(f".{reason}")))
        return moved
