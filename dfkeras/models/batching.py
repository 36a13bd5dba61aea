"""Running networks over several batches at once, and models over any number of a user's pictures."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from dfkeras.data.sources import open_pictures
from dfkeras.errors import DFKerasError
from dfkeras.faces import load_faces, open_source
from dfkeras.media import to_float, to_uint8
from dfkeras.media.footage import Footage
from dfkeras.training import Model


def together(network: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """Run a network once on several equal batches: one large product beats two small."""
    outputs = network(keras.tree.map_structure(lambda *parts: ops.concatenate(parts), *inputs.values()))
    pieces = [ops.split(output, len(inputs)) for output in keras.tree.flatten(outputs)]
    several = isinstance(outputs, list)
    return {name: tuple(each[at] for each in pieces) if several else pieces[0][at] for at, name in enumerate(inputs)}


def in_pieces(function: Callable[..., Any], *arrays: Any, size: int = 8) -> Any:
    """Apply `function` to a few rows of each array at a time, so that memory stays bounded."""
    results = [function(*(array[at : at + size] for array in arrays)) for at in range(0, len(arrays[0]), size)]
    return keras.tree.map_structure(lambda *parts: np.concatenate(parts), *results)


def map_pictures(model: Model, method: Callable[..., Any], images: Any, *extra: Any) -> Any:
    """Apply `method` to one picture or a stack, of the model's own size."""
    images = np.asarray(images)
    if images.ndim == 3:
        return keras.tree.map_structure(lambda stack: stack[0], map_pictures(model, method, images[None], *extra))
    _require_stack(model, images)
    return in_pieces(lambda batch: model.infer(method, to_float(batch), *extra), images)


def checked_pictures(model: Model, images: Any) -> np.ndarray:
    """A stack of pictures of the model's own size, as floats in [0, 1]."""
    images = np.asarray(images)
    _require_stack(model, images)
    return to_float(images)


def _require_stack(model: Model, images: np.ndarray) -> None:
    side = model.settings.resolution
    if images.shape[1:] != (side, side, 3) or not images.size:
        raise DFKerasError(f"Expected RGB pictures shaped (N, {side}, {side}, 3), not {images.shape}.")


def in_stacks(
    function: Callable[[np.ndarray], Any], named: Iterator[tuple[Path, np.ndarray]]
) -> Iterator[tuple[Path, Any]]:
    """Each name with its picture's result, from a function of several pictures."""
    while some := list(itertools.islice(named, 8)):
        names, pictures = zip(*some, strict=True)
        yield from zip(names, function(np.stack(pictures)), strict=True)


def required(source: Path | None) -> Path:
    if source is None:
        raise DFKerasError("This family needs an input: dfkeras predict RUN INPUT OUTPUT")
    return source


def pictures_in(source: Path | None) -> Iterator[tuple[Path, np.ndarray]]:
    """Each picture of a file, folder, video, pack or array file, with its name."""
    source = required(source)
    opened = open_source(source, folder_kinds=())
    if not isinstance(opened, Footage):
        yield from ((picture.name, picture.read()) for picture in open_pictures(source))
        return
    for frame in opened.frames(skip_unreadable=True):
        yield frame.source.relative_to(source) if source.is_dir() else Path(frame.name), to_uint8(frame.image[..., :3])


def faces_in(source: Any, settings: Any) -> Iterator[tuple[Path, np.ndarray]]:
    """Each face of a faceset or of footage, cropped for a model, with a name for its result."""
    faces = load_faces(required(source), settings.face_type)
    for index, face in faces.readable():
        yield (
            faces.entries[index].path.with_suffix(".png"),
            face.reframe(face.image, settings.face_type, settings.resolution),
        )
