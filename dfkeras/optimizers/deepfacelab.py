"""DeepFaceLab's two optimizers: no bias correction, and epsilon outside the root."""

from typing import Any

import keras
from keras import ops

from dfkeras.layers.convolution import serializable
from dfkeras.ops import Tensor


@serializable
class AdaBelief(keras.Optimizer):
    """Scales momentum by how far gradients stray from it (Zhuang et al., arXiv:2010.07468)."""

    def __init__(
        self,
        learning_rate: Any = 5e-5,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.momentums, self.variances = self.add_optimizer_variables(variables, ["momentum", "variance"])

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index, gradient = self._get_variable_index(variable), ops.convert_to_tensor(gradient, sparse=False)
        momentum = self.beta_1 * self.momentums[index] + (1 - self.beta_1) * gradient
        variance = self.beta_2 * self.variances[index] + (1 - self.beta_2) * ops.square(gradient - momentum)
        self.assign(self.momentums[index], momentum)
        self.assign(self.variances[index], variance)
        self.assign_sub(variable, learning_rate * momentum / (ops.sqrt(variance) + self.epsilon))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"beta_1": self.beta_1, "beta_2": self.beta_2, "epsilon": self.epsilon}


@serializable
class RMSprop(keras.Optimizer):
    """Scales gradients by their recent size. Keras' own puts epsilon inside the root."""

    def __init__(self, learning_rate: Any = 5e-5, rho: float = 0.9, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.rho, self.epsilon = rho, epsilon

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.energies = self.add_optimizer_variables(variables, "energy")

    def update_step(self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor) -> None:
        index, gradient = self._get_variable_index(variable), ops.convert_to_tensor(gradient, sparse=False)
        energy = self.rho * self.energies[index] + (1 - self.rho) * ops.square(gradient)
        self.assign(self.energies[index], energy)
        self.assign_sub(variable, learning_rate * gradient / (ops.sqrt(energy) + self.epsilon))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rho": self.rho, "epsilon": self.epsilon}
