"""Clips of the drawn faces, for trying the whole way from footage to a merged shot."""

from pathlib import Path
from typing import Any

import av
import numpy as np

from dfkeras.faces.drawn import PEOPLE, Look, draw, person_named
from dfkeras.files import PathLike, publishing
from dfkeras.media import to_uint8


def film(
    name: str, path: PathLike, frames: int = 100, face_size: int = 128, size: tuple[int, int] = (192, 192)
) -> None:
    """Write an H.264 clip, `size` wide and high, in which a drawn person looks about and talks."""
    speeds = np.random.default_rng(list(PEOPLE).index(person_named(name))).uniform(0.08, 0.3, 5)
    margins = [((side - face_size) // 2, (side - face_size + 1) // 2) for side in size[::-1]]
    with publishing(Path(path)) as partial, av.open(partial, "w") as container:
        stream: Any = container.add_stream("libx264", 25)
        stream.codec_context.width, stream.codec_context.height = size
        for frame in range(frames):
            yaw, pitch, smile, mouth, brows = np.sin(speeds * frame).tolist()
            picture = to_uint8(
                draw(name, Look(0.35 * yaw, 0.15 * pitch, smile, max(0, mouth), brows=brows), face_size)[0]
            )
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.pad(picture, (*margins, (0, 0)), "edge"), "rgb24"))
            )
        container.mux(stream.encode())
