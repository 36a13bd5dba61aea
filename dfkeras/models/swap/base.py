"""What the swap families share: the losses, the discriminator, the preview and `swap`."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import keras
from keras import ops

from dfkeras import losses
from dfkeras.data import PairSamples
from dfkeras.data.pairs import BATCH_KEYS, finish_warps, script_pairs_in
from dfkeras.errors import DFKerasError
from dfkeras.layers import unet_discriminator
from dfkeras.models.batching import checked_pictures, faces_in, in_stacks, map_pictures
from dfkeras.models.swap.grading import graded
from dfkeras.models.swap.reconstruction import Reconstruction, blur_outside
from dfkeras.ops import Tensor
from dfkeras.settings.data import PairDataSettings
from dfkeras.training import Batch, Model, Noise, Terms

SIDES = ("src", "dst")
Decoded = tuple[Tensor, Tensor]
"""A face and its mask."""


class Swap(NamedTuple):
    """The src person in the dst picture's pose, with that face's mask and the mask of dst's own."""

    face: Tensor
    src_mask: Tensor
    dst_mask: Tensor


class SwapModel(Model):
    """Learns to rebuild two people from a shared code, so that one can be decoded as the other."""

    sums_over_batch = True
    watched = "rebuild_loss"  # an adversarial term rises whenever its discriminator learns
    pictures_per_sample = 2
    two_dssim_windows: ClassVar[bool] = False
    mask_edge_gain: ClassVar[float] = 2

    def rebuild(self, inputs: dict[str, Tensor], noise: Noise) -> dict[str, Decoded]:
        """Decode each side that is given as its own person."""
        raise NotImplementedError

    def call(self, dst: Tensor) -> Swap:
        raise NotImplementedError

    def swap(self, images: Any) -> Swap:
        """Swap aligned dst faces: (N, R, R, 3) or (R, R, 3), RGB, uint8 or float in [0, 1]."""
        return map_pictures(self, self.call, images)

    def make_discriminator(self) -> None:
        settings = self.settings.in_effect()
        if settings.gan_power:
            shape = (settings.resolution, settings.resolution, 3)
            self.gan = unet_discriminator(shape, settings.gan_strides, settings.gan_dims, name="gan")

    def objectives(self) -> dict[str, list[keras.Layer]]:
        judges = {name: [net] for name, net in self.networks.items() if name in ("true_face", "gan")}
        return {"generator": [net for name, net in self.networks.items() if name not in judges], **judges}

    def restarted_networks(self, previous: dict[str, Any]) -> list[str]:
        old, new = self.Settings.model_validate(previous), self.settings
        judged_differently = (old.gan_strides, old.gan_dims) != (new.gan_strides, new.gan_dims)  # type: ignore[attr-defined]
        inters = [name for name in self.networks if name.startswith("inter")]
        return ["gan"] * judged_differently + inters * (previous["pretrain"] and not new.pretrain)

    def prepared(self, batch: Batch) -> Batch:
        if not isinstance(batch, Mapping) or not inputs_of(batch):
            raise DFKerasError(
                f"{type(self).__name__} needs warped inputs and masks as well as pictures. Take batches from "
                f"dfkeras.data.face_pairs(src, dst), or give each as a dict of: {', '.join(BATCH_KEYS)}."
            )
        return finish_warps(batch)

    def call_inputs(self, data: Any) -> tuple[Any, ...]:
        """The dst faces: pictures alone, or those of a batch of both people."""
        x, y, _ = keras.utils.unpack_x_y_sample_weight(data)
        if y is not None:
            x = y
        elif isinstance(x, Mapping) and "dst_target" in x:
            x = x["dst_target"]
        (pictures,) = super().call_inputs((x,))
        return (checked_pictures(self, pictures),)

    def match_dataset(self, dataset: Any, training: bool) -> None:
        for samples in script_pairs_in(dataset):
            samples.follow(self.settings.in_effect(), training)

    def compare(self, batch: Batch, decoded: dict[str, Decoded]) -> dict[str, Reconstruction]:
        """Pair each side's result with its target, masked and blurred as the settings ask."""
        sides = {side: _beside_target(batch, side, decoded[side]) for side in decoded}
        return {
            name: dataclasses.replace(
                side,
                masked=self.settings.masked_training,
                edge_gain=self.mask_edge_gain,
                target=blur_outside(side.target, side.target_mask) if self.settings.blur_out_mask else side.target,
            )
            for name, side in sides.items()
        }

    def side_terms(self, side: Reconstruction) -> Terms:
        return side.terms(self.two_dssim_windows, self.settings.eyes_mouth_prio)

    def reconstruction_terms(self, sides: dict[str, Reconstruction]) -> dict[str, Terms]:
        terms = {name: self.side_terms(side) for name, side in sides.items()}
        each, subtotals = _by_side(terms)
        return {"generator": each, "subtotals": subtotals | {"rebuild_loss": sum(subtotals.values())}}

    def add_gan_terms(self, terms: dict[str, Terms], judged: list[Reconstruction], noise: Noise) -> None:
        """One pass of the generator serves both players. `judged` starts with src."""
        contests = [losses.contest(self.gan, *side.compared, self.settings.gan_type, noise.uniform) for side in judged]
        fooling, judging = map(sum, zip(*contests, strict=True))
        terms["generator"]["gan"] = self.settings.gan_power * fooling
        terms["gan"] = {"gan_discriminator": judging / (2 * len(judged) ** 2)}
        if self.settings.masked_training:  # nothing else holds the unmasked part against the discriminator
            smoothness = 1e-6 * losses.total_variation(judged[0].face)
            terms["generator"]["gan_background"] = smoothness + 0.02 * judged[0].background_error()

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        """DeepFaceLab's plain loss whatever the options, on the sides that the batch holds."""
        return plain_terms(batch, self.rebuild(inputs_of(batch), noise))

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        src, dst = batch["src_target"], batch["dst_target"]
        rebuilt, swap = self.rebuild({"src": src, "dst": dst}, noise), self.call(dst)
        matte = swap.src_mask * swap.dst_mask
        return {
            "src": src,
            "src rebuilt": rebuilt["src"][0],
            "dst": dst,
            "dst rebuilt": rebuilt["dst"][0],
            "swap": swap.face,
            "merged": graded(swap.face, dst, matte) * matte + dst * (1 - matte),
            "masks": ops.concatenate([swap.src_mask, matte, swap.dst_mask], axis=-1),
        }

    def predictions(self, source: Path | None, options: Any) -> Iterator[tuple[Path, Any]]:
        """The swapped faces alone; `merge` puts them back into the footage."""
        return in_stacks(lambda faces: self.swap(faces).face, faces_in(source, self.settings))

    def samples(self, data: PairDataSettings, seed: int) -> PairSamples:
        return PairSamples(data, self.settings.in_effect(), seed)


def inputs_of(batch: Batch) -> dict[str, Tensor]:
    return {side: batch[f"{side}_input"] for side in SIDES if f"{side}_input" in batch}


def plain_terms(batch: Batch, decoded: dict[str, Decoded]) -> Terms:
    """DeepFaceLab's loss with no option on: in all, for each side, and term by term."""
    each, subtotals = _by_side({side: _beside_target(batch, side, decoded[side]).terms() for side in decoded})
    return {"loss": sum(subtotals.values())} | subtotals | each


def _by_side(terms: dict[str, Terms]) -> tuple[Terms, Terms]:
    """Each side's terms under names such as `src_mse`, and their sums as `src_loss` and `dst_loss`."""
    each = {f"{side}_{name}": term for side in terms for name, term in terms[side].items()}
    return each, {f"{side}_loss": sum(terms[side].values()) for side in terms}


def _beside_target(batch: Batch, side: str, decoded: Decoded) -> Reconstruction:
    return Reconstruction(*decoded, *(batch[f"{side}_{part}"] for part in ("target", "mask", "eyes_mouth")))
