"""Times every family and every command, on a small and a large input, and prints Markdown tables.

python benchmarks/everything.py [commands] [FAMILY ...]

Small is a family's example config with at most four samples a batch; large is its default size with
one or two. The command line's times include starting Python and TensorFlow; Python's are of a
call with both loaded.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import prepared_pair, rows_of, timed

import dfkeras
from dfkeras.config.families import FAMILIES
from dfkeras.config.templates import drawn_data
from dfkeras.faces.filming import film

CONFIGS = Path(__file__).parents[1] / "configs"
# Their examples are at the default size already.
SMALL = {
    "saehd": "resolution=64 ae_dims=64 e_dims=16 d_dims=16 d_mask_dims=4",
    "amp": "resolution=64 ae_dims=64 e_dims=16 d_dims=16 d_mask_dims=4 inter_dims=64",
    "quick96": "resolution=64 ae_dims=64 e_dims=16 d_dims=16 d_mask_dims=4",
    "xseg": "resolution=64 width=8",
    "fanseg": "resolution=64 width=8",
}
# So that the last and dearest phase is timed.
LAST_PHASE = {"progressive": "stage_steps=1", "staged": "join_at=0", "latent_pose": "base_steps=0"}


def time_family(family: str, scratch: Path) -> None:
    cells, large = [], scratch / f"{family}.yaml"
    large.write_text(str({"model": {"type": family}, "data": drawn_data(family), "output": "."}))
    steps = 10 if family == "progressive" else 5
    for config, sizes, batch in (
        (CONFIGS / f"{family}.yaml", SMALL.get(family, ""), 4),
        (large, "", 2 - ("a" in drawn_data(family))),
    ):
        options = [f"model.{each}" for each in f"{sizes} {LAST_PHASE.get(family, '')}".split()]
        options += [f"train.steps={steps}", f"train.batch_size={batch}", "train.log_every=1", "data.hold_out=0"]
        timed("-m", "dfkeras", "fit", config, *options, f"output={scratch}/run")
        seconds = [float(row["seconds"]) for row in rows_of(scratch / "run")]
        cells += [f"{seconds[0]:.0f}", f"{np.median(np.diff(seconds[-4:])):.3g}"]
        shutil.rmtree(scratch / "run")
    print(f"| `{family}` | {' | '.join(cells)} |", flush=True)


def time_commands(scratch: Path) -> None:
    table, pair = {}, prepared_pair(scratch)
    for size, sizes, frames, face, frame in (
        ("small", SMALL["saehd"], 25, 160, (320, 240)),
        ("large", "", 50, 384, (1920, 1080)),
    ):
        clip, run = scratch / f"{size}.mp4", scratch / size
        film("slate", clip, frames, face, frame)
        options = [
            *(f"model.{each}" for each in sizes.split()),
            *(f"data.{side}={pair[side]}" for side in pair),
            "train.steps=3",
            "train.batch_size=4",
        ]
        jobs = {
            "fit, 3 steps": (["fit", CONFIGS / "saehd.yaml", *options], dfkeras.fit),
            "load": (None, lambda *_, run=run: dfkeras.load(run)),
            "extract": (["extract", clip], dfkeras.faces.extract),
            "merge": (["merge", run, clip], dfkeras.merge.merge),
            "predict, 100 faces": (["predict", run, pair["dst"]], dfkeras.predict),
            "export to ONNX": (["export", run], dfkeras.interop.export_model),
        }
        for name, (command, function) in jobs.items():
            suffix = {"merge": ".mp4", "export to ONNX": ".onnx"}.get(name, "")
            first, second = (f"{run}-{name[:3]}{number}{suffix}" for number in (1, 2))
            if name.startswith("fit"):
                first, second = f"output={run}", f"output={second}"
            arguments = (
                ["-m", "dfkeras", *command, first] if command else ["-c", f"import dfkeras; dfkeras.load({str(run)!r})"]
            )
            outside, start = timed(*arguments)[0], time.perf_counter()
            function(*(command or [])[1:], second)
            table.setdefault(name, []).extend([outside, time.perf_counter() - start])
    print("| Seconds | Small, command | Small, Python | Large, command | Large, Python |\n|---|---|---|---|---|")
    for name, seconds in table.items():
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in seconds)} |", flush=True)


chosen = sys.argv[1:] or ["commands", *FAMILIES]
with tempfile.TemporaryDirectory() as folder:
    if "commands" in chosen:
        dfkeras.models  # noqa: B018 (so that no call below pays for importing TensorFlow)
        time_commands(Path(folder))
    print("\n| Family | Small: first step, s | Step, s | Large: first step, s | Step, s |\n" + "|---" * 5 + "|")
    for each in (name for name in chosen if name != "commands"):
        time_family(each, Path(folder))
