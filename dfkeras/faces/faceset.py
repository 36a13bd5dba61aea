"""Collections of aligned faces, read as they are needed."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dfkeras.errors import DFKerasError
from dfkeras.faces.embedding import read_metadata
from dfkeras.faces.face import Face
from dfkeras.faces.packs import Entry, read_pak, read_zip
from dfkeras.files import PathLike, publishing, refuse_existing
from dfkeras.media.images import list_pictures, report_skipped

_PACK_READERS = {".pak": read_pak, ".zip": read_zip}


class NotAFaceset(DFKerasError):
    """Ordinary photos or a video, from which faces have yet to be extracted."""


class Faceset(Sequence[Face]):
    """A sequence of `Face`. It holds their names only, so any number fits in memory."""

    def __init__(self, entries: Sequence[Entry], origin: str) -> None:
        self.entries, self.origin = list(entries), origin

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Faceset(self.entries[index], self.origin)
        with self.naming(index):
            return self.entries[index].load()

    @contextlib.contextmanager
    def naming(self, index: int) -> Iterator[None]:
        """Put the face's file name to any failure to read it."""
        try:
            yield
        except (DFKerasError, OSError) as error:
            raise DFKerasError(f"{Path(self.origin, self.entries[index].path)}: {error}") from error

    def readable(self, decode: bool = True) -> Iterator[tuple[int, Face]]:
        """Each face that can be read, with its index. The rest are counted and named at the end."""
        problems = []
        for index, entry in enumerate(self.entries):
            try:
                face = entry.load()
                _ = face.image if decode else face.size
            except (DFKerasError, OSError) as error:
                problems.append(f"{entry.path} ({error})")
            else:
                yield index, face
        report_skipped(self.origin, problems)


def open_faceset(path: PathLike) -> Faceset:
    """Open a .pak, a .zip, a folder of aligned faces, or a folder of one such folder for each person."""
    path = Path(path).expanduser()
    if not path.exists():
        raise DFKerasError(f"{path} does not exist.")
    path = next((path / name for name in ("faceset.pak", "faceset.zip") if (path / name).is_file()), path)
    if path.is_dir():
        return Faceset(_read_folder(path), str(path))
    if path.suffix.lower() not in _PACK_READERS:
        raise NotAFaceset(f"{path} is not a faceset. Make one with `dfkeras extract`.")
    try:
        entries = _PACK_READERS[path.suffix.lower()](path)
    except DFKerasError as error:
        raise DFKerasError(f"{path}: {error}") from error
    if not entries:
        raise DFKerasError(f"{path} holds no faces.")
    return Faceset(entries, str(path))


def _read_folder(folder: Path) -> list[Entry]:
    entries, problems = [], []
    for path in list_pictures(folder):
        entry = Entry(path.name, None if path.parent == folder else path.parent.name, path.read_bytes)
        try:
            with path.open("rb") as file:
                if not read_metadata(file):
                    raise DFKerasError("not an aligned face")
                file.seek(-2, 2)
                if file.read() not in (b"\xff\xd9", b"\x60\x82"):  # how whole JPEGs and PNGs end
                    entry.load().image  # noqa: B018
            entries.append(entry)
        except (DFKerasError, OSError) as error:
            problems.append(f"{entry.path} ({error})")
    if len(entries) < len(problems):
        raise NotAFaceset(f"{folder} does not hold aligned faces. Make some with `dfkeras extract`.")
    report_skipped(folder, problems)
    return entries


def write_faceset(faces: Iterable[Face], output: Path, overwrite: bool = False) -> int:
    """Write a folder of faces, with a folder for each person, and return how many."""
    refuse_existing(output, overwrite)
    count = 0
    with publishing(output) as partial:
        partial.mkdir()
        for face in faces:
            path = partial / (face.person or "") / face.name
            while path.exists():  # a pack may repeat a name
                path = path.with_stem(f"{path.stem}+")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(face.data)
            count += 1
    return count
