"""Seconds a step and peak memory of `dfkeras fit`, beside DeepFaceLab's on the same machine.

    python benchmarks/step_time.py [DEEPFACELAB_FOLDER] [--model '{"architecture": "df-udt"}']

Ours is timed through the command line, loading included; DeepFaceLab's on ready-made batches.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import fit, prepared_pair

WARM_UP, COUNTED = 5, 10

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("peer", nargs="?", type=Path, help="a DeepFaceLab checkout")
parser.add_argument("--timer", type=Path, default=Path(__file__).parents[2] / "shared/peers/time_deepfacelab.py")
parser.add_argument(
    "--model", type=json.loads, default={}, help="model settings, as JSON; another type needs its own --timer"
)
parser.add_argument("--batch-size", type=int, default=4)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    pair, started = prepared_pair(Path(scratch)), time.time()
    rows, memory = fit(
        {
            "model": {"type": "saehd"} | arguments.model,
            "data": pair if "seg" not in arguments.model.get("type", "") else {"images": list(pair.values())},
            # The last step is left out: it also scores the held-out faces.
            "train": {"steps": WARM_UP + COUNTED + 1, "batch_size": arguments.batch_size, "log_every": 1},
            "output": f"{scratch}/run",
        }
    )
    # The file was last written with its final row.
    first_step = (
        Path(scratch, "run/metrics.csv").stat().st_mtime
        - started
        - float(rows[-1]["seconds"])
        + float(rows[0]["seconds"])
    )
seconds = float(np.median(np.diff([float(row["seconds"]) for row in rows[WARM_UP - 1 : -1]])))
print(f"dfkeras      {seconds:.2f} s a step, {memory:.2f} GB, first step done after {first_step:.1f} s")

if arguments.peer:
    options = {"archi" if key == "architecture" else key: value for key, value in arguments.model.items()}
    command = [
        sys.executable,
        arguments.timer,
        arguments.peer,
        json.dumps(options | {"batch_size": arguments.batch_size}),
    ]
    peer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])
    print(f"DeepFaceLab  {peer['seconds_per_step']:.2f} s a step, {peer['peak_gb']:.2f} GB")
    print(f"{peer['seconds_per_step'] / seconds:.2f} times as fast, in {memory / peer['peak_gb']:.0%} of the memory")
