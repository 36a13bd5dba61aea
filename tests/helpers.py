import csv
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import dfkeras
from dfkeras.checkpoints import CheckpointFolder
from dfkeras.config import parse_config
from dfkeras.config.families import FAMILIES, model_class
from dfkeras.config.templates import drawn_data

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "dfkeras"]

_NARROW = {"resolution": 32, "ae_dims": 8, "e_dims": 4, "d_dims": 4, "d_mask_dims": 2}
_TRANSLATOR = {"resolution": 16, "width": 2, "judge_width": 2, "blocks": 1, "judge_layers": 1, "judge_scales": 1}
TINY = {
    "saehd": _NARROW,
    "quick96": _NARROW,
    "amp": _NARROW | {"inter_dims": 16, "e_dims": 2, "d_dims": 2},
    "xseg": {"resolution": 64, "width": 2},
    "fanseg": {"resolution": 64, "width": 2},
    "cyclegan": _TRANSLATOR | {"pool_size": 3},
    "unit": _TRANSLATOR | {"resampling": "fir", "gan_type": "wgan-gp"},
    "munit": _TRANSLATOR | {"judge_scales": 2},
    "shared_content": _TRANSLATOR | {"spectral_norm": True, "gan_type": "hinge"},
    "gdwct": _TRANSLATOR | {"groups": 2},
    "dcgan": {"resolution": 16, "width": 4, "judge_width": 4, "noise_dims": 8, "soft_labels": True, "attention": True},
    "head": _NARROW,
    "deep": {"resolution": 16, "ae_dims": 8, "e_dims": 4, "d_mask_dims": 1},
    "progressive": {"resolution": 16, "ae_dims": 8, "e_dims": 4, "stage_steps": 4, "shared_levels": 1},
    "staged": _NARROW | {"resolution": 16, "join_at": 4},
    "latent_pose": _NARROW | {"base_steps": 8, "turner_dims": 8},
    "pose_disentangle": {"resolution": 16, "width": 2, "pose_dims": 4, "rest_dims": 4},
    "landmarks": {"resolution": 16, "width": 2, "points": 3},
    "attention_classifier": {},
    "retrieval": {"resolution": 16, "width": 4, "word_dims": 4, "text_dims": 8, "dims": 8, "max_words": 6},
}


def tiny_config(output, family="saehd", **train):
    data = drawn_data(family)
    return {
        "model": {"type": family, **TINY[family]},
        "data": data | ({"kid_network": None} if "kid_network" in FAMILIES[family].data_settings.model_fields else {}),
        "train": {"steps": 4, "batch_size": 2, "log_every": 2, "precision": "float32", "devices": "cpu"} | train,
        "optimizer": {"learning_rate": 1e-3, "warmup_steps": 2},
        "output": str(output),
    }


def build(family, precision="float32", **settings):
    model = model_class(family)(precision=precision, **TINY[family] | settings)
    return model, model.samples(parse_config(tiny_config("unused", family)).stages[0].data, 0)


def flat(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def clipped_dropout():
    """SGD, since an adaptive optimizer would magnify rounding in gradients near zero."""
    import keras  # only after dfkeras, which configures it

    optimizers = dfkeras.optimizers
    return optimizers.GradientClipping(optimizers.LearningRateDropout(keras.optimizers.SGD(0.1, 0.9), 0.5), 1.0)


def saved(run):
    return CheckpointFolder(Path(run) / "checkpoints").newest()


def steps(run):
    return CheckpointFolder(Path(run) / "checkpoints").steps()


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


def wait_until(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.stderr and process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def close(actual, expected, tolerance):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=tolerance)
