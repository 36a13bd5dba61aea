"""Milliseconds to composite one face into a 1080p frame, the model's own time left out.

    python benchmarks/compositing.py [DEEPFACELAB_FOLDER]

Both get the same frame, landmarks, prediction and settings, and go from 8-bit frame to 8-bit frame.
"""

import functools
import sys
import timeit
from types import SimpleNamespace

import numpy as np
from common import allow_old_numpy

from dfkeras.faces.drawn import Look, draw
from dfkeras.media import to_uint8
from dfkeras.merge.compositing import Compositor, Placement
from dfkeras.settings.footage import MergeSettings


def milliseconds(function) -> float:
    return 1000 * float(np.median(timeit.repeat(function, number=1, repeat=15)))


def ours(frame, landmarks, face, mask, erode, blur):
    settings = MergeSettings(erode=erode, blur=blur)
    placement = Placement(frame, landmarks, "wf", len(face), settings)
    swap = SimpleNamespace(face=face, src_mask=mask[..., None], dst_mask=mask[..., None])
    return Compositor(settings).edit(frame, [(placement, swap)]).applied_to(frame)


def theirs(frame, landmarks, face, mask, erode, blur):
    from facelib import FaceType
    from merger import MergerConfigMasked
    from merger.MergeMasked import MergeMaskedFace

    config = MergerConfigMasked(face_type=FaceType.WHOLE_FACE, erode_mask_modifier=erode, blur_mask_modifier=blur)
    info = SimpleNamespace(motion_power=0, motion_deg=0)
    floats = frame.astype(np.float32) / 255
    merged, _ = MergeMaskedFace(
        lambda _: (face, mask, mask), face.shape, None, None, config, info, frame, floats, landmarks
    )
    return (merged * 255).astype(np.uint8)


if peer := sys.argv[1:]:
    allow_old_numpy(peer[0])
for resolution, side in ((128, 300), (128, 600), (256, 600), (256, 1000)):
    picture, _, points = draw("slate", Look(), side)
    frame = np.full((1080, 1920, 3), 128, np.uint8)
    frame[40 : 40 + side, 700 : 700 + side] = to_uint8(picture)
    face, mask, _ = draw("copper", Look(), resolution)
    inputs = (
        frame,
        points + np.array([700, 40]),
        np.ascontiguousarray(face),
        mask,
        resolution // 8,
        3 * resolution // 8,
    )
    fast = milliseconds(functools.partial(ours, *inputs))
    line = f"model {resolution} px, face {side} px: dfkeras {fast:.1f} ms"
    if peer:
        slow = milliseconds(functools.partial(theirs, *inputs))
        line += f", DeepFaceLab {slow:.1f} ms, {slow / fast:.1f} times as fast"
    print(line)
