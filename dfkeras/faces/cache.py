"""Faces that were extracted for training, kept so that it is done once.

Each entry of the cache is a folder `<key>`, with these beside it:

- `<key>.lock`, held while the entry is checked, written or deleted;
- `<key>.source`, the path where its footage last was;
- `<key>.<id>.reader`, a lock held for as long as someone may read its faces.
"""

import contextlib
import hashlib
import logging
import os
import re
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path

import filelock

from dfkeras.errors import DFKerasError
from dfkeras.faces.extraction import VERSION, Record, carry_on, digest
from dfkeras.faces.faceset import Faceset, open_faceset
from dfkeras.faces.source import Sequence, Stills
from dfkeras.files import cache_folder, remove
from dfkeras.media.footage import Footage
from dfkeras.media.images import list_images
from dfkeras.settings.footage import ExtractSettings

log = logging.getLogger(__name__)

_SAMPLE_BYTES = 2**20
_ENTRY_NAME = re.compile(r"[0-9a-f]{16}(-wf|-head)?")  # version 1 had no ending


def cached_faces(footage: Stills | Sequence, face_type: str) -> Faceset:
    """The main face of this footage."""
    settings = ExtractSettings.model_validate({"face_type": face_type, "who": "main"})
    root = cache_folder() / "faces"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    entry = root / f"{_footage_key(footage)}-{face_type}"
    with _locked(entry, footage):
        entry.with_suffix(".source").write_bytes(os.fsencode(footage.path.resolve()))
        _fill(entry, footage, settings)
        faces = open_faceset(entry)
        _hold_while_alive(entry, faces)
    for other in root.iterdir():
        if other != entry and _is_entry(other):
            _delete_if_abandoned(other)
    return faces


def _footage_key(footage: Footage) -> str:
    """It stays the same when the footage is moved, and changes when a file's size or time does."""
    files = []
    for path in footage.files:
        name = "" if footage.is_video else f"{path.relative_to(footage.path).parent}/{path.name}"
        status = path.stat()
        files.append((name, status.st_size, status.st_mtime_ns))
    with footage.files[0].open("rb") as file:  # two takes can agree in size and time
        sample = hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()
    return digest([VERSION, files, sample])


@contextlib.contextmanager
def _locked(entry: Path, footage: Footage) -> Iterator[None]:
    lock = filelock.FileLock(entry.with_suffix(".lock"))
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        log.info("Waiting for another process that is extracting the faces of %s", footage.path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _fill(entry: Path, footage: Stills | Sequence, settings: ExtractSettings) -> None:
    record = Record.read(entry)
    if record is not None:
        if not record.done:
            carry_on(footage, entry, settings, record)
        sizes = [path.stat().st_size for path in list_images(entry)]
        if (len(sizes), sum(sizes)) == (record.faces, record.face_bytes):
            return
        log.info("Some cached faces of %s are missing or damaged", footage.path)
    remove(entry)
    carry_on(footage, entry, settings, Record(job=entry.name, version=VERSION))


def _hold_while_alive(entry: Path, faces: Faceset) -> None:
    """A run goes on reading its faces after its footage has been moved or deleted."""
    path = entry.with_suffix(f".{uuid.uuid4().hex}.reader")
    lock = filelock.FileLock(path, thread_local=False)
    lock.acquire()

    def let_go() -> None:
        lock.release()
        path.unlink(missing_ok=True)

    weakref.finalize(faces, let_go)


def _is_entry(path: Path) -> bool:
    """`DFKERAS_CACHE` may name a project's folder, whose `faces` then holds the user's own facesets too."""
    if not _ENTRY_NAME.fullmatch(path.name) or path.is_symlink() or not path.is_dir():
        return False
    return path.with_suffix(".source").is_file() or path.with_suffix(".lock").is_file()


def _delete_if_abandoned(entry: Path) -> None:
    """Delete an entry that nothing will ask for again, unless it is in use."""
    # Tidying is never a reason to fail. A lock that is held raises Timeout, which is an OSError.
    with contextlib.suppress(OSError), filelock.FileLock(entry.with_suffix(".lock"), timeout=0):
        if _is_abandoned(entry):
            for reader in entry.parent.glob(f"{entry.name}.*.reader"):
                with filelock.FileLock(reader, timeout=0):
                    pass
                reader.unlink(missing_ok=True)
            remove(entry)
            entry.with_suffix(".source").unlink(missing_ok=True)


def _is_abandoned(entry: Path) -> bool:
    record = Record.read(entry)
    if record is not None and record.version != VERSION:
        return record.version < VERSION
    try:
        footage = Footage(Path(os.fsdecode(entry.with_suffix(".source").read_bytes())))
    except (DFKerasError, FileNotFoundError):
        return True
    return not entry.name.startswith(_footage_key(footage))
