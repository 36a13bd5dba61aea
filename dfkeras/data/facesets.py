"""The faces that a run trains on, which outlast the deletion of the cache that they were extracted into."""

import functools
import logging
import threading
from collections.abc import Callable
from pathlib import Path

from dfkeras.errors import DFKerasError
from dfkeras.faces import Faceset, load_faces
from dfkeras.files import PathLike, cache_folder

log = logging.getLogger(__name__)

_MOST_FAILURES = 2  # the first try may run into the deletion itself


def training_faces(location: PathLike, face_type: str, drawn_size: int) -> Faceset:
    """`load_faces`, but faces from footage are extracted again if they go missing."""
    faces = load_faces(location, face_type, drawn_size)
    if not Path(faces.origin).is_relative_to(cache_folder()):
        return faces
    cached = _CachedFaces(location, face_type, faces)
    entries = [entry._replace(read=functools.partial(cached.read, entry.read)) for entry in faces.entries]
    return Faceset(entries, faces.origin)


class _CachedFaces:
    def __init__(self, location: PathLike, face_type: str, faces: Faceset) -> None:
        self.location, self.face_type = location, face_type
        self._faces = faces  # for as long as this lives, the cache does not delete them
        self._extracting = threading.Lock()
        self._failures = 0

    def read(self, read_file: Callable[[], bytes]) -> bytes:
        try:
            return read_file()
        except FileNotFoundError:
            with self._extracting:
                return self._restore(read_file)

    def _restore(self, read_file: Callable[[], bytes]) -> bytes:
        try:
            return read_file()  # another thread may have extracted it meanwhile
        except FileNotFoundError:
            if self._failures >= _MOST_FAILURES:
                raise
        try:
            load_faces(self.location, self.face_type)
            return read_file()
        except (DFKerasError, OSError) as error:
            self._failures += 1
            log.warning("Cannot extract the faces of %s again: %s", self.location, error)
            raise
