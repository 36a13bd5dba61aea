"""Writing a labelled video that keeps its source's timing, colour and sound."""

import contextlib
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from dfkeras.errors import DFKerasError
from dfkeras.media import to_float
from dfkeras.media.footage import Footage, Frame, color_matrix, display_matrix, orient
from dfkeras.merge.compositing import Edit
from dfkeras.merge.labels import TAGS, append_xmp_box

_PLANAR_YUV = re.compile(r"yuvj?(420|422|444)p(10le|12le|16le)?")
_COLOR_TAGS = ("color_range", "colorspace", "color_primaries", "color_trc")


def edited(frame: Frame, edit: Edit) -> av.VideoFrame:
    """The frame with its edit. A YUV frame takes only the difference, so the rest of it stays exact."""
    source = frame.source
    if isinstance(source, Path) or not _PLANAR_YUV.fullmatch(source.format.name):
        return from_picture(edit.applied_to(frame.image))
    if not edit.matte.size:
        return source
    source.make_writable()
    _, red, blue = color_matrix(source)
    luma = np.array([red, 1 - red - blue, blue])
    bits = source.format.components[0].bits
    is_full = source.color_range == ColorRange.JPEG or source.format.name.startswith("yuvj")
    spans = [2**bits - 1] * 3 if is_full else np.array([219, 224, 224]) * 2 ** (bits - 8)
    to_yuv = np.diag(spans) @ [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]

    # Widen the window to whole chroma samples of the stored, unrotated frame.
    matrix = display_matrix(source)
    rows, columns = (orient(np.broadcast_to(line, (source.height, source.width)), matrix)[edit.window][[0, -1], [0, -1]]
                     for line in np.ogrid[: source.height, : source.width])  # fmt: skip
    change = (edit.pixels - to_float(frame.image[edit.window])) * (edit.matte > 0)[..., None]
    change = cv2.transform(np.ascontiguousarray(orient(change, matrix, back=True)), to_yuv)
    top, left = rows.min(), columns.min()
    change = cv2.copyMakeBorder(
        change, top % 2, (rows.max() + 1) % 2, left % 2, (columns.max() + 1) % 2, cv2.BORDER_CONSTANT
    )
    for plane, values in zip(source.planes, cv2.split(change), strict=True):
        down, across = (
            1 + (own < whole) for own, whole in ((plane.height, source.height), (plane.width, source.width))
        )
        samples = np.frombuffer(plane, np.uint8 if bits == 8 else "<u2").reshape(plane.height, -1)[:, : plane.width]
        values = cv2.resize(values, None, fx=1 / across, fy=1 / down, interpolation=cv2.INTER_AREA)
        part = samples[(top - top % 2) // down :, (left - left % 2) // across :][: len(values), : values.shape[1]]
        part[:] = np.clip(np.rint(part + values[: len(part), : part.shape[1]]), 0, 2**bits - 1)
    return source


def from_picture(image: np.ndarray) -> av.VideoFrame:
    rgb = np.dstack([image] * 3) if image.ndim == 2 else np.ascontiguousarray(image[..., :3])
    return av.VideoFrame.from_ndarray(rgb, "rgb24" if image.dtype == np.uint8 else "rgb48le")


class VideoWriter:
    """With `trimmed`, time starts at the first frame written and the sound is cut to match."""

    def __init__(self, path: Path, footage: Footage, codec: str, fps: float | None, sound: bool, trimmed: bool) -> None:
        self.path, self.codec, self.trimmed = path, codec, trimmed
        self.source = footage.open_video() if footage.is_video else None
        self.original = self.source and self.source.streams.best("video")
        typed_rate = (
            Fraction(round(fps * 1.001) * 1000, 1001)
            if fps and 0.02 < round(fps) - fps < 0.07
            else Fraction(str(fps or 25))
        )
        self.rate = (self.original.guessed_rate or typed_rate) if self.original else typed_rate
        self.time_base = self.original.time_base if self.original else 1 / self.rate
        flags = {} if path.suffix.lower() == ".mkv" else {"movflags": "use_metadata_tags"}
        self.file = path.open("wb")
        self.container = av.open(
            self.file, "w", {".mkv": "matroska", ".mov": "mov"}.get(path.suffix.lower(), "mp4"), container_options=flags
        )
        self.container.metadata.update(TAGS)
        self.sounds = list(self.source.streams.audio) if self.source and sound else []
        self.stream: Any = None
        self._next_pts, self._start, self._last_pts = 0, 0, -float("inf")

    def write(self, frame: Frame, picture: av.VideoFrame) -> None:
        source = frame.source if self.original else None
        duration = (source and source.duration) or max(1, round(1 / self.rate / self.time_base))
        pts = source.pts if source else None
        if pts is None or pts <= self._last_pts:
            pts = self._next_pts
        self._last_pts, self._next_pts = pts, pts + duration
        if self.stream is None:
            self._start = pts if self.trimmed else 0
            self._open(picture, display_matrix(picture))
        picture = self._converted(picture)
        picture.pts, picture.duration, picture.time_base = pts - self._start, duration, self.time_base
        picture.pict_type = av.video.frame.PictureType.NONE
        self.container.mux(self.stream.encode(picture))
        self._copy_sound(pts * self.time_base)

    def _open(self, first: av.VideoFrame, matrix: list[int] | None) -> None:
        name, self.layout, options = _encoder(self.codec, first, self.path.suffix.lower())
        stream: Any = self.container.add_stream(name, self.rate, options)
        self.stream = stream
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, self.layout
        stream.time_base = encoder.time_base = self.time_base
        encoder.thread_type = "AUTO"
        converted = self._converted(first)
        for tag in _COLOR_TAGS:
            setattr(encoder, tag, getattr(converted, tag))
        stream.set_display_matrix(matrix)
        if self.original and (aspect := self.original.sample_aspect_ratio):
            encoder.sample_aspect_ratio = aspect
        try:
            self.copies = {sound.index: self.container.add_stream_from_template(sound) for sound in self.sounds}
            for sound in self.sounds:
                self.copies[sound.index].metadata.update(sound.metadata)
            self.container.start_encoding()
        except (ValueError, av.FFmpegError) as error:
            held = " and ".join([name, *(f"{sound.codec_context.name} sound" for sound in self.sounds)])
            raise DFKerasError(f"A {self.path.suffix} file cannot hold {held} ({error}). Try .mkv.") from error
        self._packets: Iterator[Any] = self.source.demux(self.sounds) if self.source and self.sounds else iter(())
        self._waiting = next(self._packets, None)

    def _converted(self, picture: av.VideoFrame) -> av.VideoFrame:
        if picture.format.name == self.layout or not self.layout.startswith("yuv"):
            return picture.reformat(format=self.layout)
        if picture.format.is_rgb:
            result = picture.reformat(
                format=self.layout, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
            )
            result.colorspace, result.color_range = 1, ColorRange.MPEG
            return result
        wanted = ColorRange.MPEG if self.codec == "prores" else picture.color_range  # ProRes has no full range
        result = picture.reformat(format=self.layout, src_color_range=picture.color_range, dst_color_range=wanted)
        result.colorspace = picture.colorspace
        return result

    def _copy_sound(self, until: Any) -> None:
        start = self._start * self.time_base
        while (packet := self._waiting) is not None and (packet.pts is None or packet.pts * packet.time_base < until):
            self._waiting = next(self._packets, None)
            if packet.size and (
                not self.trimmed or (packet.pts is not None and packet.pts * packet.time_base >= start)
            ):
                if shift := round(start / packet.time_base):
                    packet.pts, packet.dts = packet.pts - shift, packet.pts - shift
                packet.stream = self.copies[packet.stream.index]
                self.container.mux(packet)

    def finish(self) -> None:
        self.container.mux(self.stream.encode(None))
        self._copy_sound(self._next_pts * self.time_base if self.trimmed else float("inf"))
        self.container.close()
        self.file.close()
        if self.path.suffix.lower() != ".mkv":
            append_xmp_box(self.path)

    def close(self) -> None:
        for each in (self.container, self.file, self.source):
            with contextlib.suppress(av.FFmpegError, OSError):
                if each:
                    each.close()


def _encoder(codec: str, first: av.VideoFrame, suffix: str) -> tuple[str, str, dict[str, str]]:
    """The encoder, its pixel layout and its options."""
    planar, is_deep = _PLANAR_YUV.fullmatch(first.format.name), first.format.components[0].bits > 8
    if codec == "prores":
        full_chroma = not planar or planar[1] == "444"
        return ("prores_ks", "yuv444p10le" if full_chroma else "yuv422p10le", {"profile": "4" if full_chroma else "3"})
    # H.264 cannot halve the chroma of an odd size.
    chroma = "444" if first.width % 2 or first.height % 2 else planar[1] if planar else "420"
    layout = f"yuv{chroma}p{'10le' * is_deep}"
    if codec == "h264":
        return "libx264", layout, {"crf": "16", "preset": "fast"}
    if suffix != ".mkv" and layout == first.format.name.replace("yuvj", "yuv"):  # more players know this than FFV1
        return "libx264", layout, {"qp": "0", "preset": "veryfast"}
    if suffix != ".mkv":
        raise DFKerasError(f"Only .mkv can hold {first.width}x{first.height} {first.format.name} without loss.")
    return (
        "ffv1",
        first.format.name.replace("yuvj", "yuv") if planar else "gbrp16le" if is_deep else "bgr0",
        {"level": "3"},
    )
