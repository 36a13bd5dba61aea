"""AMP: a swap model whose result can be morphed from dst to src."""

from typing import Any

import numpy as np
from keras import ops

from dfkeras import losses
from dfkeras.errors import DFKerasError
from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import map_pictures, together
from dfkeras.models.swap import networks
from dfkeras.models.swap.base import Decoded, Swap, SwapModel, inputs_of, plain_terms
from dfkeras.ops import Tensor
from dfkeras.settings.swap import AMPSettings
from dfkeras.training import Batch, Noise, Terms

_PRETRAIN_KEEP = 0.25


@serializable
class AMP(SwapModel):
    """One decoder draws dst from `inter_dst`'s code, and src as more channels come from `inter_src`.

    The arguments are the keys of `AMPSettings`.
    """

    Settings = AMPSettings
    two_dssim_windows = True

    def make_networks(self) -> None:
        settings = self.settings
        self.encoder = networks.encoder(settings, "udt", "encoder", settings.ae_dims)
        self.inter_src = networks.inter(settings, "dt", "inter_src", settings.ae_dims, settings.inter_dims)
        self.inter_dst = networks.inter(settings, "dt", "inter_dst", settings.ae_dims, settings.inter_dims)
        self.inter_src.trainable = self.inter_dst.trainable = settings.train_inter
        self.decoder = networks.decoder(settings, "dt", "decoder", self.inter_src.output_shape[1:])
        self.make_discriminator()

    def src_channels(self, noise: Noise) -> Tensor:
        """For each sample, a random `morph_factor` of the channels."""
        channels = self.settings.inter_dims
        shuffled = ops.argsort(noise.uniform(1, 1, channels), axis=-1)
        return shuffled < int(channels * self.settings.morph_factor)

    def rebuild(self, inputs: dict[str, Tensor], noise: Noise) -> dict[str, Decoded]:
        features = together(self.encoder, inputs)
        codes = together(self.inter_dst, features)
        if "src" in codes:
            codes["src"] = ops.where(self.src_channels(noise), self.inter_src(features["src"]), codes["src"])
        return together(self.decoder, codes)

    def call(self, dst: Tensor, morph: Tensor = 1.0) -> Swap:
        features, channels = self.encoder(dst), self.settings.inter_dims
        dst_code = self.inter_dst(features)
        from_src = ops.arange(channels, dtype="float32") < ops.floor(channels * ops.cast(morph, "float32"))
        face, mask = self.decoder(ops.where(from_src, self.inter_src(features), dst_code))
        return Swap(face, mask, self.decoder(dst_code)[1])

    def swap(self, images: Any, morph: float = 1.0) -> Swap:
        """As for the other families; `morph` goes from 0 (dst unchanged) to 1 (all src)."""
        if not 0 <= morph <= 1:
            raise DFKerasError(f"morph should be between 0 and 1, not {morph}.")
        return map_pictures(self, self.call, images, float(morph))

    def example_inputs(self) -> dict[str, Any]:
        return super().example_inputs() | {"morph": np.asarray([0.65], "float32")}

    def _pretraining_rebuild(self, batch: Batch, noise: Noise) -> dict[str, Decoded]:
        """Only dst learns, from a code with most of its channels dropped."""
        code = self.inter_dst(self.encoder(batch["dst_input"]))
        kept = noise.uniform(1, 1, self.settings.inter_dims) < _PRETRAIN_KEEP
        return {"dst": self.decoder(code * ops.cast(kept, code.dtype))}

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        if self.settings.pretrain:
            return plain_terms(batch, self._pretraining_rebuild(batch, noise))
        return super().held_out_terms(batch, noise)

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        if self.settings.pretrain:
            decoded = self._pretraining_rebuild(batch, noise)
        else:
            decoded = self.rebuild(inputs_of(batch), noise)
        sides = self.compare(batch, decoded)
        terms, dst = self.reconstruction_terms(sides), sides["dst"]
        smoothness = 1e-6 * losses.total_variation(dst.face * (1 - dst.weight))
        terms["generator"]["background"] = 0.1 * dst.background_error() + smoothness
        if self.settings.in_effect().gan_power:
            self.add_gan_terms(terms, [sides["src"], dst], noise)
        return terms
