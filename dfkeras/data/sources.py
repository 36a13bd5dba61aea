"""Plain pictures from wherever they are kept."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import load_faces
from dfkeras.media import read_image, resize, to_float, to_uint8
from dfkeras.media.images import IMAGE_SUFFIXES, list_pictures
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.stored import ARRAY_SUFFIXES, read_array


class Picture(NamedTuple):
    name: Path
    read: Callable[[], np.ndarray]


def open_pictures(source: Any, drawn_size: int = 256) -> list[Picture]:
    """The pictures of a folder, a file, a pack, an .npy or .npz, an array, or a drawn faceset."""
    if isinstance(source, np.ndarray):
        return _from_array(source, "The array")
    path = Path(source).expanduser()
    if str(source).startswith(DRAWN_PREFIX) or path.suffix.lower() in (".pak", ".zip"):
        faces = load_faces(source, drawn_size=drawn_size)
        return [
            Picture(entry.path, functools.partial(lambda at: faces[at].image, index))
            for index, entry in enumerate(faces.entries)
        ]
    if not path.exists():
        raise DFKerasError(f"{path} does not exist.")
    if path.is_dir():
        return [Picture(each.relative_to(path), functools.partial(read_image, each)) for each in list_pictures(path)]
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return _from_array(read_array(path), path)
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise DFKerasError(f"{path} is not a picture, a folder of pictures, a faceset, an .npy or an .npz.")
    return [Picture(Path(path.name), functools.partial(read_image, path))]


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
