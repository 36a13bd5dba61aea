"""The checkpoint format: one NumPy .npz for a step, holding named arrays and notes in JSON.

Nothing in it is pickled, and every member has a CRC-32.
"""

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
from dfkeras.files import publishing

log = logging.getLogger(__name__)

FORMAT = 1
_NOTES = "notes.json"


class SavedState(Mapping[str, np.ndarray]):
    """One checkpoint. Arrays are read when asked for, so it takes little memory."""

    def __init__(self, path: Path) -> None:
        self.path, self._archive = path, zipfile.ZipFile(path)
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


def _is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return (
                archive.testzip() is None and json.loads(archive.read(_NOTES))["arrays"] == len(archive.infolist()) - 1
            )
    except PermissionError:
        raise
    except Exception:  # damage can show as nearly any error of zipfile's
        return False


class CheckpointFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:09d}.npz"

    def steps(self) -> list[int]:
        found = (re.fullmatch(r"step-(\d+)\.npz", path.name) for path in self.folder.glob("step-*.npz"))
        return sorted(int(match[1]) for match in found if match)

    def write(self, step: int, arrays: dict[str, Any], notes: dict[str, Any]) -> None:
        """Write, check, flush and only then publish. It empties `arrays`, freeing each once written."""
        notes = notes | {"format": FORMAT, "step": step, "arrays": len(arrays)}
        with publishing(self.path(step)) as partial:
            with zipfile.ZipFile(partial, "w") as archive:
                archive.writestr(_NOTES, json.dumps(notes))
                for name in list(arrays):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(arrays.pop(name)), allow_pickle=False)
            if not _is_whole(partial):
                raise OSError("it did not read back as written")

    def newest(self, at_most: float = float("inf")) -> SavedState | None:
        """The newest whole checkpoint, or None if there never was one."""
        steps = [step for step in self.steps() if step <= at_most]
        for step in reversed(steps):
            if not _is_whole(self.path(step)):
                log.warning("%s is damaged. Falling back to the checkpoint before it.", self.path(step))
                continue
            state = SavedState(self.path(step))
            if state.notes["format"] > FORMAT:
                raise DFKerasError(f"{state.path} was written by a newer dfkeras. Upgrade to open it.")
            return state
        if steps:
            raise DFKerasError(f"Every checkpoint in {self.folder} is damaged. Restore one from a backup.")
        return None

    def set_aside_after(self, step: int, reason: str) -> None:
        """Take later checkpoints out of the rotation. Only the latest such batch is kept."""
        later = [self.path(each) for each in self.steps() if each > step]
        for old in self.folder.glob(f"*.{reason}") if later else []:
            old.unlink()
        for path in reversed(later):
            path.replace(path.with_suffix(f".{reason}"))

    def rotate(self, keep: int, healthy_step: float) -> None:
        """Keep the newest few, and the newest that is known to be healthy."""
        steps = self.steps()
        healthy = max((step for step in steps if step <= healthy_step), default=steps[0])
        # Those between the two may yet turn out healthy; the oldest of them will be the first to.
        next_healthy = min((step for step in steps if step > healthy), default=healthy)
        for step in set(steps[:-keep]) - {healthy, next_healthy}:
            self.path(step).unlink()
