"""The encoder, bottleneck and decoder that SAEHD, Quick96 and AMP are made of."""

import keras
from keras import layers

from dfkeras.layers import Conv, PixelNorm, SubpixelOutput
from dfkeras.models.blocks import Blocks, flatten, to_float32, unflatten
from dfkeras.settings.swap import SwapSettings


def _blocks(settings: SwapSettings, options: str) -> Blocks:
    return Blocks(cosine="c" in options, initialization=settings.initialization)


def encoder(settings: SwapSettings, options: str, name: str, code_size: int | None = None) -> keras.Model:
    """A picture to a flat code, through a dense layer if `code_size` is given."""
    blocks, deep = _blocks(settings, options), "t" in options
    x = picture = keras.Input((settings.resolution, settings.resolution, 3))
    if settings.center_input:
        x = layers.Rescaling(4.0, -2.0)(x)
    for level, factor in enumerate((1, 2, 4, 8, 8) if deep else (1, 2, 4, 8), start=1):
        x = blocks.down(x, factor * settings.e_dims, f"down{level}")
        if deep and level in (1, 5):
            x = blocks.res(x, f"res{level}")
    x = flatten(x)
    if "u" in options:
        x = PixelNorm()(x)
    if code_size:
        x = layers.Dense(code_size, name="dense1")(x)
    return keras.Model(picture, x, name=name)


def inter(
    settings: SwapSettings, options: str, name: str, inputs: int, width: int, code_size: int | None = None
) -> keras.Model:
    """A flat code to a small map of `width` channels, through a bottleneck of `code_size`."""
    blocks, side = _blocks(settings, options), settings.resolution // (32 if "d" in options else 16)
    x = code = keras.Input((inputs,))
    if code_size:
        x = layers.Dense(code_size, kernel_initializer=blocks.initializer(), name="dense1")(x)
    x = layers.Dense(side * side * width, kernel_initializer=blocks.initializer(), name="dense2")(x)
    x = unflatten(x, side)
    if "t" not in options:
        x = blocks.up(x, width, "up1")
    return keras.Model(code, x, name=name)


def decoder(settings: SwapSettings, options: str, name: str, shape: tuple[int, ...]) -> keras.Model:
    """A map to an RGB picture and a mask, by two independent branches."""
    blocks, doubled = _blocks(settings, options), "d" in options
    factors = (8, 8, 4, 2) if "t" in options else (8, 4, 2)
    face = mask = code = keras.Input(shape)
    for level, factor in enumerate(factors):
        face = blocks.res(blocks.up(face, factor * settings.d_dims, f"up{level}"), f"res{level}")
    if doubled:
        face = SubpixelOutput(tied_start=settings.initialization == "icnr", name="output")(face)
    else:
        face = Conv(3, 1, name="output")(face)
    for level, factor in enumerate((*factors, 1) if doubled else factors):
        mask = blocks.up(mask, factor * settings.d_mask_dims, f"mask_up{level}")
    mask = Conv(1, 1, name="mask_output")(mask)
    return keras.Model(code, [to_float32(face, "sigmoid"), to_float32(mask, "sigmoid")], name=name)
