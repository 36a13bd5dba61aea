"""Choosing devices, a distribution strategy and a precision."""

import functools
import os
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow.python.data.ops import multi_device_iterator_ops

from dfkeras.errors import DFKerasError

NO_GPU_ADVICE = (
    "TensorFlow uses NVIDIA GPUs on Linux and WSL2, with the driver and the CUDA libraries "
    "(in the dfkeras folder: pip install '.[cuda]'). `dfkeras doctor` shows what it finds."
)


def _turn_off_autotuning_on_devices() -> None:
    """A distributed iterator reads through one more dataset on each device, which none of our options reach.

    Its autotuner has nothing to tune, but can miss its cancellation, and closing then waits for up to a minute.
    """
    create = multi_device_iterator_ops._create_device_dataset
    options = tf.data.Options()
    options.autotune.enabled = False
    multi_device_iterator_ops._create_device_dataset = lambda *arguments: create(*arguments).with_options(options)


_turn_off_autotuning_on_devices()


def make_strategy(devices: str | list[str] = "auto", worker_timeout: float = 600) -> tf.distribute.Strategy:
    """Mirror over these devices, and over the machines of TF_CONFIG if that is set.

    Call it before anything else uses TensorFlow, which fixes its devices on first use.
    """
    gpus = tf.config.list_physical_devices("GPU")
    if devices == "auto":
        if not gpus and nvidia_gpu_installed():
            raise DFKerasError(
                f"This machine has an NVIDIA GPU that TensorFlow cannot use. {NO_GPU_ADVICE} "
                "To train on the processor, set train.devices=cpu."
            )
        devices = [f"gpu:{index}" for index in range(len(gpus))] or ["cpu:0"]
    for name in devices:
        if name.startswith("gpu") and int(name[4:]) >= len(gpus):
            raise DFKerasError(f"train.devices asks for {name}, but TensorFlow finds {len(gpus)} GPUs. {NO_GPU_ADVICE}")
    return _strategy(tuple(devices), worker_timeout if os.environ.get("TF_CONFIG") else None)


def nvidia_gpu_installed() -> bool:
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and (Path("/dev/nvidia0").exists() or Path("/usr/lib/wsl/lib/libcuda.so.1").exists())


@functools.cache  # two strategies over the same devices would confuse each other's collectives
def _strategy(devices: tuple[str, ...], worker_timeout: float | None) -> tf.distribute.Strategy:
    indices = [int(name[4:]) for name in devices]
    if devices[0].startswith("cpu") and max(indices) > 0:
        split_processor(max(indices) + 1)
    if worker_timeout is None:
        return tf.distribute.MirroredStrategy([name.upper() for name in devices])
    # Across machines, TensorFlow takes every GPU that it can see.
    gpus = tf.config.list_physical_devices("GPU")
    tf.config.set_visible_devices([gpus[at] for at in indices if devices[0].startswith("gpu")], "GPU")
    options = tf.distribute.experimental.CommunicationOptions(timeout_seconds=worker_timeout)
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


def split_processor(count: int) -> None:
    """Make at least `count` logical CPUs."""
    processor = tf.config.list_physical_devices("CPU")[0]
    if len(tf.config.get_logical_device_configuration(processor) or []) < count:
        try:
            parts = [tf.config.LogicalDeviceConfiguration()] * count
            tf.config.set_logical_device_configuration(processor, parts)
        except RuntimeError as error:
            raise DFKerasError(
                f"{count} logical CPUs must be asked for before TensorFlow first runs. Restart Python."
            ) from error


def runs_on_gpu() -> bool:
    """Whether models made now, in the current strategy's scope, will be on a GPU."""
    if tf.distribute.has_strategy():
        return "GPU" in tf.distribute.get_strategy().extended.worker_devices[0]
    return bool(tf.config.get_visible_devices("GPU"))


def best_precision() -> str:
    if keras.config.dtype_policy().name != "float32":
        return str(keras.config.dtype_policy().name)  # the script has chosen
    if runs_on_gpu():
        details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        generation = min(detail.get("compute_capability", (0, 0))[0] for detail in details)
        return "mixed_bfloat16" if generation >= 8 else "mixed_float16" if generation == 7 else "float32"
    cpuinfo = Path("/proc/cpuinfo")
    flags = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    return "mixed_bfloat16" if {"avx512_bf16", "amx_bf16"} & flags else "float32"
