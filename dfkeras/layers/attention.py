"""Self-attention over the positions of a map."""

from typing import Any

import keras
from keras import ops

from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor


@serializable
class SelfAttention(keras.Layer):
    """SAGAN's block (Zhang et al., arXiv:1805.08318), which starts as the identity.

    With `pooled`, keys and values are max-pooled to a quarter of the positions.
    """

    def __init__(self, pooled: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pooled = pooled

    def build(self, input_shape: Shape) -> None:
        def dense(name: str, inputs: int, outputs: int) -> keras.Layer:
            layer = keras.layers.Dense(outputs, name=name, dtype=self.dtype_policy)
            layer.build((None, inputs))
            return layer

        channels = input_shape[-1]
        narrow, values = max(1, channels // 8), max(1, channels // 2) if self.pooled else channels
        self.query, self.key = dense("query", channels, narrow), dense("key", channels, narrow)
        self.value, self.project = dense("value", channels, values), dense("project", values, channels)
        self.attend = keras.layers.Attention(dtype=self.dtype_policy)  # unscaled, as in the paper
        self.gain = self.add_weight(shape=(), initializer="zeros", name="gain")

    def call(self, x: Tensor) -> Tensor:
        queries, keys, values = self.query(x), self.key(x), self.value(x)
        if self.pooled:
            keys, values = (ops.max_pool(each, 2, data_format="channels_last") for each in (keys, values))
        rows = [
            ops.reshape(each, (-1, each.shape[1] * each.shape[2], each.shape[3])) for each in (queries, values, keys)
        ]
        return x + self.gain * ops.reshape(self.project(self.attend(rows)), (-1, *x.shape[1:]))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pooled": self.pooled}
