"""Momentum with its strongest directions levelled."""

import math
from typing import Any

import keras
import tensorflow as tf

from dfkeras.layers.convolution import serializable
from dfkeras.ops import Tensor
from dfkeras.optimizers.fusing import fused
from dfkeras.optimizers.replicas import sum_over_replicas

_KERNEL_GAIN = 20  # makes a good rate about the same number as it is for Adam
_NARROWEST = 8
_WIDEST_RATIO = 300  # between the strongest direction and the weakest that is trusted


@serializable
class Spectral(keras.Optimizer):
    """Gives the `rank` strongest directions of each kernel's momentum one common step length.

    A few directions dominate a kernel's gradient, and they limit the rate for all the rest. Muon
    levels every singular value, at a cost that grows with the cube of the width. Levelling only the
    largest, which one round of orthogonal iteration a step keeps track of, gains most of that at a
    cost like Adam's. The step has a fixed spectral norm, so one rate suits all widths. Biases and
    very narrow kernels get Adam.
    """

    def __init__(
        self, learning_rate: Any = 5e-4, beta_1: float = 0.9, beta_2: float = 0.99, rank: int = 32, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta_1, self.beta_2, self.rank = beta_1, beta_2, rank

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.momentums = self.add_optimizer_variables(variables, "momentum")
        self.scalings = [self._add_scaling(variable) for variable in variables]

    def _add_scaling(self, variable: keras.Variable) -> keras.Variable:
        if not _is_kernel(variable):
            return self.add_variable_from_reference(variable, "energy")
        outputs = variable.shape[-1]
        shape = (outputs, min(self.rank, outputs, math.prod(variable.shape[:-1])))
        name = f"{variable.path.replace('/', '_')}_directions"
        return self.add_variable(shape, keras.initializers.RandomNormal(seed=0), name=name)

    def _backend_update_step(self, grads: list[Tensor], variables: list[keras.Variable], learning_rate: Tensor) -> None:
        """All kernels in step, so that their small factorisations are one operation."""
        rate, kernels, sketches = tf.convert_to_tensor(learning_rate), [], []
        for gradient, variable in zip(sum_over_replicas(grads), variables, strict=True):
            fused(self._update_momentum, variable, gradient)
            if _is_kernel(variable):
                kernels.append(variable)
                sketches.append(
                    tf.matmul(self._matrix(variable), self.scalings[self._get_variable_index(variable)].value)
                )
            else:
                self._update_as_adam(variable, gradient, rate)
        for variable, basis in zip(kernels, _orthonormal(sketches) if kernels else [], strict=True):
            self._update_kernel(variable, basis, rate)

    def _update_momentum(self, variable: keras.Variable, gradient: Tensor) -> None:
        momentum = self.momentums[self._get_variable_index(variable)]
        self.assign(momentum, self.beta_1 * momentum + (1 - self.beta_1) * gradient)

    def _matrix(self, variable: keras.Variable) -> Tensor:
        return tf.reshape(self.momentums[self._get_variable_index(variable)], (-1, variable.shape[-1]))

    def _update_as_adam(self, variable: keras.Variable, gradient: Tensor, rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        energy = self.beta_2 * self.scalings[index] + (1 - self.beta_2) * tf.square(gradient)
        self.assign(self.scalings[index], energy)
        warmth = 1 - self.beta_2 ** tf.cast(self.iterations + 1, "float32")
        self.assign_sub(variable, rate * self.momentums[index] / (tf.sqrt(energy / warmth) + 1e-7))

    def _update_kernel(self, variable: keras.Variable, basis: Tensor, rate: Tensor) -> None:
        """Cut the momentum's components along `basis` down to the weakest of them, and step."""
        matrix = self._matrix(variable)
        components = tf.matmul(basis, matrix, transpose_a=True)
        strengths = tf.norm(components, axis=1, keepdims=True) + 1e-15
        # While the basis is still catching up, what it misses may be stronger than what it holds.
        missed = tf.maximum(2 * tf.nn.l2_loss(matrix) - 2 * tf.nn.l2_loss(strengths), 0) / min(matrix.shape)
        level = tf.reduce_max([tf.reduce_min(strengths), tf.reduce_max(strengths) / _WIDEST_RATIO, tf.sqrt(missed)])
        # A trace of the old directions keeps them alive through steps with no gradient.
        directions = self.scalings[self._get_variable_index(variable)]
        self.assign(directions, tf.math.l2_normalize(tf.transpose(components / level) + 0.01 * directions, axis=0))
        excess = tf.matmul(basis, components * tf.maximum(1 - level / strengths, 0))
        fused(self._step, variable, excess, _KERNEL_GAIN * rate / level)

    def _step(self, variable: keras.Variable, excess: Tensor, length: Tensor) -> None:
        self.assign_sub(variable, tf.reshape(length * (self._matrix(variable) - excess), variable.shape))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"beta_1": self.beta_1, "beta_2": self.beta_2, "rank": self.rank}


def _is_kernel(variable: keras.Variable) -> bool:
    shape = tuple(variable.shape)
    return len(shape) > 1 and min(shape[-1], math.prod(shape[:-1])) >= _NARROWEST


def _orthonormal(matrices: list[Tensor]) -> list[Tensor]:
    """Gram-Schmidt on the columns of each matrix, by a Cholesky factorisation."""
    rank = max(matrix.shape[1] for matrix in matrices)
    grams = tf.stack([tf.pad(tf.matmul(x, x, transpose_a=True), [(0, rank - x.shape[1])] * 2) for x in matrices])
    scales = tf.math.rsqrt(tf.linalg.diag_part(grams) + 1e-30)[:, None]
    # The margin covers columns that depend on each other, and a GPU's rounded products.
    triangles = tf.linalg.cholesky(grams * scales * tf.linalg.matrix_transpose(scales) + 1e-3 * tf.eye(rank))
    inverses = tf.linalg.triangular_solve(triangles, scales * tf.eye(rank))
    return [
        tf.matmul(x, inverse[: x.shape[1], : x.shape[1]], transpose_b=True)
        for x, inverse in zip(matrices, tf.unstack(inverses), strict=True)
    ]
