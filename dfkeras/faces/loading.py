"""The faces to train on, from whatever the user names."""

from dfkeras.errors import DFKerasError
from dfkeras.faces.cache import cached_faces
from dfkeras.faces.faceset import Faceset
from dfkeras.faces.source import Array, open_source
from dfkeras.files import PathLike
from dfkeras.settings.base import DRAWN_PREFIX


def load_faces(location: PathLike, face_type: str = "wf", drawn_size: int = 256) -> Faceset:
    """The sound faces of a faceset as they are; of footage, its main face, extracted once into the cache."""
    source = open_source(location, drawn_size)
    if isinstance(source, Array):
        raise DFKerasError(f"{source.origin} holds pictures with no landmarks. Give a faceset, a video or photos.")
    if not isinstance(source, Faceset):
        return cached_faces(source, "head" if face_type == "head" else "wf")
    if source.origin.startswith(DRAWN_PREFIX):  # sound by construction, and reading them would draw them all
        return source
    return _sound_faces(source)


def _sound_faces(faces: Faceset) -> Faceset:
    """Bad landmarks are reported now, all together, rather than one by one hours into training."""
    entries = [faces.entries[index] for index, _ in faces.readable(decode=False)]
    if not entries:
        raise DFKerasError(f"No face in {faces.origin} can be read.")
    return Faceset(entries, faces.origin)
