"""Discriminators that judge each patch of their input. All return logits."""

from collections.abc import Callable, Sequence

import keras
from keras import layers

from dfkeras.layers.convolution import Conv, Shape
from dfkeras.ops import Tensor


def patch_discriminator(
    shape: Shape, stages: Sequence[tuple[int, int]], width: int = 256, name: str | None = None
) -> keras.Model:
    """A stack of convolutions, one for each (size, stride) of `stages`, doubling in width."""
    x = picture = keras.Input(shape)
    for index, (size, stride) in enumerate(stages):
        x = layers.LeakyReLU(0.1)(Conv(width * min(2**index, 8), size, stride, name=f"down{index}")(x))
    return keras.Model(picture, Conv(1, 1, name="output")(x), name=name)


def code_discriminator(shape: Shape, name: str | None = None) -> keras.Model:
    """The patch discriminator that DeepFaceLab's "true face" applies to a bottleneck code."""
    return patch_discriminator(shape, [(4, 2)] + [(3, 2)] * (shape[0] // 8), name=name)


def unet_discriminator(shape: Shape, strides: Sequence[int], width: int = 16, name: str | None = None) -> keras.Model:
    """Returns logits for each patch and for each pixel (Schönfeld et al., arXiv:2002.12655)."""
    activate = layers.LeakyReLU(0.2)
    picture = keras.Input(shape)
    x = activate(Conv(min(width, 512), 1, name="input")(picture))
    skips = []
    for index, stride in enumerate(strides):
        skips.append((x, stride))
        x = activate(Conv(min(width * 2 ** (index + 1), 512), 3, stride, name=f"down{index}")(x))
    patches = Conv(1, 1, name="patch_output")(x)
    x = activate(Conv(x.shape[-1], 1, name="center")(x))
    for index, (skip, stride) in enumerate(reversed(skips)):
        x = layers.Conv2DTranspose(skip.shape[-1], 3, stride, padding="same", name=f"up{index}")(x)
        x = layers.Concatenate()([skip, activate(x)])
    return keras.Model(picture, [patches, Conv(1, 1, name="output")(x)], name=name)


def multi_scale(shape: Shape, tower: Callable[[Tensor], Tensor], scales: int, name: str | None = None) -> keras.Model:
    """A list of logits: `tower` makes new layers for the picture and for each halving of it."""
    x = picture = keras.Input(shape)
    logits = [tower(x)]
    for _ in range(scales - 1):
        x = layers.AveragePooling2D(3, 2, padding="same")(x)
        logits.append(tower(x))
    return keras.Model(picture, logits, name=name)
