"""Facesets in one file: DeepFaceLab's faceset.pak and the MVE fork's faceset.zip."""

import functools
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces.face import Face
from dfkeras.faces.geometry import FACE_TYPES, face_type_named
from dfkeras.faces.pickles import dumps, face_sample_kinds, safe_load
from dfkeras.files import publishing
from dfkeras.media.held_open import OpenFile
from dfkeras.media.images import is_image_name, natural_order, open_header

MAX_PICTURE_BYTES, MAX_INDEX_BYTES = 64 * 2**20, 2**30
_TYPE_NAMES = {face_type.number: face_type.name for face_type in FACE_TYPES}


class Entry(NamedTuple):
    """A face that has not been read yet."""

    name: str
    person: str | None
    read: Callable[[], bytes]
    fallback: dict[str, Any] | None = None

    @property
    def path(self) -> Path:
        """Its place within an unpacked faceset."""
        return Path(self.person or "", self.name)

    def load(self) -> Face:
        return Face(self.read(), self.name, self.person, self.fallback)


def read_pak(path: Path) -> list[Entry]:
    size = path.stat().st_size
    with path.open("rb") as file:
        version, length = (int.from_bytes(file.read(8), "little") for _ in range(2))
        if version != 1 or length > size:
            raise DFKerasError("not a faceset.pak, or cut short")
        _check_size("its index", length, MAX_INDEX_BYTES)
        index = _read_index(file.read(length))
        table = file.read(8 * (len(index) + 1))
        start = file.tell()
    # DeepFaceLab writes the last offset from the start of the file, and the rest from the first picture.
    offsets = [start + int.from_bytes(table[at : at + 8], "little") for at in range(0, len(table), 8)]
    if len(offsets) <= len(index) or offsets != sorted(offsets) or offsets[-1] > size + start:
        raise DFKerasError("cut short, or its table of contents is damaged")

    pack = OpenFile(path)

    def read(begin: int, end: int) -> bytes:
        _check_size("the picture", end - begin, MAX_PICTURE_BYTES)
        return pack.read(begin, max(0, end - begin))

    spans = zip(index, offsets, offsets[1:], strict=False)
    return [_entry(item, functools.partial(read, begin, min(end, size))) for item, begin, end in spans]


def read_zip(path: Path) -> list[Entry]:
    def read(name: str, limit: int = MAX_PICTURE_BYTES) -> bytes:
        _check_size(name, archive.getinfo(name).file_size, limit)
        try:
            with archive.open(name) as member:
                return member.read(limit)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError) as error:
            raise DFKerasError(f"cannot unzip {name}: {error}") from error

    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise DFKerasError("not a ZIP file, or cut short") from error
    names = set(archive.namelist())
    if "config.pak" in names:
        index = [item for item in _read_index(read("config.pak", MAX_INDEX_BYTES)) if item["filename"] in names]
        return [_entry(item, functools.partial(read, item["filename"])) for item in index]
    members = [(name, name.split("/")) for name in sorted(names, key=natural_order)]  # a zipped folder
    several_folders = len({tuple(parts[:-1]) for _, parts in members if is_image_name(parts[-1])}) > 1
    return [
        Entry(
            _plain(parts[-1]),
            _plain(parts[-2]) if several_folders and parts[:-1] else None,
            functools.partial(read, name),
        )
        for name, parts in members
        if is_image_name(parts[-1])
    ]


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise DFKerasError(f"{what} is {size:,} bytes, and the limit is {limit:,}")


def _read_index(data: bytes) -> list[dict[str, Any]]:
    index = safe_load(data)
    if not isinstance(index, list) or not all(
        isinstance(x, dict) and isinstance(x.get("filename"), str) for x in index
    ):
        raise DFKerasError("its index is not a list of faces")
    return index


def _plain(name: Any) -> str:
    if not isinstance(name, str) or not name.strip(". ") or re.search(r"[/\\:\0]", name):
        shown = repr(name[:200]) if isinstance(name, str) else "that is not text"
        raise DFKerasError(f"refused: the name {shown} could lead out of the folder")
    return name


def _entry(item: dict[str, Any], read: Callable[[], bytes]) -> Entry:
    person, number, mask = item.get("person_name"), item.get("face_type"), item.get("xseg_mask_compressed")
    fallback = {key: item.get(key) for key in ("seg_ie_polys", "eyebrows_expand_mod", "source_filename")}
    fallback["face_type"] = _TYPE_NAMES.get(number) if isinstance(number, int) else None
    fallback["xseg_mask"] = item.get("xseg_mask") if mask is None else mask
    return Entry(_plain(item["filename"]), None if person is None else _plain(person), read, fallback)


def write_pak(path: Path, faces: Sequence[Face]) -> None:
    index, sizes = [], [0]
    for face in faces:
        header = open_header(face.data)
        polygons = [{"type": int(kind), "pts": np.asarray(points, "float32")} for kind, points in face.polygons]
        mask = face.metadata.get("xseg_mask")
        mask_key = "xseg_mask" if mask is not None and mask.dtype.kind == "f" else "xseg_mask_compressed"
        index.append(
            face_sample_kinds(face_type_named(face.face_type).number)
            | {"filename": face.name, "person_name": face.person, "source_filename": face.source_filename}
            | {"shape": (header.height, header.width, 3), "landmarks": face.landmarks.tolist()}
            | {"seg_ie_polys": {"polys": polygons}, "eyebrows_expand_mod": face.eyebrows_expand_mod}
            | {"xseg_mask": None, "xseg_mask_compressed": None, mask_key: mask}
        )
        sizes.append(len(face.data))
    pickled = dumps(index)
    with publishing(path) as partial, partial.open("wb") as file:
        file.write(np.array([1, len(pickled)], "<u8").tobytes() + pickled + np.cumsum(sizes, dtype="<u8").tobytes())
        file.writelines(face.data for face in faces)
