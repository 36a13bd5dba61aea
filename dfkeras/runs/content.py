"""Fingerprints of what a run learns from, by which it tells new data from data that has merely moved."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dfkeras.config.paths import as_list, real_locations
from dfkeras.config.schema import Stage
from dfkeras.media.images import is_image_name
from dfkeras.settings.base import DRAWN_PREFIX

Content = dict[str, dict[str, str]]
"""By dotted path key: the `digest` of the files' names and bytes, and a `stamp` that spares reading them again."""

_OTHER_DATA = (".pak", ".zip", ".tfrec")


def content_of(stage: Stage, run: Path, known: Mapping[str, Any]) -> Content:
    """`known` is an earlier result, whose digests are taken over for files that have not been touched."""
    content = {}
    for key in stage.data.source_keys():
        locations = as_list(getattr(stage.data, key))
        if not locations:
            continue
        files = [each for location in locations for each in _named_files(location, run)]
        if real_locations(locations):
            files += [("", path) for path in stage.data.listed_files(key)]
        stamp = _digest(f"{name} {_status(path)}".encode(errors="replace") for name, path in files)
        if known.get(f"data.{key}", {}).get("stamp") == stamp:
            content[f"data.{key}"] = known[f"data.{key}"]
        else:
            digest = _digest(name.encode(errors="replace") + _file_digest(path) for name, path in files)
            content[f"data.{key}"] = {"digest": digest, "stamp": stamp}
    return content


def _named_files(location: str, run: Path) -> list[tuple[str, Path]]:
    """The files of a location, each with the part of its name that does not change when the location moves."""
    path = Path(location)
    if location.startswith(DRAWN_PREFIX):
        return [(location, path)]
    if not path.is_dir():
        return [("", path)]
    # As the readers do, look below a folder only if it has no data of its own: results are often kept there.
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        if files := [each for each in path.glob(pattern) if _is_data(each) and run not in each.parents]:
            break
    else:  # a family of the user's own may read anything
        files = [each for each in path.rglob("[!.]*") if each.is_file() and run not in each.parents]
    pictures = [each for each in files if is_image_name(each.name)]
    return sorted((each.relative_to(path).as_posix(), each) for each in pictures or files)


def _is_data(path: Path) -> bool:
    return (is_image_name(path.name) or any(part in path.name.lower() for part in _OTHER_DATA)) and path.is_file()


def _status(path: Path) -> tuple[int, ...]:
    if not path.is_file():
        return ()
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _file_digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # the readers skip and report such a file
        return b""


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()
