"""A memory of generated pictures, so that a discriminator does not forget old mistakes."""

from typing import Any

import keras
from keras import ops

from dfkeras.layers.convolution import Shape, serializable
from dfkeras.ops import Tensor, keyed_uniform


@serializable
class ImagePool(keras.Layer):
    """Holds `size` pictures (Shrivastava et al., arXiv:1612.07828).

    Once it is full, half of the new pictures change places with a stored one. Which do depends only
    on the step and on `places`, each picture's position in the whole batch. Calling the layer
    reads; `store` writes, and takes the whole batch.
    """

    def __init__(self, size: int, shape: Shape, seed: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.size, self.shape, self.seed = size, tuple(shape), seed
        self.stored = self.add_weight(shape=(size, *shape), initializer="zeros", trainable=False, name="stored")
        self.count = self.add_weight(shape=(), initializer="zeros", dtype="int64", trainable=False, name="count")
        self.built = True

    def _exchange(self, places: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """Each picture's slot, no two of a batch alike, and whether it swaps with what is there."""
        count, is_full = ops.cast(self.count, "int32"), self.count >= self.size
        start = ops.where(is_full, ops.cast(keyed_uniform(0, self.seed, step, 0) * self.size, "int32"), count)
        swaps = is_full & (keyed_uniform(places, self.seed, step, 1) < 0.5) & (places < self.size)
        return ops.mod(start + places, self.size), swaps

    def call(self, pictures: Tensor, places: Tensor, step: Tensor) -> Tensor:
        slots, swaps = self._exchange(places, step)
        return ops.where(swaps[:, None, None, None], ops.take(self.stored, slots, axis=0), pictures)

    def store(self, pictures: Tensor, step: Tensor) -> None:
        pictures = pictures[: self.size]
        slots, swaps = self._exchange(ops.arange(pictures.shape[0], dtype="int32"), step)
        enters = (swaps | (self.count < self.size))[:, None, None, None]
        rows = ops.where(enters, pictures, ops.take(self.stored, slots, axis=0))
        self.stored.assign(ops.scatter_update(ops.convert_to_tensor(self.stored), slots[:, None], rows))
        self.count.assign(ops.minimum(self.count + pictures.shape[0], self.size))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "shape": self.shape, "seed": self.seed}
