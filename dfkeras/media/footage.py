"""Reading a video, a folder of pictures or one picture, frame by frame."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from dfkeras.errors import DFKerasError
from dfkeras.media.images import IMAGE_SUFFIXES, MAX_PIXELS, decode_exact, list_pictures, report_skipped, to_uint8

# Luma weights of red and blue, by FFmpeg's number for the colour matrix.
_MATRICES = {
    1: (Colorspace.ITU709, 0.2126, 0.0722),
    4: (Colorspace.FCC, 0.30, 0.11),
    6: (Colorspace.ITU601, 0.299, 0.114),
    7: (Colorspace.SMPTE240M, 0.212, 0.087),
    9: (Colorspace.BT2020, 0.2627, 0.0593),
}
# Matrices that are not a weighted sum of red, green and blue, so that swscale would give false colours.
_UNREADABLE_MATRICES = {8: "YCgCo", 11: "SMPTE 2085", 14: "ICtCp", 15: "IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}
# Not BILINEAR: with it, swscale gives false colours from every deep format whose chroma is halved vertically.
EXACT_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def color_matrix(frame: av.VideoFrame) -> tuple[Colorspace, float, float]:
    """For an untagged frame, what players assume: BT.709 for HD and BT.601 below it."""
    tag = {5: 6, 10: 9}.get(frame.colorspace, frame.colorspace)
    return _MATRICES.get(tag, _MATRICES[1 if frame.width >= 1280 or frame.height > 576 else 6])


def is_deep(layout: av.VideoFormat) -> bool:
    """Whether it has more than 8 bits a sample."""
    return layout.components[0].bits > 8


def display_matrix(frame: av.VideoFrame) -> list[int] | None:
    data = frame.side_data.get("DISPLAYMATRIX")
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


def orient(image: np.ndarray, matrix: list[int] | None, back: bool = False) -> np.ndarray:
    """A view of a stored picture as it is shown or, with `back`, the other way round."""
    a, b, _, c, d, *_ = matrix or (1, 0, 0, 0, 1)
    sideways = abs(b) > abs(a)
    flips = np.s_[:: -1 if (b if sideways else d) < 0 else 1, :: -1 if (c if sideways else a) < 0 else 1]
    if not sideways:
        return image[flips]
    return image[flips].swapaxes(0, 1) if back else image.swapaxes(0, 1)[flips]


@dataclasses.dataclass
class Frame:
    index: int
    name: str
    """The file's name; for a video, what DeepFaceLab would call the frame."""
    source: Any
    """The picture's path, or the decoded `av.VideoFrame`."""
    converter: VideoReformatter | None = None

    @functools.cached_property
    def image(self) -> np.ndarray:
        """Upright RGB or RGBA, as uint8 or, from a deeper source, uint16."""
        if self.converter is None:
            return decode_exact(self.source.read_bytes())
        frame = self.source
        layout = "rgb48le" if is_deep(frame.format) else "rgb24"
        rgb = self.converter.reformat(
            frame, format=layout, src_colorspace=color_matrix(frame)[0], interpolation=EXACT_SCALING,
            src_color_range=frame.color_range, threads=1,
        )  # fmt: skip
        return np.ascontiguousarray(orient(rgb.to_ndarray(), display_matrix(frame)))

    def rgb8(self) -> np.ndarray:
        """Upright RGB uint8."""
        return np.ascontiguousarray(to_uint8(self.image[..., :3]))


class Footage:
    """Frames in order. Only the frame in hand is in memory."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise DFKerasError(f"{path} does not exist.")
        self.path = path
        self.is_video = path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES
        self.files = list_pictures(path) if path.is_dir() else [path]
        self.count: int | None = len(self.files)
        if self.is_video:
            with self.open_video() as container:
                self.count = container.streams.best("video").frames or None

    @property
    def fingerprint(self) -> list[tuple[str, int, int]]:
        """Changes whenever the footage does."""
        return [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in self.files]

    def open_video(self) -> Any:
        try:
            # A playlist must not reach the network.
            container = av.open(self.path, options={"protocol_whitelist": "file"})
        except av.FFmpegError as error:
            raise DFKerasError(f"{self.path} is not a video or picture that can be read: {error.strerror}.") from error
        stream: Any = container.streams.best("video")
        decoder = stream and stream.codec_context
        if not decoder or decoder.width * decoder.height > MAX_PIXELS:
            container.close()
            raise DFKerasError(f"{self.path} holds no video that can be read.")
        return container

    def frames(self, start: int = 0, skip_unreadable: bool = False) -> Iterator[Frame]:
        if self.is_video:
            yield from self._video_frames(start)
            return
        problems = []
        for index, path in list(enumerate(self.files))[start:]:
            frame = Frame(index, path.name, path)
            try:
                frame.image  # noqa: B018
            except (DFKerasError, OSError) as error:
                if not skip_unreadable:
                    raise DFKerasError(f"{path}: {error}") from error
                problems.append(f"{path.name} ({error})")
            else:
                yield frame
        report_skipped(self.path, problems)

    def _video_frames(self, start: int) -> Iterator[Frame]:
        converter, index = VideoReformatter(), -1
        with self.open_video() as container:
            stream = container.streams.best("video")
            try:
                for index, frame in enumerate(container.decode(stream)):
                    if frame.colorspace in _UNREADABLE_MATRICES and not frame.format.is_rgb:
                        matrix = _UNREADABLE_MATRICES[frame.colorspace]
                        raise DFKerasError(f"{self.path} stores colour as {matrix}. Convert it to YCbCr or RGB first.")
                    if index >= start:
                        yield Frame(index, f"{index + 1:05d}.png", frame, converter)
            except av.FFmpegError as error:
                raise DFKerasError(f"{self.path} is damaged at frame {index + 2}: {error.strerror}.") from error
