"""A swap model whose decoder gains a second tower, which corrects the first."""

from keras import layers, ops

from dfkeras.layers import Conv
from dfkeras.layers.convolution import serializable
from dfkeras.models.blocks import flatten, to_float32, unflatten
from dfkeras.models.swap.base import Decoded
from dfkeras.models.swap.reconstruction import Reconstruction
from dfkeras.models.swap.two_decoders import TwoDecoders
from dfkeras.ops import Tensor
from dfkeras.settings.experimental_swap import StagedSettings
from dfkeras.training import Terms


@serializable
class Staged(TwoDecoders):
    """The second tower starts silent, so joining changes nothing at first. The arguments are `StagedSettings`' keys."""

    Settings = StagedSettings

    def phase_starts(self) -> list[int]:
        return [self.settings.join_at]

    def make_networks(self) -> None:
        settings, blocks, side = self.settings, self.blocks, self.settings.resolution // 16

        def encoder(x: Tensor) -> Tensor:
            for level in range(4):
                x = blocks.subpixel_down(x, settings.e_dims << level, f"down{level}")
            return flatten(x)

        def inter(x: Tensor) -> Tensor:
            for width in (settings.ae_dims, side * side * settings.ae_dims):
                x = layers.Dense(width, kernel_initializer="orthogonal")(x)
            return blocks.res(blocks.up(unflatten(x, side), 8 * settings.d_dims, "up"), "res")

        def decoder(code: Tensor) -> list[Tensor]:
            first = second = mask = code
            for level in range(3):
                first = blocks.up(first, settings.d_dims, f"first_up{level}")
                second = layers.Concatenate()([blocks.up(second, settings.d_dims, f"second_up{level}"), first])
                mask = blocks.up(mask, settings.d_mask_dims // (2 if level else 1), f"mask_up{level}")
            return [
                to_float32(Conv(3, 1, name="first_output")(first), "tanh"),
                to_float32(Conv(3, 1, 1, "zeros", name="second_output")(second), "tanh"),
                to_float32(Conv(1, 1, name="mask_output")(mask), "sigmoid"),
            ]

        self.assemble(encoder, inter, decoder)

    def decode(self, code: Tensor, side: str) -> Decoded:
        first, second, mask = self.networks[f"decoder_{side}"](code)
        return 0.5 + (ops.add(first, second) if self.phase else first) / 2, mask

    def side_terms(self, side: Reconstruction) -> Terms:
        terms = super().side_terms(side)
        return terms | {"mask": terms["mask"] / 10}
