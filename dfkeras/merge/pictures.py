"""Writing labelled still pictures."""

import io
import zlib
from pathlib import Path

import numpy as np

from dfkeras.errors import import_extra
from dfkeras.media import to_float, to_uint8
from dfkeras.media.images import encode_image
from dfkeras.merge.labels import SOURCE_TYPE, XMP

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".exr"}
_PNG_HEADER_BYTES, _JFIF_HEADER_BYTES, _ICC_SEGMENT_BYTES = 33, 20, 65_000


def write_picture(path: Path, image: np.ndarray, profile: bytes | None = None) -> None:
    """Write uint8 or uint16 pixels with the label and, if given, an ICC profile. A matte has no channel axis."""
    suffix = path.suffix.lower()
    if suffix == ".exr":
        path.write_bytes(_encode_exr(image))
    elif suffix in (".tif", ".tiff"):
        encoded = io.BytesIO()  # written by Python, whose errors say when the disk is full
        import_extra("tifffile", "finishing").imwrite(
            encoded, image, photometric="rgb" if image.ndim == 3 else "minisblack", compression="zlib", metadata=None,
            iccprofile=profile, extratags=[(700, "B", len(XMP), XMP, True)],
        )  # fmt: skip
        path.write_bytes(encoded.getvalue())
    elif suffix == ".png":
        chunks = [b"iTXtXML:com.adobe.xmp" + bytes(5) + XMP] + (
            [b"iCCPICC\0\0" + zlib.compress(profile)] if profile else []
        )
        extra = b"".join((len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks)
        _write_with(path, encode_image(image, suffix), _PNG_HEADER_BYTES, extra)
    else:
        parts = (
            [profile[at : at + _ICC_SEGMENT_BYTES] for at in range(0, len(profile), _ICC_SEGMENT_BYTES)]
            if profile
            else []
        )
        segments = [(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP)]
        segments += [(0xE2, b"ICC_PROFILE\0" + bytes([at + 1, len(parts)]) + part) for at, part in enumerate(parts)]
        extra = b"".join(bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body for marker, body in segments)
        _write_with(path, encode_image(to_uint8(image), suffix), _JFIF_HEADER_BYTES, extra)


def _write_with(path: Path, encoded: bytes, position: int, extra: bytes) -> None:
    path.write_bytes(encoded[:position] + extra + encoded[position:])


def _encode_exr(image: np.ndarray) -> bytes:
    """32-bit floats, in linear light and with premultiplied alpha, as EXR readers expect."""
    exr, values = import_extra("OpenEXR", "finishing"), to_float(image)
    if image.ndim == 3:
        rgb = values[..., :3]
        rgb[:] = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4) * (
            values[..., 3:] if image.shape[2] == 4 else 1
        )
    header = {"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage, "DigitalSourceType": SOURCE_TYPE}
    encoded = io.BytesIO()
    with exr.File(header, {"Y" if image.ndim == 2 else "RGBA"[: image.shape[2]]: values}) as file:
        file.write(encoded)
    return encoded.getvalue()
