"""The building blocks of DeepFaceLab's networks, for Keras' functional API."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras.layers import ICNR, Conv, DepthToSpace, SpaceToDepth
from dfkeras.layers.convolution import serializable
from dfkeras.ops import Tensor


@serializable
def x_cos_x(x: Tensor) -> Tensor:
    return x * ops.cos(x)


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Down, Up and Res, with one choice of activation and of first weights."""

    cosine: bool = False
    initialization: str = "glorot"

    def down(self, x: Tensor, width: int, name: str, size: int = 5) -> Tensor:
        return self.activate(Conv(width, size, 2, self.initializer(), name=name)(x), 0.1)

    def subpixel_down(self, x: Tensor, width: int, name: str) -> Tensor:
        return SpaceToDepth()(self.activate(Conv(width // 4, 5, 1, self.initializer(), name=name)(x), 0.1))

    def up(self, x: Tensor, width: int, name: str) -> Tensor:
        start = "glorot_uniform" if self.initialization == "glorot" else ICNR(1.0, distribution="uniform")
        return DepthToSpace()(self.activate(Conv(4 * width, 3, 1, start, name=name)(x), 0.1))

    def res(self, x: Tensor, name: str, widening: int = 1, slope: float = 0.2) -> Tensor:
        width = x.shape[-1]
        branch = self.activate(Conv(widening * width, 3, 1, self.initializer(), name=f"{name}_conv1")(x), slope)
        return self.activate(x + Conv(width, 3, 1, self.initializer(0.01), name=f"{name}_conv2")(branch), slope)

    def up_down_res(self, x: Tensor, name: str) -> Tensor:
        width = x.shape[-1]
        branch = self.res(self.up(x, width, f"{name}_up"), name)
        return self.activate(x + Conv(width, 5, 2, self.initializer(0.01), name=f"{name}_down")(branch), 0.2)

    def activate(self, x: Tensor, slope: float) -> Tensor:
        return (layers.Activation(x_cos_x) if self.cosine else layers.LeakyReLU(slope))(x)

    def initializer(self, variance: float = 1.0) -> Any:
        if self.initialization == "glorot":
            return "glorot_uniform"
        return keras.initializers.VarianceScaling(variance, distribution="uniform")


def flatten(x: Tensor) -> Tensor:
    """Channel by channel, the order that DeepFaceLab's dense weights expect."""
    return layers.Flatten(data_format="channels_last")(layers.Permute((3, 1, 2))(x))


def unflatten(x: Tensor, side: int) -> Tensor:
    return layers.Permute((2, 3, 1))(layers.Reshape((-1, side, side))(x))


def imagenet_scaled(picture: Tensor) -> Tensor:
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    return layers.Rescaling((1 / deviation).tolist(), (-mean / deviation).tolist())(picture)


def to_float32(x: Tensor, activation: str | None = None) -> Tensor:
    return layers.Activation(activation, dtype="float32")(x)
