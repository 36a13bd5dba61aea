"""Several optimizers behind the one `model.optimizer` that Keras expects."""

from collections.abc import Sequence
from typing import Any

import keras

from dfkeras.ops import Tensor
from dfkeras.optimizers import unwrap


class OptimizerGroup(keras.Optimizer):
    """One optimizer for each objective. Stock learning-rate callbacks adjust all of `optimizers`."""

    def __init__(self, members: dict[str, keras.Optimizer]) -> None:
        super().__init__(learning_rate=lambda: 0.0, name="optimizers")
        for name, member in members.items():
            member.name = name  # it becomes part of those callbacks' log keys
        self.optimizers = list(members.values())
        self.built = True

    def __getitem__(self, name: str) -> keras.Optimizer:
        return {member.name: member for member in self.optimizers}[name]

    @property
    def variables(self) -> list[keras.Variable]:
        return [variable for member in self.optimizers for variable in member.variables]

    @property
    def iterations(self) -> Tensor:
        return self.optimizers[0].iterations

    @property
    def learning_rate(self) -> Tensor:
        return self.optimizers[0].learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        for member in self.optimizers:
            member.learning_rate = value

    def finalize_variable_values(self, var_list: Sequence[keras.Variable]) -> None:
        # Past the wrappers: overwriting the weights with `WeightAveraging`'s would spoil a resume.
        for member in self.optimizers:
            *_, innermost = unwrap(member)
            innermost.finalize_variable_values(innermost._trainable_variables)

    def save_own_variables(self, store: Any) -> None:
        """Keras saves each member by itself."""

    def load_own_variables(self, store: Any) -> None:
        """Keras loads each member by itself."""
