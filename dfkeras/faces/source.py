"""The one place that decides what kind of input a path is."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces.continuity import are_consecutive_frames
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.faces.faceset import Faceset, NotAFaceset, open_faceset
from dfkeras.files import PathLike
from dfkeras.media.footage import Footage
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.stored import ARRAY_SUFFIXES, read_array


class Stills(Footage):
    """A photo, or a folder of them. Each is judged alone."""


class Sequence(Footage):
    """A video, or a folder of its frames. Faces are tracked through it."""


@dataclasses.dataclass
class Array:
    """Pictures stacked along the first axis."""

    pictures: np.ndarray
    origin: str


Source = Stills | Sequence | Faceset | Array


def open_source(
    location: PathLike | np.ndarray, drawn_size: int = 256, folder_kinds: tuple[type, ...] = (Faceset, Sequence)
) -> Source:
    """Open a video, a picture, a folder, a pack, an array or its file, or a drawn faceset.

    Args:
        drawn_size: the side of the faces of `drawn:<name>`.
        folder_kinds: what a folder may turn out to be, other than `Stills`. Finding out means looking into its
            files, which a caller that would treat them alike can skip.
    """
    if isinstance(location, np.ndarray):
        return Array(location, "The array")
    if str(location).startswith(DRAWN_PREFIX):
        return drawn_faceset(str(location).removeprefix(DRAWN_PREFIX), drawn_size)
    path = Path(location).expanduser()
    if not path.exists():
        raise DFKerasError(f"{path} does not exist.")
    if path.is_file() and path.suffix.lower() in ARRAY_SUFFIXES:
        return Array(read_array(path), str(path))
    if path.is_file() or Faceset in folder_kinds:
        with contextlib.suppress(NotAFaceset):
            return open_faceset(path)
    footage = Footage(path)
    if footage.is_video or (Sequence in folder_kinds and are_consecutive_frames(footage.files)):
        return Sequence(path)
    return Stills(path)


def open_footage(location: PathLike) -> Stills | Sequence:
    """Something to look for faces in. A folder of aligned faces counts as pictures."""
    source = open_source(location, folder_kinds=(Sequence,))
    if not isinstance(source, Stills | Sequence):
        raise DFKerasError(f"{location} is not a video, a picture or a folder of pictures.")
    return source
