"""Training samples a second on one core, from cached faces, plain and with each colour transfer."""

import tempfile
import time
from pathlib import Path

import cv2
from common import prepared_pair

import dfkeras
from dfkeras.settings.data import PairDataSettings
from dfkeras.settings.swap import SampleSettings

cv2.setNumThreads(1)
with tempfile.TemporaryDirectory() as scratch:
    data = PairDataSettings.model_validate(prepared_pair(Path(scratch)))
    for resolution in (128, 256):
        rates = []
        for mode in ("none", "rct", "lct", "mkl", "idt", "sot"):
            samples = dfkeras.data.PairSamples(data, SampleSettings(resolution=resolution, ct_mode=mode))
            for side in samples.sides.values():
                side.evenly(side.trained, len(side.trained))
            count, start = 0, time.process_time()
            while time.process_time() - start < 1:
                samples.one_side("src", count := count + 1)
            rates.append(f"{mode} {count / (time.process_time() - start):.0f}")
        print(f"{resolution} px:", ", ".join(rates))
