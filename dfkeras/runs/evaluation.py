"""Held-out figures of a run."""

import numpy as np

from dfkeras import losses
from dfkeras.callbacks.held_out import score
from dfkeras.config.schema import Stage
from dfkeras.data import PairSamples, Samples
from dfkeras.data.samples import in_batches
from dfkeras.errors import DFKerasError
from dfkeras.models import SwapModel
from dfkeras.runs.swap_quality import against_true_swap, on_real_faces
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.training import Model


def evaluate_model(model: Model, stage: Stage) -> dict[str, float]:
    samples = model.samples(stage.data, stage.train.seed)
    if not (held_out := samples.held_out()):
        if type(samples).held_out is Samples.held_out:
            raise DFKerasError(
                f"Nothing is held out, because {type(samples).__name__} has no `held_out` method. "
                "Add one that returns a list of samples which are never trained on."
            )
        if hasattr(stage.data, "hold_out"):
            raise DFKerasError("Nothing is held out: data.hold_out is 0, or there are fewer than 10 pictures.")
        raise DFKerasError(f"Nothing is held out: {type(samples).__name__}.held_out returned no samples.")
    figures: dict[str, float] = {"step": int(model.step.numpy())}
    figures |= {f"val_{name}": value for name, value in score(model, held_out).items()}
    if isinstance(model, SwapModel) and type(samples) is PairSamples:
        figures |= _comparable_losses(model, samples) | _reconstruction(model, samples)
        src, dst = (samples.sides[name].faces for name in ("src", "dst"))
        both_drawn = all(faces.origin.startswith(DRAWN_PREFIX) for faces in (src, dst))
        figures |= (against_true_swap if both_drawn else on_real_faces)(model, src, dst)
    return figures | model.figures(samples)


def _comparable_losses(model: SwapModel, samples: PairSamples) -> dict[str, float]:
    """`val_loss` follows `random_warp`. These do not, so they can be compared between any two runs."""
    figures: dict[str, float] = {}
    for suffix, warped in (("warped", True), ("unwarped", False)):
        scores = score(model, samples.held_out(warped))
        figures |= {f"val_{name}_{suffix}": value for name, value in scores.items() if name.endswith("loss")}
    return figures


def _reconstruction(model: SwapModel, samples: PairSamples) -> dict[str, float]:
    """How well undistorted held-out faces come back, inside their masks."""
    held_out, errors, similarities = samples.held_out(warped=False), [], []
    for batch in in_batches(held_out, 8):
        inputs = {name: batch[f"{name}_input"] for name, side in samples.sides.items() if len(side.held)}
        for side, (face, _) in model.infer(model.rebuild, inputs, noise=True).items():
            target, mask = batch[f"{side}_target"], batch[f"{side}_mask"]
            errors += list((mask * (face - target) ** 2).mean(axis=(1, 2, 3)) / (mask.mean(axis=(1, 2, 3)) + 1e-9))
            similarities += list(1 - 2 * np.asarray(losses.dssim(face * mask, target * mask)))
    return {
        "psnr": float(-10 * np.log10(np.mean(errors))),
        "ssim": float(np.mean(similarities)),
    }
