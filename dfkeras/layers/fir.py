"""The FIR resampling of `dfkeras.ops` as layers. The arguments are those of the functions."""

from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np

from dfkeras import ops
from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor

_SMOOTH = (1, 3, 3, 1)


class _Fixed(keras.Layer):
    function: ClassVar[Callable[..., Tensor]]

    def __init__(self, taps: Any = _SMOOTH, *, data_format: str = "channels_last", **kwargs: Any) -> None:
        own = {key: kwargs.pop(key) for key in ("factor", "gain", "up", "down", "padding") if key in kwargs}
        super().__init__(**kwargs)
        self.taps = None if taps is None else np.asarray(taps).tolist()
        self.arguments = own | {"data_format": data_format}

    def call(self, x: Tensor) -> Tensor:
        return type(self).function(x, self.taps, **self.arguments)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        """By trying it on zeros. An unknown side gets a stand-in, and stays unknown."""
        found = self.call(keras.ops.zeros((1, *(side or 64 for side in input_shape[1:])))).shape
        return (input_shape[0], *(side and new for side, new in zip(input_shape[1:], found[1:], strict=True)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"taps": self.taps, **self.arguments}


@serializable
class UpFirDn2D(_Fixed):
    function = ops.upfirdn2d


@serializable
class Filter2D(_Fixed):
    function = ops.filter2d


@serializable
class Upsample2D(_Fixed):
    function = ops.upsample2d


@serializable
class Downsample2D(_Fixed):
    function = ops.downsample2d


class _Learned(_Fixed):
    def __init__(
        self, filters: int, size: int = 3, groups: int = 1, initializer: Any = "glorot_uniform", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.size, self.groups = filters, size, groups
        self.initializer = keras.initializers.get(initializer)

    def build(self, input_shape: Shape) -> None:
        first = self.arguments["data_format"] == "channels_first"
        shape = (self.size, self.size, input_shape[1 if first else -1] // self.groups, self.filters)
        self.kernel = self.add_weight(shape=shape, initializer=self.initializer, name="kernel")
        self.bias = self.add_weight(shape=(self.filters, *(1, 1) * first), initializer="zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        weights = keras.ops.convert_to_tensor(self.kernel)
        return type(self).function(x, weights, self.taps, **self.arguments) + keras.ops.cast(self.bias, x.dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"filters": self.filters, "size": self.size, "groups": self.groups}
        return super().get_config() | own | {"initializer": keras.initializers.serialize(self.initializer)}


@serializable
class UpsampleConv2D(_Learned):
    function = ops.upsample_conv2d


@serializable
class ConvDownsample2D(_Learned):
    function = ops.conv_downsample2d
