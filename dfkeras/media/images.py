"""Reading, writing and converting still pictures."""

import io
import logging
import re
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from dfkeras.errors import DFKerasError, abridge
from dfkeras.files import PathLike, publishing

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
MAX_PIXELS = 150_000_000

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # failures are reported by name instead


def natural_order(name: object) -> list[object]:
    """A sort key that puts frame 9 before frame 10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_image_name(name: str) -> bool:
    """Hidden files, such as the ._ companions that macOS leaves, are not pictures."""
    return not name.startswith(".") and Path(name).suffix.lower() in IMAGE_SUFFIXES


def list_images(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if is_image_name(path.name) and not path.is_dir())
    return sorted(paths, key=lambda path: natural_order(path.name))


def list_pictures(folder: Path) -> list[Path]:
    """The pictures in a folder or, if it has none of its own, in the folders just below it."""
    below = sorted((each for each in folder.glob("[!.]*") if each.is_dir()), key=natural_order)
    pictures = list_images(folder) or [path for each in below for path in list_images(each)]
    if not pictures:
        raise DFKerasError(f"{folder} holds no pictures ({', '.join(sorted(IMAGE_SUFFIXES))}).")
    return pictures


def report_skipped(origin: object, problems: list[str]) -> None:
    if problems:
        log.warning("Skipped %d in %s: %s", len(problems), origin, abridge(problems))


def open_header(data: bytes) -> Image.Image:
    """The size and metadata of a picture, without decoding it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            header = Image.open(io.BytesIO(data))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        too_large = isinstance(error, Image.DecompressionBombError)
        raise DFKerasError(f"more than {MAX_PIXELS:,} pixels" if too_large else "not a picture") from error
    if header.width * header.height > MAX_PIXELS:
        raise DFKerasError(f"more than {MAX_PIXELS:,} pixels")
    return header


def decode_exact(data: bytes) -> np.ndarray:
    """Upright RGB or RGBA, at the file's own bit depth."""
    header = open_header(data)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None or image.dtype not in (np.uint8, np.uint16):
        raise DFKerasError("damaged, or not an 8- or 16-bit picture")
    channels = 1 if image.ndim == 2 else image.shape[2]
    image = cv2.cvtColor(image, {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}[channels])
    # OpenCV has turned a TIFF already.
    orientation = header.getexif().get(ExifTags.Base.Orientation) if "exif" in header.info else 1
    turns = {3: 2, 4: 2, 5: -1, 6: -1, 7: 1, 8: 1}.get(orientation or 1, 0)
    image = np.rot90(image, turns)
    return np.ascontiguousarray(image[:, ::-1] if orientation in (2, 4, 5, 7) else image)


def decode_image(data: bytes) -> np.ndarray:
    """Upright 8-bit RGB."""
    return np.ascontiguousarray(to_uint8(decode_exact(data)[..., :3]))


def read_image(path: PathLike) -> np.ndarray:
    """Upright 8-bit RGB."""
    try:
        return decode_image(Path(path).read_bytes())
    except DFKerasError as error:
        raise DFKerasError(f"{path}: {error}") from error


def encode_image(image: np.ndarray, suffix: str, quality: int = 95) -> bytes:
    if image.ndim == 3 and image.shape[2] > 1:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix.lower() in (".jpg", ".jpeg") else []
    return bytes(cv2.imencode(suffix, image, options)[1])


def write_image(path: PathLike, image: np.ndarray) -> None:
    with publishing(Path(path), durable=False) as partial:
        partial.write_bytes(encode_image(to_uint8(image), partial.suffix))


def to_float(image: np.ndarray) -> np.ndarray:
    """float32 in [0, 1], from uint8, uint16 or floats that are in that range already."""
    if image.dtype in (np.uint8, np.uint16):
        return np.divide(image, np.iinfo(image.dtype).max, dtype=np.float32)
    if image.dtype.kind != "f" or not -0.5 <= image.min() <= image.max() <= 1.5:
        raise DFKerasError(
            f"Pictures should be uint8, or floats in [0, 1], not {image.dtype} from {image.min()} to {image.max()}."
        )
    return image.astype(np.float32, copy=False)


def to_depth(image: np.ndarray, dtype: type[np.integer]) -> np.ndarray:
    if image.dtype == dtype:
        return image
    values = np.clip(image, 0, 1).astype(np.float32, copy=False) if image.dtype.kind == "f" else to_float(image)
    values *= np.iinfo(dtype).max
    values += 0.5
    return values.astype(dtype)


def to_uint8(image: np.ndarray) -> np.ndarray:
    return to_depth(image, np.uint8)


def resize(image: np.ndarray, width: int, height: int | None = None) -> np.ndarray:
    """Square unless `height` is given. Shrinking averages, so that it does not alias."""
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height or width), interpolation=method)
