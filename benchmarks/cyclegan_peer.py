"""Seconds a step of CycleGAN at the paper's settings, beside the authors' PyTorch code.

python benchmarks/cyclegan_peer.py CHECKOUT PYTHON_WITH_TORCH

Ours is timed through the command line, loading included; theirs on a ready-made batch.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import fit, prepared_pair

THEIRS = """
import statistics, timeit, types, torch
from models.cycle_gan_model import CycleGANModel
model = CycleGANModel(types.SimpleNamespace(
    gpu_ids=[], isTrain=True, checkpoints_dir="", name="", preprocess="crop", direction="AtoB", input_nc=3, output_nc=3,
    ngf=64, ndf=64, netG="resnet_9blocks", netD="basic", n_layers_D=3, norm="instance", no_dropout=True, pool_size=50,
    init_type="normal", init_gain=0.02, lambda_identity=0.5, lambda_A=10, lambda_B=10, gan_mode="lsgan",
    lr=2e-4, beta1=0.5,
))
model.set_input({"A": torch.rand(1, 3, 256, 256), "B": torch.rand(1, 3, 256, 256), "A_paths": ""})
print(statistics.median(timeit.repeat(model.optimize_parameters, number=1, repeat=5)[1:]))
"""

checkout, python = sys.argv[1:]
theirs = float(subprocess.check_output([python, "-B", "-c", THEIRS], cwd=checkout).split()[-1])
print(f"PyTorch, float32: {theirs:.2f} s")
for precision in ("auto", "float32"):
    with tempfile.TemporaryDirectory() as scratch:
        data = dict(zip("ab", prepared_pair(Path(scratch)).values(), strict=True), hold_out=0)
        train = {"steps": 7, "log_every": 1, "precision": precision}
        rows, memory = fit({"model": {"type": "cyclegan"}, "data": data, "train": train, "output": f"{scratch}/run"})
    ours = np.median(np.diff([float(row["seconds"]) for row in rows[1:]]))
    print(f"dfkeras, {precision}: {ours:.2f} s, {memory:.1f} GB, {theirs / ours:.2f} times as fast")
