"""How much longer training takes for each save of the default 82-million-weight model."""

import tempfile
from pathlib import Path

import numpy as np
from common import fit, prepared_pair

EVERY = 8

with tempfile.TemporaryDirectory() as scratch:
    train = {"steps": 3 * EVERY + 6, "batch_size": 4, "log_every": 1, "save_every": EVERY}
    rows, memory = fit(
        {"model": {"type": "saehd"}, "data": prepared_pair(Path(scratch)), "train": train, "output": f"{scratch}/run"}
    )
took = np.diff([0, *(float(row["seconds"]) for row in rows)])
usual = np.median([took[step - 3 : step] for step in range(EVERY, 4 * EVERY, EVERY)])
for step in range(EVERY, 4 * EVERY, EVERY):
    extra = took[step : step + 4] - usual
    print(f"save at step {step}: next step {extra[0]:+.2f} s, next four together {extra.sum():+.2f} s")
print(f"usual step {usual:.2f} s, peak {memory:.2f} GB")
