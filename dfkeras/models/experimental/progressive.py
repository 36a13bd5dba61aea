"""A swap model that grows from 4 pixels, after Karras et al., arXiv:1710.10196."""

import keras
from keras import layers, ops

from dfkeras import losses
from dfkeras.layers import Conv, PixelNorm
from dfkeras.layers.convolution import serializable
from dfkeras.models.swap.base import SIDES, Decoded
from dfkeras.models.swap.reconstruction import Reconstruction, dssim_windows
from dfkeras.models.swap.two_decoders import TwoDecoders
from dfkeras.ops import Tensor
from dfkeras.settings.experimental_swap import ProgressiveSettings
from dfkeras.training import Terms


def _shrunk(x: Tensor, side: int) -> Tensor:
    return ops.average_pool(x, x.shape[1] // side, data_format="channels_last") if x.shape[1] > side else x


def _enlarged(x: Tensor, side: int) -> Tensor:
    return ops.image.resize(x, (side, side), "nearest", data_format="channels_last") if x.shape[1] < side else x


@serializable
class Progressive(TwoDecoders):
    """Phase n works at 4 * 2^n pixels. The arguments are the keys of `ProgressiveSettings`."""

    Settings = ProgressiveSettings

    @property
    def levels(self) -> int:
        return int(self.settings.resolution.bit_length()) - 2

    def phase_starts(self) -> list[int]:
        return [level * self.settings.stage_steps for level in range(1, self.levels)]

    def make_networks(self) -> None:
        settings, start = self.settings, lambda: self.blocks.initializer(2.0)
        widths = [min(settings.e_dims << self.levels - 1 - level, 512) for level in range(self.levels)]

        def chain(name: str, side: int, channels: int, *parts: keras.Layer) -> None:
            setattr(self, name, keras.Sequential([keras.Input((side, side, channels)), *parts]))

        def convs(*filters: int, size: int = 3) -> list[keras.Layer]:
            return [layer for each in filters for layer in (Conv(each, size, 1, start()), layers.LeakyReLU(0.2))]

        code = [layers.Flatten(), PixelNorm(), layers.Dense(settings.ae_dims), layers.Dense(16 * widths[0])]
        chain("inter", 4, widths[0], *code, layers.Reshape((4, 4, -1)))
        for level, width in enumerate(widths):
            side, below = 4 << level, widths[max(level - 1, 0)]
            chain(f"read{level}", side, 3, *convs(width, size=1))
            chain(f"down{level}", side, width, *convs(width, below), *[layers.MaxPooling2D()] * bool(level))
            for owner in {self._owner(level, person): None for person in SIDES}:
                chain(f"up{level}_{owner}", side, below, *convs(width, width))
            for person in SIDES:
                chain(f"draw{level}_{person}", side, width, Conv(4, 1), layers.Activation("sigmoid", dtype="float32"))
        self.make_discriminator()

    def _owner(self, level: int, person: str) -> str:
        return "both" if level < self.settings.shared_levels else person

    def _faded(self, old: Tensor, new: Tensor) -> Tensor:
        share = ops.minimum(ops.cast(self.step, "float32") / self.settings.stage_steps - self.phase, 1)
        return old + ops.cast(share, old.dtype) * (new - old)

    def encode(self, pictures: Tensor) -> Tensor:
        nets, top = self.networks, self.phase
        pictures = _shrunk(self.centred(pictures), 4 << top)
        x = nets[f"down{top}"](nets[f"read{top}"](pictures))
        if top:
            x = self._faded(nets[f"read{top - 1}"](_shrunk(pictures, 2 << top)), x)
        for level in reversed(range(top)):
            x = nets[f"down{level}"](x)
        return self.inter(x)

    def decode(self, code: Tensor, side: str) -> Decoded:
        """At the full resolution, whatever the phase."""
        nets, top, features = self.networks, self.phase, [code]
        for level in range(top + 1):
            features.append(nets[f"up{level}_{self._owner(level, side)}"](_enlarged(features[-1], 4 << level)))
        drawn = nets[f"draw{top}_{side}"](features[-1])
        if top:
            drawn = self._faded(_enlarged(nets[f"draw{top - 1}_{side}"](features[-2]), 4 << top), drawn)
        drawn = _enlarged(drawn, self.settings.resolution)
        return drawn[..., :3], drawn[..., 3:]

    def side_terms(self, side: Reconstruction) -> Terms:
        size = 4 << self.phase
        target, face, target_mask, mask = (_shrunk(x, size) for x in (*side.compared, side.target_mask, side.mask))
        terms = {"mse": 10 * losses.mse(target, face), "mask": losses.mse(target_mask, mask)}
        if windows := dssim_windows(size)[: max(0, self.phase - 1)]:
            terms["dssim"] = sum(5 * losses.dssim(target, face, window) for window in windows)
        return terms | ({"eyes_mouth": side.eyes_mouth_error()} if self.settings.eyes_mouth_prio else {})
