"""Running a model for its results."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import keras
import tensorflow as tf

from dfkeras.ops import cpu_kernels
from dfkeras.training.noise import Noise

if TYPE_CHECKING:
    from dfkeras.training.model import Model


class Inference:
    """The compiled functions behind `Model.infer`, kept where Keras does not try to save them."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.last_batch: Any = None
        self.functions: dict[Any, Callable[..., Any]] = {}

    def __call__(self, method: Callable[..., Any], inputs: tuple[Any, ...], noise: bool, traced: bool) -> Any:
        model = self.model
        averages = [pair for averager in model.averagers() for pair in averager.averaged()]

        def run(*inputs: Any) -> Any:
            # One draw for all, so that a score does not depend on how samples are batched.
            samples = tf.zeros(tf.nest.flatten(inputs)[0].shape[0], "int32")
            with keras.StatelessScope(averages), cpu_kernels(not model.on_gpu):
                return method(*inputs, *([Noise(model.seed, 0, samples)] if noise else []))

        key = (method, len(averages), model.phase, traced)
        if key not in self.functions:
            self.functions[key] = run if model.run_eagerly or not traced else tf.function(run, autograph=False)
        with contextlib.nullcontext() if model.on_gpu else tf.device("CPU:0"):
            outputs = self.functions[key](*tf.nest.map_structure(_to_tensor, inputs))
        return tf.nest.map_structure(_to_array, outputs)


def _to_tensor(value: Any) -> Any:
    return value if value is None or isinstance(value, str) else tf.convert_to_tensor(value)


def _to_array(tensor: Any) -> Any:
    if tensor is not None:
        return (tf.cast(tensor, "float32") if tensor.dtype.is_floating else tensor).numpy()
