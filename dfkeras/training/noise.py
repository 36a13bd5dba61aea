"""The random numbers of a training step."""

import itertools
import math

import tensorflow as tf

from dfkeras.ops import Tensor, keyed_uniform


class Noise:
    """Random numbers that depend only on the seed, the step and a sample's place in the whole batch.

    Draws are numbered from `first_draw`, so two of these that start far apart are independent.
    """

    def __init__(self, seed: int, step: Tensor, places: Tensor, first_draw: int = 0) -> None:
        self._keys = (seed, step)
        self.places = places
        self._draws = itertools.count(first_draw)

    def uniform(self, *shape: int) -> Tensor:
        """New values in [0, 1), shaped (samples, *shape)."""
        size = math.prod(shape)
        positions = self.places[:, None] * size + tf.range(size)
        return tf.reshape(keyed_uniform(positions, *self._keys, next(self._draws)), (-1, *shape))

    def normal(self, *shape: int) -> Tensor:
        return tf.math.ndtri(tf.maximum(self.uniform(*shape), 2.0**-25))
