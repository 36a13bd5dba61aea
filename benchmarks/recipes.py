"""Steps to the best held-out loss that `preset: deepfacelab` reaches in 4,000, both on our engine.

python benchmarks/recipes.py FOLDER --train NAME SRC DST SIZE SEED   adds both recipes' runs to FOLDER
python benchmarks/recipes.py FOLDER [--plot FILE.png]                compares all that it holds

The plot needs matplotlib.
"""

import argparse
from pathlib import Path

from common import fit, rows_of

SIZES = {"small": (64, 16, 16, 4), "medium": (128, 24, 24, 8)}
PRESETS = {"dfl": "deepfacelab", "ours": "default"}
FIGURE = "val_src_loss"  # val_loss includes dst, of which no face is held out

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("--train", nargs=5, metavar=("NAME", "SRC", "DST", "SIZE", "SEED"))
parser.add_argument("--plot", type=Path)
arguments = parser.parse_args()

if arguments.train:
    name, src, dst, size, seed = arguments.train
    arguments.folder.mkdir(parents=True, exist_ok=True)
    widths = dict(zip(("ae_dims", "e_dims", "d_dims", "d_mask_dims"), SIZES[size], strict=True))
    data = {
        side: path if path.startswith("drawn:") else str(Path(path).absolute())
        for side, path in (("src", src), ("dst", dst))
    }
    train = {"steps": 4000, "batch_size": 4, "seed": int(seed), "validate_every": 100}
    for tag, preset in PRESETS.items():
        output = arguments.folder.absolute() / f"{name}-{size}-{seed}-{tag}"
        model = {"type": "saehd", "resolution": 64, **widths}
        fit({"preset": preset, "model": model, "data": data, "train": train, "output": str(output)})

curves = {}
for case in sorted(path.name.removesuffix("-dfl") for path in arguments.folder.glob("*-dfl")):
    theirs, ours = curves[case] = [
        [(float(row[FIGURE]), int(row["step"]), float(row["seconds"])) for row in rows if row[FIGURE]]
        for rows in (rows_of(arguments.folder / f"{case}-{tag}") for tag in PRESETS)
    ]
    goal, step, seconds = min(theirs)
    reached = next((point for point in ours if point[0] <= goal), None)
    outcome = (
        f"at step {reached[1]}: {step / reached[1]:.1f} times as few steps, {seconds / reached[2]:.1f} times as soon"
        if reached
        else "never"
    )
    print(f"{case}: {goal:.3f} at step {step}; ours {outcome}; {ours[-1][0]:.3f} at step {ours[-1][1]}")

if arguments.plot:
    from matplotlib import pyplot

    chosen = [case for case in curves if len(curves[case][0]) == len(curves[case][1])]
    figure, axes = pyplot.subplots(1, len(chosen), figsize=(4 * len(chosen), 3), layout="constrained", squeeze=False)
    for axis, case in zip(axes[0], chosen, strict=True):
        for curve, preset in zip(curves[case], PRESETS.values(), strict=True):
            axis.plot([point[2] for point in curve], [point[0] for point in curve], label=preset)
        axis.axhline(min(curves[case][0])[0], color="grey", linestyle=":")
        axis.set(title=case, xlabel="seconds of training", ylabel="held-out loss", ylim=(0, 2.5))
        axis.legend()
    figure.savefig(arguments.plot, dpi=90)
