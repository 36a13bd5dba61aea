"""What `dfkeras doctor` finds."""

import importlib.metadata
import platform
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from dfkeras.errors import DFKerasError
from dfkeras.training.devices import NO_GPU_ADVICE, best_precision, nvidia_gpu_installed


def diagnose() -> Iterator[tuple[bool, str]]:
    """Lines for the user, each with whether all is well."""
    packages = ("dfkeras", "tensorflow", "keras", "numpy", "av")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    yield True, f"Python {platform.python_version()} on {platform.system()} {platform.machine()}; {versions}"
    for device in tf.config.list_logical_devices():
        name = device.name.rpartition("device:")[2]
        try:
            _exercise(device.name)
        except (tf.errors.OpError, DFKerasError) as error:
            reason = str(getattr(error, "message", error)).strip().splitlines()[-1]
            advice = "Another program may hold its memory, or the driver may be too old for these CUDA libraries."
            yield False, f"{name}: FAILED. {reason} {advice if device.device_type == 'GPU' else ''}"
        else:
            yield True, f"{name}: a convolution, its gradient and an XLA update all gave the right numbers"
    if not tf.config.list_physical_devices("GPU"):
        if nvidia_gpu_installed():
            yield False, f"This machine has an NVIDIA GPU that TensorFlow cannot use. {NO_GPU_ADVICE}"
        else:
            yield True, "No GPU: training will use the processor."
    yield True, f"Precision: {best_precision()}"


def _exercise(device: str) -> None:
    with tf.device(device):
        kernel = tf.Variable(tf.ones((3, 3, 8, 8)))
        with tf.GradientTape() as tape:
            output = tf.nn.conv2d(tf.ones((2, 6, 6, 8)), kernel, 1, "VALID")
        gradient = tape.gradient(output, kernel)
        tf.function(kernel.assign_sub, jit_compile=True, autograph=False)(gradient)
    if not output.device.endswith(device):
        raise DFKerasError(f"The work ran on {output.device} instead.")
    if not (np.allclose(output, 3 * 3 * 8) and np.allclose(kernel, 1 - 2 * 4 * 4)):
        raise DFKerasError("The results were wrong.")
