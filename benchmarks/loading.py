"""Training samples a second on one core, from 256-pixel JPEGs, plain and with each colour transfer.

python benchmarks/loading.py [DEEPFACELAB_FOLDER]

Ours come from the decode cache, as they do after the first pass.
"""

import functools
import sys
import tempfile
import time
from pathlib import Path

import cv2
from common import allow_old_numpy, prepared_pair

import dfkeras
from dfkeras.settings.data import PairDataSettings
from dfkeras.settings.swap import SampleSettings


def rate(make_sample) -> float:
    count, start = 0, time.process_time()
    while time.process_time() - start < 1:
        make_sample(count := count + 1)
    return count / (time.process_time() - start)


def their_sampler(folder, resolution, mode):
    from facelib import FaceType
    from samplelib import Sample, SampleProcessor, SampleType

    faces = dfkeras.faces.open_faceset(folder)[:8]
    samples = [
        Sample(
            SampleType.FACE,
            f"{folder}/{face.name}",
            FaceType.WHOLE_FACE,
            (256, 256, 3),
            face.landmarks,
            xseg_mask_compressed=face.metadata["xseg_mask"],
            eyebrows_expand_mod=1.0,
        )
        for face in faces
    ]
    kinds, common = SampleProcessor, {"transform": True, "face_type": FaceType.FULL, "resolution": resolution}
    picture = {
        "sample_type": kinds.SampleType.FACE_IMAGE,
        "channel_type": kinds.ChannelType.BGR,
        "ct_mode": None if mode == "none" else mode,
    }
    mask = {"sample_type": kinds.SampleType.FACE_MASK, "channel_type": kinds.ChannelType.G}
    outputs = [common | picture | {"warp": warp} for warp in (True, False)]
    outputs += [
        common | mask | {"face_mask_type": kind}
        for kind in (kinds.FaceMaskType.FULL_FACE, kinds.FaceMaskType.EYES_MOUTH)
    ]
    return lambda at: kinds.process([samples[at % 8]], kinds.Options(), outputs, False, ct_sample=samples[0])


cv2.setNumThreads(1)
if peer := sys.argv[1:]:
    allow_old_numpy(peer[0])
with tempfile.TemporaryDirectory() as scratch:
    data = PairDataSettings.model_validate(prepared_pair(Path(scratch)))
    for resolution in (128, 256):
        for mode in ("none", "rct", "lct", "mkl", "idt", "sot"):
            samples = dfkeras.data.PairSamples(data, SampleSettings(resolution=resolution, ct_mode=mode))
            for side in samples.sides.values():
                side.evenly(side.trained, len(side.trained))
            ours = rate(functools.partial(samples.one_side, "src"))
            line = f"{resolution} px, {mode}: dfkeras {ours:.0f}"
            if peer:
                theirs = rate(their_sampler(data.src, resolution, mode))
                line += f", DeepFaceLab {theirs:.1f}, {ours / theirs:.1f} times as many"
            print(line)
