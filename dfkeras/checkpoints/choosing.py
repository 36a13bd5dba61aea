"""Which checkpoint a path means."""

import logging
import re
from pathlib import Path

from dfkeras.checkpoints.retention import Ledger
from dfkeras.checkpoints.store import CheckpointFolder, SavedState, open_whole
from dfkeras.errors import DFKerasError

log = logging.getLogger(__name__)


def is_model_file(path: Path) -> bool:
    """Whether it is named like a .keras file or a checkpoint, which may have been set aside."""
    is_named_so = path.suffix.lower() in (".keras", ".npz") or re.match(r"step-\d{9,}\.", path.name)
    return bool(is_named_so) and not path.is_dir()


def open_results(path: Path, newest: bool = False) -> SavedState:
    """The checkpoint that results come from, given a run, a folder of checkpoints or one of them.

    That is the newest, unless a callback put earlier weights back or an earlier one scored much better.
    """
    if not path.exists():
        raise DFKerasError(f"{path} does not exist.")
    if not path.is_dir():
        if state := open_whole(path):
            return state
        raise DFKerasError(f"{path} is damaged, or is not a run folder, a checkpoint or a .keras file.")
    store = CheckpointFolder(path / "checkpoints" if (path / "checkpoints").is_dir() else path)
    last = store.newest()
    if last is None:
        raise DFKerasError(f"{path} is not a run folder: it has no checkpoint from `dfkeras fit` or `import`.")
    if newest:
        return last
    if last.step == 0 and not last.notes.get("given", {}).get("started_from"):
        log.warning("%s has not trained: its only checkpoint is that of step 0.", path)
    return better_than(last, store) or last


def better_than(last: SavedState, store: CheckpointFolder) -> SavedState | None:
    """What results should come from in place of the newest checkpoint, if anything."""
    if store.restored_path(last.step).exists() and (restored := open_whole(store.restored_path(last.step))):
        log.info("Using the weights of step %d, which a callback restored when training ended.", restored.step)
        return restored
    ledger = Ledger.from_notes(last.notes)
    for step in ledger.much_better_than(last.step, store.steps()):
        if better := open_whole(store.path(step)):
            log.warning(
                "Using step %d, whose val_loss is %.3g: at step %d it has risen to %.3g. To use that anyway, name %s",
                step,
                ledger.scores[step],
                last.step,
                ledger.scores[last.step],
                last.path,
            )
            return better
    return None
