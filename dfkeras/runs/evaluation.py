"""Held-out figures of a run."""

import numpy as np

from dfkeras import losses
from dfkeras.callbacks.held_out import score
from dfkeras.config.schema import Stage
from dfkeras.data import PairSamples
from dfkeras.data.samples import in_batches
from dfkeras.errors import DFKerasError
from dfkeras.models import SwapModel
from dfkeras.runs.swap_quality import against_true_swap, on_real_faces
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.training import Model


def evaluate_model(model: Model, stage: Stage) -> dict[str, float]:
    samples = model.samples(stage.data, stage.train.seed)
    if not (held_out := samples.held_out()):
        raise DFKerasError("Nothing is held out: data.hold_out is 0, or there are fewer than 10 pictures.")
    figures: dict[str, float] = {"step": int(model.step.numpy())}
    figures |= {f"val_{name}": value for name, value in score(model, held_out).items()}
    if isinstance(model, SwapModel) and type(samples) is PairSamples:
        figures |= _reconstruction(model, samples)
        src, dst = (samples.sides[name].faces for name in ("src", "dst"))
        both_drawn = all(faces.origin.startswith(DRAWN_PREFIX) for faces in (src, dst))
        figures |= (against_true_swap if both_drawn else on_real_faces)(model, src, dst)
    return figures | model.figures(samples)


def _reconstruction(model: SwapModel, samples: PairSamples) -> dict[str, float]:
    """How well undistorted held-out faces come back, inside their masks."""
    held_out, errors, similarities = samples.held_out(warped=False), [], []
    for batch in in_batches(held_out, 8):
        inputs = {name.removesuffix("_input"): batch[name] for name in batch if name.endswith("_input")}
        for side, (face, _) in model.infer(model.rebuild, inputs, noise=True).items():
            target, mask = batch[f"{side}_target"], batch[f"{side}_mask"]
            errors += list((mask * (face - target) ** 2).mean(axis=(1, 2, 3)) / (mask.mean(axis=(1, 2, 3)) + 1e-9))
            similarities += list(1 - 2 * np.asarray(losses.dssim(face * mask, target * mask)))
    return {
        "val_loss_unwarped": score(model, held_out)["loss"],
        "psnr": float(-10 * np.log10(np.mean(errors))),
        "ssim": float(np.mean(similarities)),
    }
