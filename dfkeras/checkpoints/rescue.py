"""A last save that fails goes to the cache folder, which may be on another disk. The next `fit` takes it back."""

import contextlib
import hashlib
import json
import logging
import os
from pathlib import Path

from dfkeras.checkpoints.store import CheckpointFolder, SavedState
from dfkeras.checkpoints.writing import Snapshot
from dfkeras.errors import DFKerasError
from dfkeras.files import cache_folder

log = logging.getLogger(__name__)


def _shelter(store: CheckpointFolder, newest: SavedState | None) -> CheckpointFolder:
    """Named after the checkpoint that it follows, so it is found after a move, but not once the run has gone on."""
    follows = newest.notes if newest else None
    if newest is None or newest.step == 0:  # two runs can begin alike, and a run can begin twice
        follows = {"folder": str(store.folder.resolve()), "began": newest and newest.path.stat().st_mtime_ns}
    return CheckpointFolder(cache_folder() / "rescued" / hashlib.sha256(json.dumps(follows).encode()).hexdigest()[:16])


def rescue(snapshot: Snapshot, store: CheckpointFolder) -> Path | None:
    try:
        shelter = _shelter(store, store.newest())
        snapshot.write_to(shelter)
    except (OSError, DFKerasError):
        return None
    return shelter.path(snapshot.step)


def newest_or_rescued(store: CheckpointFolder) -> SavedState | None:
    newest = store.newest()
    # Other machines have other cache folders. A run with no checkpoint may be a new one under an old name.
    if newest is None or "TF_CONFIG" in os.environ:
        return newest
    with contextlib.suppress(DFKerasError):
        return _shelter(store, newest).newest() or newest
    return newest


def forget_rescued(path: Path) -> None:
    """Delete a checkpoint that has been copied into its run, if it was a rescued one."""
    if path.parent.parent == cache_folder() / "rescued":
        log.info("Took back %s, which had found no room in the run.", path)
        with contextlib.suppress(OSError):
            path.unlink()
            path.parent.rmdir()
