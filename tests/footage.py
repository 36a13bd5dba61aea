"""Small clips of drawn faces, made for the tests."""

from fractions import Fraction
from types import SimpleNamespace

import av
import cv2
import numpy as np

from dfkeras.faces.drawn import Look, draw
from dfkeras.media import to_uint8, write_image
from dfkeras.models import Swap


def scene(*faces, size=(320, 240)):
    """Each face is (name, left, top, side); positions may be fractions of a pixel."""
    frame = np.full((size[1], size[0], 3), 0.75, np.float32)
    for name, left, top, side in faces:
        matrix = np.array([[1, 0, left], [0, 1, top]], float)
        layer = cv2.warpAffine(np.dstack([draw(name, Look(), side)[0], np.ones((side, side), "float32")]), matrix, size)
        frame = layer[..., :3] + frame * (1 - layer[..., 3:])
    return to_uint8(frame)


def write_clip(path, frames, layout="yuv420p", codec="libx264", times=None, rotation=0, sound=False, full_range=False):
    with path.open("wb") as file, av.open(file, "w", "matroska" if codec == "ffv1" else "mov") as container:
        stream = container.add_stream(codec, Fraction(30000, 1001), {"qp": "0"} if codec == "libx264" else {})
        stream.cctx.height, stream.cctx.width = np.rot90(frames[0], -rotation // 90).shape[:2]
        stream.cctx.pix_fmt, stream.codec_context.time_base = layout, Fraction(1, 30000)
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, 1 + full_range
        if rotation:
            stream.set_display_rotation(rotation)
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(image, -rotation // 90)), "rgb24")
            frame = frame.reformat(format=layout, dst_colorspace="itu709", dst_color_range=1 + full_range)
            frame.pts, frame.time_base = times[index] if times else 1001 * index, Fraction(1, 30000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio:
            tone = av.AudioFrame.from_ndarray(np.float32(np.sin(np.arange(5000) / 5))[None], "fltp", "mono")
            tone.sample_rate, tone.pts = 8000, 0
            container.mux([*audio.encode(tone), *audio.encode(None)])
    return path


def read_clip(path):
    with av.open(f"file:{path}") as container:
        return list(container.decode(video=0))


def read_sound(path):
    with av.open(f"file:{path}") as container:
        return [(each.pts * each.time_base, bytes(each)) for each in container.demux(audio=0) if each.size]


class Painter:
    """In place of a trained model: it paints the middle of every face green."""

    settings = SimpleNamespace(face_type="f", resolution=64)

    def swap(self, images):
        mask = np.zeros((*images.shape[:-1], 1), "float32")
        mask[..., 10:-10, 10:-10, :] = 1
        return Swap(np.ones_like(images) * np.float32([0.2, 0.7, 0.3]), mask, mask)


def write_pictures(folder, images):
    for number, image in enumerate(images, start=1):
        write_image(folder / f"{number:05d}.png", image)
    return folder
