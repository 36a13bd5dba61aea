"""A swap model for whole heads."""

import keras
from keras import layers, ops

from dfkeras import losses
from dfkeras.layers import Conv, patch_discriminator
from dfkeras.layers.convolution import serializable
from dfkeras.models.blocks import flatten, to_float32, unflatten
from dfkeras.models.swap.reconstruction import Reconstruction
from dfkeras.models.swap.two_decoders import TwoDecoders
from dfkeras.ops import Tensor
from dfkeras.settings.experimental_swap import HeadSettings
from dfkeras.training import Noise, Terms


@serializable
class Head(TwoDecoders):
    """Five halvings, and a discriminator for each person. The arguments are the keys of `HeadSettings`."""

    Settings = HeadSettings

    def make_networks(self) -> None:
        settings, blocks, side = self.settings, self.blocks, self.settings.resolution // 32
        refine = blocks.up_down_res if settings.up_down_blocks else blocks.res

        def encoder(x: Tensor) -> Tensor:
            for level, factor in enumerate((1, 2, 4, 8, 8)):
                x = blocks.down(x, factor * settings.e_dims, f"down{level}")
            return flatten(x)

        def inter(x: Tensor) -> Tensor:
            x = layers.Dense(side * side * settings.ae_dims)(layers.Dense(settings.ae_dims)(x))
            return blocks.up(unflatten(x, side), 2 * settings.ae_dims, "up")

        def decoder(code: Tensor) -> list[Tensor]:
            face = mask = code
            for level, factor in enumerate((8, 4, 2, 1)):
                face = refine(blocks.up(face, factor * settings.d_dims, f"up{level}"), f"res{level}")
                mask = blocks.up(mask, factor * settings.d_mask_dims, f"mask_up{level}")
            face = to_float32(Conv(3, 1, name="output")(face), "sigmoid")
            if not settings.learn_mask:
                return [face, ops.ones_like(face[..., :1])]
            return [face, to_float32(Conv(1, 1, name="mask_output")(mask), "sigmoid")]

        self.assemble(encoder, inter, decoder)

    def make_discriminator(self) -> None:
        """One network of two towers, for src's picture and dst's joined along the channels."""
        settings = self.settings.in_effect()
        if settings.gan_power:
            shape, stages = (settings.resolution,) * 2, [(3, stride) for stride in settings.gan_strides]
            both = keras.Input((*shape, 6))
            towers = [patch_discriminator((*shape, 3), stages, settings.gan_dims, name) for name in ("src", "dst")]
            self.gan = keras.Model(both, [towers[0](both[..., :3]), towers[1](both[..., 3:])])

    def add_gan_terms(self, terms: dict[str, Terms], judged: list[Reconstruction], noise: Noise) -> None:
        real, fake = (ops.concatenate([side.compared[at] for side in judged], -1) for at in range(2))
        fooling, judging = losses.contest(self.gan, real, fake, self.settings.gan_type, noise.uniform)
        terms["generator"]["gan"] = self.settings.gan_power * fooling
        terms["gan"] = {"gan_discriminator": judging / 2}

    def side_terms(self, side: Reconstruction) -> Terms:
        return {
            name: term for name, term in super().side_terms(side).items() if name != "mask" or self.settings.learn_mask
        }
