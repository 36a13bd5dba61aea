"""The two U-Nets. Each maps an RGB picture to one logit a pixel."""

import keras
from keras import layers

from dfkeras.layers import FRN, TLU, BlurPool, Conv
from dfkeras.models.blocks import flatten, imagenet_scaled, to_float32, unflatten
from dfkeras.ops import Tensor


def xseg(resolution: int, width: int, skips: bool, name: str) -> keras.Model:
    """Six levels around a dense bottleneck. Without `skips`, all must pass through that."""

    def block(x: Tensor, filters: int, name: str, up: bool = False) -> Tensor:
        convolution = layers.Conv2DTranspose(filters, 3, 2, "same", name=name) if up else Conv(filters, name=name)
        return TLU(name=f"{name}_tlu")(FRN(name=f"{name}_frn")(convolution(x)))

    x = picture = keras.Input((resolution, resolution, 3))
    levels = []
    for level, (factor, depth, pool) in enumerate(((1, 2, 4), (2, 2, 3), (4, 2, 2), *[(8, 3, 2)] * 3)):
        for index in range(1, depth + 1):
            x = block(x, factor * width, f"conv{level}{index}")
        levels.append((level, x, depth))
        x = BlurPool(pool)(x)
    side, channels = x.shape[2:]
    x = layers.Dense(side * side * channels, name="dense2")(layers.Dense(512, name="dense1")(flatten(x)))
    x = unflatten(x, side)
    for level, skip, depth in reversed(levels):
        x = block(x, min(skip.shape[-1], 4 * width), f"up{level}", up=True)
        x = layers.Concatenate()([x, skip if skips else layers.Rescaling(0.0)(skip)])
        for index in range(depth, 0, -1):
            x = block(x, skip.shape[-1], f"uconv{level}{index}")
    return keras.Model(picture, to_float32(Conv(1, name="output")(x)), name=name)


VGG11_STAGES = ((1,), (2,), (4, 4), (8, 8), (8, 8))


def ternaus(resolution: int, width: int, name: str) -> keras.Model:
    """A VGG-11 encoder and a light decoder (Iglovikov and Shvets, arXiv:1801.05746)."""
    picture = keras.Input((resolution, resolution, 3))
    x, skips = imagenet_scaled(picture), []
    for stage, factors in enumerate(VGG11_STAGES):
        for index, factor in enumerate(factors):
            x = layers.ReLU()(Conv(factor * width, initializer="he_uniform", name=f"vgg{stage}{index}")(x))
        skips.append(x)
        x = BlurPool(3)(x)
    x = Conv(8 * width, name="center")(x)
    for stage, skip in reversed(list(enumerate(skips))):
        up = layers.Conv2DTranspose(skip.shape[-1] // 2, 3, 2, "same", activation="relu", name=f"up{stage}")
        x = layers.ReLU()(Conv(skip.shape[-1], name=f"join{stage}")(layers.Concatenate()([up(x), skip])))
    return keras.Model(picture, to_float32(Conv(1, name="output")(x)), name=name)
