"""One pass over memory for each large weight's arithmetic, instead of one for each operation."""

import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dfkeras.ops import Tensor

# Compiling the whole update at once is no faster on a CPU, and takes half a gigabyte.
_LARGE = 1_000_000


def fused(function: Callable[..., Any], variable: keras.Variable, *tensors: Tensor) -> Any:
    """Call `function(variable, *tensors)`, under XLA if the variable is large and a graph is being built."""
    if math.prod(variable.shape) < _LARGE or tf.executing_eagerly():
        return function(variable, *tensors)
    return tf.function(lambda *inputs: function(variable, *inputs), jit_compile=True, autograph=False)(*tensors)


def fuse_updates(optimizer: keras.Optimizer) -> None:
    """Make any Keras optimizer's update of a large weight `fused`."""
    update = type(optimizer).update_step

    def update_step(gradient: Tensor, variable: keras.Variable, rate: Tensor) -> None:
        fused(
            lambda weight, *inputs: update(optimizer, inputs[0], weight, inputs[1]),
            variable,
            gradient,
            tf.convert_to_tensor(rate),
        )

    optimizer.update_step = update_step
