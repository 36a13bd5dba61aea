"""Plain pictures from wherever they are kept."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import Faceset
from dfkeras.faces.source import Array, open_source
from dfkeras.media import resize, to_float, to_uint8
from dfkeras.media.held_open import OpenFolder


class Picture(NamedTuple):
    name: Path
    read: Callable[[], np.ndarray]


def open_pictures(source: Any, drawn_size: int = 256) -> list[Picture]:
    """The pictures of a folder, a file, a pack, an .npy or .npz, an array, or a drawn faceset."""
    opened = open_source(source, drawn_size, folder_kinds=())
    if isinstance(opened, Array):
        return _from_array(opened.pictures, opened.origin)
    if isinstance(opened, Faceset):
        return [
            Picture(entry.path, functools.partial(lambda at: opened[at].image, index))
            for index, entry in enumerate(opened.entries)
        ]
    if opened.is_video:
        raise DFKerasError(f"{opened.path} is not a picture, a folder of pictures, a faceset, an .npy or an .npz.")
    folder = opened.path if opened.path.is_dir() else opened.path.parent
    names, held_open = [path.relative_to(folder) for path in opened.files], OpenFolder(folder)
    return [Picture(name, functools.partial(held_open.read_image, name)) for name in names]


def _from_array(array: np.ndarray, origin: object) -> list[Picture]:
    if not (array.size and (array.ndim == 3 or (array.ndim == 4 and array.shape[3] in (1, 3, 4)))):
        raise DFKerasError(f"{origin} should be shaped (N, H, W) or (N, H, W, 1, 3 or 4), not {array.shape}.")

    def read(index: int) -> np.ndarray:
        picture = np.asarray(array[index])
        if picture.dtype.kind == "i" and 0 <= picture.min() <= picture.max() <= 255:
            return picture.astype(np.uint8)
        try:
            return to_uint8(to_float(picture))
        except DFKerasError as error:
            raise DFKerasError(f"{origin}, picture {index}: {error}") from error

    return [Picture(Path(f"{index:05d}.png"), functools.partial(read, index)) for index in range(len(array))]


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    """(H, W, 1 or 3), from grey, RGB or RGBA."""
    image = np.atleast_3d(image)
    if image.shape[2] < 3:
        return np.repeat(image[..., :1], channels, axis=2)
    return image[..., :3] if channels == 3 else cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2GRAY)[..., None]


def with_shorter_side(image: np.ndarray, side: int) -> np.ndarray:
    height, width = (round(each * side / min(image.shape[:2])) for each in image.shape[:2])
    if max(height, width) > 50 * side:
        raise DFKerasError(
            f"A picture of {image.shape[1]} by {image.shape[0]} pixels is over 50 times as long as wide."
        )
    return image if (height, width) == image.shape[:2] else np.atleast_3d(resize(image, width, height))


def square(image: np.ndarray, side: int, where: Any = (0.5, 0.5)) -> np.ndarray:
    """A crop, placed by a share in [0, 1) of the room along each axis."""
    top, left = (int(share * (size - side + 1)) for share, size in zip(where, image.shape[:2], strict=True))
    return image[top : top + side, left : left + side]


def fitted(image: np.ndarray, side: int, channels: int = 3) -> np.ndarray:
    """The largest central square, at this size."""
    return square(with_shorter_side(with_channels(image, channels), side), side)
