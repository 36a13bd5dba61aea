"""Reusable, serialisable Keras layers, initialisers and discriminators."""

from dfkeras.layers.attention import SelfAttention
from dfkeras.layers.convolution import Conv, SubpixelOutput
from dfkeras.layers.discriminators import code_discriminator, multi_scale, patch_discriminator, unet_discriminator
from dfkeras.layers.fir import ConvDownsample2D, Downsample2D, Filter2D, UpFirDn2D, Upsample2D, UpsampleConv2D
from dfkeras.layers.history import ImagePool
from dfkeras.layers.initializers import ICNR, ConvolutionAware
from dfkeras.layers.normalization import FRN, TLU, AdaIN, InstanceNorm, PixelNorm
from dfkeras.layers.resampling import BlurPool, DepthToSpace, SpaceToDepth

__all__ = [
    "FRN",
    "ICNR",
    "TLU",
    "AdaIN",
    "BlurPool",
    "Conv",
    "ConvDownsample2D",
    "ConvolutionAware",
    "DepthToSpace",
    "Downsample2D",
    "Filter2D",
    "ImagePool",
    "InstanceNorm",
    "PixelNorm",
    "SelfAttention",
    "SpaceToDepth",
    "SubpixelOutput",
    "UpFirDn2D",
    "Upsample2D",
    "UpsampleConv2D",
    "code_discriminator",
    "multi_scale",
    "patch_discriminator",
    "unet_discriminator",
]
