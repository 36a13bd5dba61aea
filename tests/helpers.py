import csv
import subprocess
import sys
from pathlib import Path

import numpy as np

from dfkeras.checkpoints import CheckpointFolder

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "dfkeras"]

_NARROW = {"resolution": 32, "ae_dims": 8, "e_dims": 4, "d_dims": 4, "d_mask_dims": 2}
TINY = {
    "saehd": _NARROW,
    "quick96": _NARROW,
    "amp": _NARROW | {"inter_dims": 16, "e_dims": 2, "d_dims": 2},
    "xseg": {"resolution": 64, "width": 2},
    "fanseg": {"resolution": 64, "width": 2},
}


def tiny_config(output, family="saehd", **train):
    pair = {"src": "drawn:copper", "dst": "drawn:slate"}
    return {
        "model": {"type": family, **TINY[family]},
        "data": {"images": "drawn:copper"} if family.endswith("seg") else pair,
        "train": {"steps": 4, "batch_size": 2, "log_every": 2, "precision": "float32", "devices": "cpu"} | train,
        "optimizer": {"learning_rate": 1e-3, "warmup_steps": 2},
        "output": str(output),
    }


def saved(run):
    return CheckpointFolder(Path(run) / "checkpoints").newest()


def rows(run):
    """metrics.csv without its timings."""
    with (Path(run) / "metrics.csv").open(newline="") as file:
        return [{key: row[key] for key in row if key != "seconds"} for row in csv.DictReader(file)]


def assert_same_state(run, other, tolerance=0.0):
    first, second = saved(run), saved(other)
    assert first.step == second.step
    assert set(first) == set(second)
    for name in first:
        if not tolerance or name.startswith("weights/"):
            np.testing.assert_allclose(first[name], second[name], rtol=0, atol=tolerance, err_msg=name)


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def close(actual, expected, tolerance):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance)
