"""What the benchmarks share."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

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
    process = subprocess.Popen([sys.executable, "-m", "dfkeras", "fit", path])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("dfkeras fit failed")
    with (output / "metrics.csv").open(newline="") as file:
        return list(csv.DictReader(file)), usage.ru_maxrss / 1e6
