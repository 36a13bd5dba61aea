"""Collections of aligned faces, read as they are needed."""

import contextlib
import functools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dfkeras.errors import DFKerasError
from dfkeras.faces.embedding import read_metadata, with_metadata
from dfkeras.faces.face import Face
from dfkeras.faces.packs import Entry, read_pak, read_zip
from dfkeras.faces.pickles import dumps
from dfkeras.files import PathLike
from dfkeras.media.held_open import OpenFolder
from dfkeras.media.images import is_image_name, list_pictures, report_skipped
from dfkeras.outputs import PACK_NAMES, Output

log = logging.getLogger(__name__)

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
    if not path.is_dir():
        return _open_pack(path)
    for name in PACK_NAMES:
        if (path / name).is_file():
            return _open_folder_with_pack(path, path / name)
    return Faceset(_read_folder(path), str(path))


def _open_folder_with_pack(folder: Path, pack: Path) -> Faceset:
    """Loose faces come before the pack beside them, since they are what people edit."""
    try:
        loose = Faceset(_read_folder(folder), str(folder))
    except DFKerasError:  # there are none
        return _open_pack(pack)
    try:
        packed = _open_pack(pack)
    except DFKerasError:  # a damaged pack is no reason to refuse sound faces
        return loose
    packed_paths = {entry.path for entry in packed.entries}
    in_both = packed_paths.intersection(entry.path for entry in loose.entries)
    if not in_both and loose.entries[0].person is not None:  # the folders beside the pack are something else
        return packed
    if 2 * len(in_both) < len(packed_paths):
        raise DFKerasError(
            f"{folder} holds {len(loose)} loose faces, and {len(packed_paths - in_both)} others in {pack.name}. "
            f"Name {pack} to use the pack, or move it away to use the loose faces."
        )
    log.info("Using the %d loose faces in %s, not its %s", len(loose), folder, pack.name)
    return loose


def _open_pack(path: Path) -> Faceset:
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
    opened = OpenFolder(folder)
    for path in list_pictures(folder):
        person = None if path.parent == folder else path.parent.name
        entry = Entry(path.name, person, functools.partial(opened.read_bytes, path.relative_to(folder)))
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


def write_faceset(faces: Iterable[Face], output: PathLike, overwrite: bool = False) -> int:
    """Write a folder of faces, with a folder for each person, and return how many."""
    inputs = [faces.origin] if isinstance(faces, Faceset) else []
    return write_faces(faces, Output(output, inputs, overwrite))


def write_faces(faces: Iterable[Face], output: Output) -> int:
    """`write_faceset`, to an output that has been checked already."""
    count = 0
    with output.publishing(_is_face) as partial:
        partial.mkdir()
        for face in map(_self_contained, faces):
            path = partial / (face.person or "") / face.name
            while path.exists():  # a pack may repeat a name
                path = path.with_stem(f"{path.stem}+")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(face.data)
            count += 1
    return count


def _is_face(path: Path) -> bool:
    if not is_image_name(path.name):
        return False
    with path.open("rb") as file:
        return bool(read_metadata(file))


def _self_contained(face: Face) -> Face:
    """The face with whatever only its pack's index says of it put into its own file. Otherwise no byte changes."""
    alone = Face(face.data, face.name)
    if "xseg_mask" not in alone.metadata and (mask := face.xseg_mask) is not None:
        return face.with_mask(mask)
    if _labels(alone) == _labels(face):
        return face
    if face.data.startswith(b"\xff\xd8"):
        return Face(with_metadata(face.data, dumps(face.metadata)), face.name, face.person)
    return Face.from_image(face.image, face.metadata, f"{Path(face.name).stem}.jpg", face.person)


def _labels(face: Face) -> tuple[object, ...]:
    return len(face.polygons), face.face_type, face.eyebrows_expand_mod, face.source_filename
