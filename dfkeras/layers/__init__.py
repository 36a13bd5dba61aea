"""Reusable, serialisable Keras layers, initialisers and discriminators. All are channels-last."""

from dfkeras.layers.convolution import Conv, SubpixelOutput
from dfkeras.layers.discriminators import code_discriminator, patch_discriminator, unet_discriminator
from dfkeras.layers.initializers import ICNR, ConvolutionAware
from dfkeras.layers.normalization import FRN, TLU, PixelNorm
from dfkeras.layers.resampling import BlurPool, DepthToSpace

__all__ = [
    "FRN",
    "ICNR",
    "TLU",
    "BlurPool",
    "Conv",
    "ConvolutionAware",
    "DepthToSpace",
    "PixelNorm",
    "SubpixelOutput",
    "code_discriminator",
    "patch_discriminator",
    "unet_discriminator",
]
