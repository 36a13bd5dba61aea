"""Halving and doubling the size of a map."""

import math
from typing import Any

import keras
import numpy as np

from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor, depth_to_space, space_to_depth, upfirdn2d


@serializable
class DepthToSpace(keras.Layer):
    """(N, H, W, 4C) to (N, 2H, 2W, C)."""

    def call(self, x: Tensor) -> Tensor:
        return depth_to_space(x)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, height, width, channels = input_shape
        return (batch, 2 * height, 2 * width, channels // 4)


@serializable
class SpaceToDepth(keras.Layer):
    """(N, 2H, 2W, C) to (N, H, W, 4C)."""

    def call(self, x: Tensor) -> Tensor:
        return space_to_depth(x)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, height, width, channels = input_shape
        return (batch, height // 2, width // 2, 4 * channels)


@serializable
class BlurPool(keras.Layer):
    """Halves a map through a binomial filter of `size` taps (Zhang, arXiv:1904.11486)."""

    def __init__(self, size: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size

    def call(self, x: Tensor) -> Tensor:
        taps = np.array([math.comb(self.size - 1, index) for index in range(self.size)], "float32")
        return upfirdn2d(x, taps / taps.sum(), down=2, padding=((self.size - 1) // 2, self.size // 2))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = [side and (side + 1) // 2 for side in input_shape[1:3]]
        return (input_shape[0], *sides, input_shape[3])
