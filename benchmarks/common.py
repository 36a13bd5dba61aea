"""What the benchmarks share."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dfkeras.faces import write_faceset
from dfkeras.faces.drawn import drawn_faceset


def prepared_pair(folder: Path) -> dict[str, str]:
    """Two facesets of 256-pixel JPEGs, as a `data:` section."""
    for side, name in (("src", "copper"), ("dst", "slate")):
        write_faceset(drawn_faceset(name, 256)[:100], folder / side)
    return {side: str(folder / side) for side in ("src", "dst")}


def fit(config: dict[str, Any]) -> tuple[list[dict[str, str]], float]:
    """Run `dfkeras fit` as a user does. Returns the rows of metrics.csv and the peak memory in GB."""
    output = Path(config["output"])
    path = output.with_suffix(".yaml")
    path.write_text(json.dumps(config))
    _, memory = timed("-m", "dfkeras", "fit", path)
    return rows_of(output), memory


def rows_of(run: Path) -> list[dict[str, str]]:
    with (run / "metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def timed(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak GB of a new Python process."""
    start, process = time.perf_counter(), subprocess.Popen([sys.executable, *map(str, arguments)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def allow_old_numpy(checkout: str) -> None:
    """Make a DeepFaceLab checkout importable and runnable with today's NumPy and OpenCV."""
    sys.path.insert(0, checkout)
    sys.dont_write_bytecode = True
    vars(np).update(int=int, float=float)  # aliases that NumPy has since removed
    fit_affine = cv2.getAffineTransform  # NumPy 2 promotes its points to float64, which OpenCV refuses
    cv2.getAffineTransform = lambda *points: fit_affine(*map(np.float32, points))
