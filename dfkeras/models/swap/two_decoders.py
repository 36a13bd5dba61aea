"""df wiring for any networks: one encoder and bottleneck, and a decoder for each person."""

from collections.abc import Callable

import keras

from dfkeras.models.batching import together
from dfkeras.models.blocks import Blocks
from dfkeras.models.swap.base import SIDES, Decoded, Swap, SwapModel, inputs_of
from dfkeras.ops import Tensor
from dfkeras.training import Batch, Noise, Terms


class TwoDecoders(SwapModel):
    """A subclass makes `encoder`, `inter`, `decoder_src` and `decoder_dst`, or overrides `encode` and `decode`."""

    @property
    def blocks(self) -> Blocks:
        return Blocks(initialization=self.settings.initialization)

    def assemble(
        self, encoder: Callable[..., Tensor], inter: Callable[..., Tensor], decoder: Callable[..., Tensor]
    ) -> None:
        """Make the four networks from functions that apply new layers."""
        picture = keras.Input((self.settings.resolution, self.settings.resolution, 3))
        self.encoder = keras.Model(picture, encoder(self.centred(picture)))
        features = keras.Input(self.encoder.output_shape[1:])
        self.inter = keras.Model(features, inter(features))
        for side in SIDES:
            code = keras.Input(self.inter.output_shape[1:])
            setattr(self, f"decoder_{side}", keras.Model(code, decoder(code)))
        self.make_discriminator()

    def centred(self, pictures: Tensor) -> Tensor:
        return 4 * pictures - 2 if self.settings.center_input else pictures

    def encode(self, pictures: Tensor) -> Tensor:
        return self.inter(self.encoder(pictures))

    def decode(self, code: Tensor, side: str) -> Decoded:
        face, mask = self.networks[f"decoder_{side}"](code)
        return face, mask

    def rebuild(self, inputs: dict[str, Tensor], noise: Noise) -> dict[str, Decoded]:
        return {side: self.decode(code, side) for side, code in together(self.encode, inputs).items()}

    def call(self, dst: Tensor) -> Swap:
        code = self.encode(dst)
        face, mask = self.decode(code, "src")
        return Swap(keras.ops.clip(face, 0, 1), mask, self.decode(code, "dst")[1])

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        sides = self.compare(batch, self.rebuild(inputs_of(batch), noise))
        terms = self.reconstruction_terms(sides)
        if self.settings.in_effect().gan_power:
            self.add_gan_terms(terms, list(sides.values()), noise)
        return terms
