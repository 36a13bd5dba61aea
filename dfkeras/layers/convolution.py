"""Convolution layers."""

from typing import Any

import keras
from keras import ops

from dfkeras.ops import Tensor, conv2d, depth_to_space

Shape = tuple[Any, ...]
serializable = keras.saving.register_keras_serializable("dfkeras")


@serializable
class Conv(keras.Layer):
    """A convolution after `margin` pixels on every side, by default `size // 2`, at any stride.

    They are zeros, or with `reflect` a mirror image. Under `dfkeras.ops.cpu_kernels` it takes
    Winograd's shortcut where that is quicker.
    """

    def __init__(
        self, filters: int, size: int = 3, stride: int = 1, initializer: Any = "glorot_uniform", *,
        margin: int | None = None, reflect: bool = False, use_bias: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(**kwargs)
        self.filters, self.size, self.stride, self.use_bias = filters, size, stride, use_bias
        self.margin, self.reflect = size // 2 if margin is None else margin, reflect
        self.initializer = keras.initializers.get(initializer)

    def build(self, input_shape: Shape) -> None:
        shape = (self.size, self.size, input_shape[-1], self.filters)
        self.kernel = self.add_weight(shape=shape, initializer=self.initializer, name="kernel")
        if self.use_bias:
            self.bias = self.add_weight(shape=(self.filters,), initializer="zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        y = conv2d(x, ops.convert_to_tensor(self.kernel), self.stride, self.margin, self.reflect)
        return y + self.bias if self.use_bias else y

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sides = [side and (side + 2 * self.margin - self.size) // self.stride + 1 for side in input_shape[1:3]]
        return (input_shape[0], *sides, self.filters)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("filters", "size", "stride", "margin", "reflect", "use_bias")}
        return super().get_config() | own | {"initializer": keras.initializers.serialize(self.initializer)}


@serializable
class SubpixelOutput(keras.Layer):
    """An RGB picture of twice the size: one convolution for each pixel of a 2x2 cell.

    The first is 1x1 and the rest 3x3, as in DeepFaceLab. They run as one, to read the input once.
    """

    def __init__(self, tied_start: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tied_start = tied_start
        self.corners = [Conv(3, size, name=f"corner{index}") for index, size in enumerate((1, 3, 3, 3))]

    def build(self, input_shape: Shape) -> None:
        for corner in self.corners:
            corner.build(input_shape)
        if self.tied_start:  # equal corners start without a chequered pattern
            for corner in self.corners[1:]:
                corner.kernel.assign(self._first_as_3x3())

    def _first_as_3x3(self) -> Tensor:
        return ops.pad(self.corners[0].kernel, ((1, 1), (1, 1), (0, 0), (0, 0)))

    def call(self, x: Tensor) -> Tensor:
        kernel = ops.concatenate([self._first_as_3x3(), *(corner.kernel for corner in self.corners[1:])], -1)
        bias = ops.concatenate([corner.bias for corner in self.corners])
        return depth_to_space(conv2d(x, kernel) + bias)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], 2 * input_shape[1], 2 * input_shape[2], 3)
