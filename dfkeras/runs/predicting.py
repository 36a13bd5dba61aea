"""Applying a segmenter's run to pictures and facesets."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import Face, open_faceset
from dfkeras.faces.faceset import NotAFaceset
from dfkeras.files import PathLike, publishing, refuse_existing, refuse_same
from dfkeras.media import resize, to_uint8, write_image
from dfkeras.media.footage import Footage
from dfkeras.progress import with_progress
from dfkeras.runs.entry import load

log = logging.getLogger(__name__)


def load_segmenter(run: PathLike) -> Any:
    model = load(run)
    if not hasattr(model, "segment"):
        raise DFKerasError(f"{run} is not a segmenter. To apply a swap model, use `dfkeras merge`.")
    if getattr(model.settings, "pretrain", False):
        raise DFKerasError(f"{run} is in pretrain mode, and draws no masks until it is trained with that off.")
    return model


def segment_face(model: Any, face: Face, size: int) -> np.ndarray:
    """A mask of the whole aligned picture at `size`, even if the model sees another face type."""
    face_type, side = model.settings.face_type, model.settings.resolution
    mask = model.segment(face.reframe(face.image, face_type, side))[..., 0]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    # Replicated by a pixel, or a mask that reaches the edge would fade there.
    matrix = face.matrix(face_type, side) + np.outer([1, 1], [0, 0, 1])
    return resize(cv2.warpAffine(np.pad(mask, 1, "edge"), matrix, (face.size,) * 2, flags=flags), size)


def predict(run: PathLike, source: PathLike, output: PathLike, overwrite: bool = False) -> None:
    """Write a mask for each picture, of its size and name, as a PNG: 255 is face."""
    source, output = Path(source), Path(output)
    refuse_same(source, output)
    refuse_existing(output, overwrite)
    masks, count = _masks(run, source), 0
    with publishing(output) as partial:
        for name, mask in with_progress(masks, "Segmenting"):
            count += 1
            path = partial if output.suffix.lower() == ".png" else partial / name.with_suffix(".png")
            if path.exists():
                raise DFKerasError(
                    f"{name} and another picture would share one mask file. Name a folder, or rename one."
                )
            write_image(path, mask)
        if not count:
            raise DFKerasError(f"{source} holds no picture that can be read.")
    log.info("Wrote %d masks to %s", count, output)


def _masks(run: PathLike, source: Path) -> Iterator[tuple[Path, np.ndarray]]:
    try:
        faces = open_faceset(source)
    except NotAFaceset:
        footage, model = Footage(source), load_segmenter(run)
        for frame in footage.frames(skip_unreadable=True):
            mask = model.segment(resize(to_uint8(frame.image[..., :3]), model.settings.resolution))[..., 0]
            yield Path(frame.name), resize(mask, frame.image.shape[1], frame.image.shape[0])
    else:
        model = load_segmenter(run)
        for index, face in faces.readable():
            yield faces.entries[index].path, segment_face(model, face, face.size)
