"""Where an aligned picture keeps its metadata: a JPEG's APP15 segment, or an old PNG's fcWp chunk."""

import io
from collections.abc import Iterator
from typing import IO

from dfkeras.errors import DFKerasError

MAX_METADATA_BYTES = 65_533
_APP0, _APP15, _START_OF_SCAN = 0xE0, 0xEF, 0xDA
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def _jpeg_segments(stream: IO[bytes]) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment before the compressed picture."""
    start = 2
    while stream.seek(start) and len(header := stream.read(4)) == 4 and header[0] == 0xFF:
        if header[1] == _START_OF_SCAN:
            return
        is_filler = header[1] == 0xFF
        end = start + (1 if is_filler else 2 + int.from_bytes(header[2:]))
        yield header[1], start, end
        start = end


def read_metadata(stream: IO[bytes]) -> bytes | None:
    """The pickled metadata, without reading the picture itself."""
    signature = stream.read(8)
    if signature == _PNG_SIGNATURE:
        while len(header := stream.read(8)) == 8:
            if header[4:] == b"fcWp":
                return stream.read(min(int.from_bytes(header[:4]), 2**24))
            stream.seek(int.from_bytes(header[:4]) + 4, io.SEEK_CUR)
    elif signature.startswith(b"\xff\xd8"):
        for marker, start, end in reversed(list(_jpeg_segments(stream))):
            if marker == _APP15:
                stream.seek(start + 4)
                return stream.read(max(0, end - start - 4))
    return None


def with_metadata(jpeg: bytes, payload: bytes) -> bytes:
    """The same compressed picture with this metadata in place of any that it had."""
    if len(payload) > MAX_METADATA_BYTES:
        raise DFKerasError(f"A face's metadata can be {MAX_METADATA_BYTES:,} bytes at most, not {len(payload):,}.")
    segments = list(_jpeg_segments(io.BytesIO(jpeg)))
    applications = [jpeg[start:end] for marker, start, end in segments if _APP0 <= marker < _APP15]
    others = [jpeg[start:end] for marker, start, end in segments if not _APP0 <= marker <= _APP15]
    ours = bytes([0xFF, _APP15]) + (len(payload) + 2).to_bytes(2) + payload
    return b"".join([jpeg[:2], *applications, ours, *others, jpeg[segments[-1][2] :]])
