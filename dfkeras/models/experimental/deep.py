"""A swap model with no dense layer."""

from dfkeras.layers import Conv
from dfkeras.layers.convolution import serializable
from dfkeras.models.blocks import to_float32
from dfkeras.models.swap.two_decoders import TwoDecoders
from dfkeras.ops import Tensor
from dfkeras.settings.experimental_swap import DeepSettings


@serializable
class Deep(TwoDecoders):
    """Halves the picture down to one pixel, and doubles it back. The arguments are the keys of `DeepSettings`."""

    Settings = DeepSettings

    def make_networks(self) -> None:
        settings, blocks, levels = self.settings, self.blocks, self.settings.resolution.bit_length() - 1

        def encoder(x: Tensor) -> Tensor:
            for level in range(levels):
                x = blocks.down(x, min(settings.e_dims << level, 1024), f"down{level}", size=3)
                x = blocks.res(x, f"res{level}", slope=0.1)
            return x

        def inter(x: Tensor) -> Tensor:
            x = Conv(x.shape[-1], 1, name="expand")(Conv(settings.ae_dims, 1, name="code")(x))
            for level in range(2):
                x = blocks.up(x, x.shape[-1] // 2, f"up{level}")
            return x

        def decoder(code: Tensor) -> list[Tensor]:
            face = mask = code
            for level in range(levels - 2):
                face = blocks.up(face, max(face.shape[-1] // 2, 4), f"up{level}")
                for index in range(3):
                    face = blocks.res(face, f"res{level}_{index}", widening=8, slope=0.1)
                mask = blocks.up(mask, settings.d_mask_dims << levels - 3 - level, f"mask_up{level}")
            heads = Conv(3, 1, name="output")(face), Conv(1, 1, name="mask_output")(mask)
            return [to_float32(head, "sigmoid") for head in heads]

        self.assemble(encoder, inter, decoder)
