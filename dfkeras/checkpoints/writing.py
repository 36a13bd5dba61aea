"""Getting a snapshot onto a disk that may be full."""

import dataclasses
import errno
import json
import logging
import shutil
from typing import Any

import numpy as np

from dfkeras.checkpoints.retention import Ledger
from dfkeras.checkpoints.store import CheckpointFolder

log = logging.getLogger(__name__)

_MEMBER_BYTES = 320  # the headers of zip and NumPy around one array, rounded up


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """Everything about one step, in a form that further training does not change."""

    step: int
    arrays: dict[str, Any]
    notes: dict[str, Any]
    ledger: Ledger
    healthy_step: float

    def is_sound(self) -> bool:
        return all(np.isfinite(array).all() for array in self.arrays.values())

    def most_bytes(self) -> int:
        members = (np.asarray(array).nbytes + 2 * len(name) + _MEMBER_BYTES for name, array in self.arrays.items())
        return sum(members) + len(json.dumps(self.notes | self.ledger.to_notes())) + _MEMBER_BYTES

    def write_to(self, store: CheckpointFolder) -> None:
        store.write(self.step, self.arrays, self.notes | self.ledger.to_notes())


def write_and_rotate(snapshot: Snapshot, store: CheckpointFolder, keep: int) -> None:
    while True:
        try:
            snapshot.write_to(store)
            break
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not _make_room(snapshot, store):
                raise
    for step in snapshot.ledger.outdated(store.steps(), keep, snapshot.healthy_step):
        try:
            store.path(step).unlink()
        except OSError as error:  # on Windows, while another program has it open
            log.warning("Could not delete %s: %s.", store.path(step), error.strerror)


def _make_room(snapshot: Snapshot, store: CheckpointFolder) -> bool:
    """Delete the checkpoint that is worth least, if any can be spared."""
    steps = store.steps()
    if not steps:
        return False
    spare = snapshot.ledger.expendable(steps, snapshot.healthy_step)
    if not spare and _can_replace_newest(snapshot, store, steps):
        spare = steps[-1:]
    if not spare:
        return False
    store.path(spare[0]).unlink()
    log.warning("The disk is full. Deleted the checkpoint of step %d to make room.", spare[0])
    return True


def _can_replace_newest(snapshot: Snapshot, store: CheckpointFolder, steps: list[int]) -> bool:
    """With room for two, the best stays and the other is renewed; but only if the new one is sure to fit."""
    newest, ledger = steps[-1], snapshot.ledger
    if newest not in ledger.rotating or ledger.best(steps) in (None, newest):
        return False
    needed = snapshot.most_bytes()
    free = shutil.disk_usage(store.folder).free
    # If the disk shows enough room already, a quota is in the way, and what that allows is unknown.
    return free < needed <= free + store.path(newest).stat().st_size
