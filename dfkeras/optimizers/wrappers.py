"""Optimizers that add one thing to another optimizer.

From the outside in, the usual order is clipping, averaging, dropout, schedule. Whichever is
outermost sums the gradients over replicas.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import tensorflow as tf
from keras import ops

from dfkeras.errors import DFKerasError
from dfkeras.layers.convolution import serializable
from dfkeras.ops import Tensor, keyed_uniform
from dfkeras.optimizers.fusing import fused
from dfkeras.optimizers.replicas import allow_own_updates, own_copies, sum_over_replicas

Variables = Sequence[keras.Variable]


def unwrap(optimizer: keras.Optimizer) -> Iterator[keras.Optimizer]:
    """The optimizer and each one inside it, outermost first."""
    while optimizer is not None:
        yield optimizer
        optimizer = getattr(optimizer, "inner_optimizer", None)


def own_variables(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """An optimizer's variables without those of the one inside it."""
    return list(optimizer._variables)


def global_norm(tensors: Sequence[Tensor]) -> Tensor:
    return tf.sqrt(2 * tf.add_n([tf.nn.l2_loss(tensor) for tensor in tensors]))


class Wrapper(keras.Optimizer):
    """The base of the wrappers. A subclass overrides `update` and lists its `arguments`."""

    arguments: tuple[str, ...] = ()

    def __init__(self, inner_optimizer: Any, name: str | None = None) -> None:
        # A callable rate keeps Keras from making a variable that nothing would read.
        super().__init__(learning_rate=lambda: 0.0, name=name)
        self.inner_optimizer = keras.optimizers.get(inner_optimizer)

    def update(self, gradients: list[Tensor], variables: Variables) -> None:
        """Change `variables`, given gradients that are already summed over replicas."""
        raise NotImplementedError

    def build(self, variables: Variables) -> None:
        if not self.inner_optimizer.built:
            self.inner_optimizer.build(variables)
        super().build(list(variables))
        allow_own_updates(self.variables)

    def apply(self, grads: Sequence[Tensor], trainable_variables: Variables | None = None) -> None:
        variables = list(self._trainable_variables if trainable_variables is None else trainable_variables)
        if not self.built:
            with keras.name_scope(self.name, caller=self):
                self.build(variables)
        pairs = [pair for pair in zip(grads, variables, strict=True) if pair[0] is not None]
        gradients = sum_over_replicas([gradient for gradient, _ in pairs])
        with own_copies():
            self.update(gradients, [variable for _, variable in pairs])

    @property
    def variables(self) -> list[keras.Variable]:
        return own_variables(self) + self.inner_optimizer.variables

    @property
    def iterations(self) -> Tensor:
        return self.inner_optimizer.iterations

    @property
    def learning_rate(self) -> Tensor:
        return self.inner_optimizer.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        self.inner_optimizer.learning_rate = value

    def scale_loss(self, loss: Tensor) -> Tensor:
        return self.inner_optimizer.scale_loss(loss)

    def finalize_variable_values(self, var_list: Variables) -> None:
        self.inner_optimizer.finalize_variable_values(var_list)

    def set_weights(self, weights: Sequence[Any]) -> None:
        for variable, value in zip(self.variables, weights, strict=True):
            variable.assign(value)

    # Keras saves the inner optimizer by itself; `variables` would store it again for each wrapper.
    def save_own_variables(self, store: Any) -> None:
        for index, variable in enumerate(own_variables(self)):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: Any) -> None:
        if self.built and len(store.keys()) == len(own_variables(self)):
            for index, variable in enumerate(own_variables(self)):
                variable.assign(store[str(index)])

    def get_config(self) -> dict[str, Any]:
        names = ("inner_optimizer", "name", *self.arguments)
        return {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in names}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects=custom_objects))


@serializable
class GradientClipping(Wrapper):
    """Scales the gradient of all weights together, over all replicas, to a norm of at most `max_norm`."""

    arguments = ("max_norm",)

    def __init__(self, inner_optimizer: Any, max_norm: float = 1.0, name: str | None = None) -> None:
        if not max_norm > 0:
            raise DFKerasError(f"max_norm should be above 0, not {max_norm}.")
        super().__init__(inner_optimizer, name)
        self.max_norm = max_norm

    def update(self, gradients: list[Tensor], variables: Variables) -> None:
        # An inner loss scaler has yet to divide these gradients by its scale.
        limit = self.scale_loss(tf.constant(self.max_norm, "float32"))
        factor = limit / tf.maximum(global_norm(gradients), limit)
        self.inner_optimizer.apply([gradient * factor for gradient in gradients], variables)


@serializable
class LearningRateDropout(Wrapper):
    """Drops each weight's update with probability `rate` (Lin et al., arXiv:1912.00144).

    The optimizer's moments see every gradient, and kept updates are not scaled up. The masks depend
    only on the seed, the step and the weight.
    """

    arguments = ("rate", "seed")

    def __init__(self, inner_optimizer: Any, rate: float = 0.7, seed: int = 0, name: str | None = None) -> None:
        if not 0 <= rate < 1:
            raise DFKerasError(f"rate should be at least 0 and below 1, not {rate}.")
        super().__init__(inner_optimizer, name)
        self.rate, self.seed = rate, seed

    def update(self, gradients: list[Tensor], variables: Variables) -> None:
        step = tf.identity(self.iterations)
        before = [tf.identity(variable) for variable in variables]
        self.inner_optimizer.apply(gradients, variables)
        for variable, old in zip(variables, before, strict=True):
            fused(self._undo_dropped, variable, old, step)

    def _undo_dropped(self, variable: keras.Variable, old: Tensor, step: Tensor) -> None:
        # Row plus column, since XLA would fold one long range into a constant as large as the weight.
        columns = variable.shape[-1] if len(variable.shape) else 1
        positions = tf.range(math.prod(variable.shape) // columns)[:, None] * columns + tf.range(columns)
        draws = keyed_uniform(positions, self.seed, step, self._get_variable_index(variable))
        variable.assign(tf.where(tf.reshape(draws, variable.shape) < self.rate, old, variable))


@serializable
class WeightAveraging(Wrapper):
    """Keeps a moving average of the weights. Put it outside `LearningRateDropout`.

    The average spans about the last tenth of training until `decay` limits it. A plain Keras model
    takes the average as its weights when `fit` ends; a dfkeras model keeps both.
    """

    arguments = ("decay",)

    def __init__(self, inner_optimizer: Any, decay: float = 0.999, name: str | None = None) -> None:
        if not 0 < decay < 1:
            raise DFKerasError(f"decay should be between 0 and 1, not {decay}.")
        super().__init__(inner_optimizer, name)
        self.decay = decay

    def build(self, variables: Variables) -> None:
        self.count = self.add_variable((), dtype="int64", name="count")  # TensorFlow keeps int32 off GPUs
        self.averages = self.add_optimizer_variables(variables, "average")
        super().build(variables)

    def update(self, gradients: list[Tensor], variables: Variables) -> None:
        self.inner_optimizer.apply(gradients, variables)
        count = ops.cast(self.count, "float32")
        share = 1 - tf.minimum(count / (count + 9), self.decay)
        # Frozen weights too, so that every average is valid once the count is above zero.
        for variable in self._trainable_variables:
            fused(self._blend_in, variable, share)
        self.count.assign_add(1)

    def _blend_in(self, variable: keras.Variable, share: Tensor) -> None:
        average = self.averages[self._get_variable_index(variable)]
        average.assign((1 - share) * average + share * variable)

    def averaged(self) -> list[tuple[keras.Variable, keras.Variable]]:
        """Each weight with its average; nothing before the first update."""
        started = self.built and int(self.count.numpy()) > 0
        return list(zip(self._trainable_variables, self.averages, strict=True)) if started else []

    def finalize_variable_values(self, var_list: Variables) -> None:
        for variable, average in self.averaged():
            variable.assign(average)


@serializable
class Scheduled(Wrapper):
    """Multiplies the rate by `schedule(iterations)`, leaving `learning_rate` free for callbacks to set."""

    arguments = ("schedule",)

    def __init__(self, inner_optimizer: Any, schedule: Any, name: str | None = None) -> None:
        super().__init__(inner_optimizer, name)
        if not isinstance(self.learning_rate, keras.Variable):
            raise DFKerasError("Scheduled needs an optimizer whose learning_rate is a plain number.")
        self.schedule = schedule

    def update(self, gradients: list[Tensor], variables: Variables) -> None:
        rate = tf.identity(self.learning_rate)
        self.learning_rate = rate * self.schedule(self.iterations)
        self.inner_optimizer.apply(gradients, variables)
        self.learning_rate = rate
