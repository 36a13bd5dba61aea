"""Training time to the best held-out loss that `preset: deepfacelab` reaches, both on our engine.

python benchmarks/recipes.py SRC DST [--steps 4000] [--seed 0] [--model '{"e_dims": 24}']
"""

import argparse
import json
import tempfile
from pathlib import Path

from common import fit

SMALL = {"type": "saehd", "resolution": 64, "ae_dims": 64, "e_dims": 16, "d_dims": 16, "d_mask_dims": 4}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("src", type=Path)
parser.add_argument("dst", type=Path)
parser.add_argument("--steps", type=int, default=4000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--model", type=json.loads, default={}, help="SAEHD settings, as JSON")
arguments = parser.parse_args()

curves = {}
with tempfile.TemporaryDirectory() as scratch:
    for preset, steps in (("deepfacelab", arguments.steps), ("default", arguments.steps // 3)):
        rows, _ = fit(
            {
                "preset": preset,
                "model": SMALL | arguments.model,
                "data": {"src": str(arguments.src.absolute()), "dst": str(arguments.dst.absolute())},
                "train": {"steps": steps, "batch_size": 4, "seed": arguments.seed, "validate_every": 100},
                "output": f"{scratch}/{preset}",
            }
        )
        curves[preset] = [(float(r["val_loss"]), int(r["step"]), float(r["seconds"])) for r in rows if r["val_loss"]]
goal = min(curves["deepfacelab"])
for preset, curve in curves.items():
    loss, step, seconds = next((point for point in curve if point[0] <= goal[0]), min(curve))
    outcome = f"{goal[2] / seconds:.1f} times as soon" if loss <= goal[0] else "not reached"
    print(f"{preset:12} {loss:.3f} at step {step}, {seconds:.0f} s: {outcome}; best {min(curve)[0]:.3f}")
