"""Refusing settings under which training could only crash or stand still."""

import math
import sys
from pathlib import Path

import keras
import tensorflow as tf

from dfkeras.config.schema import Stage
from dfkeras.errors import DFKerasError
from dfkeras.runs.failures import MEMORY_ADVICE
from dfkeras.settings.training import FALLING_SCHEDULES
from dfkeras.training import Model


def check_batch(stage: Stage, replicas: int) -> None:
    size, slices = stage.train.batch_size, replicas * stage.train.accumulate
    if size % slices:
        raise DFKerasError(
            f"train.batch_size {size} should be a multiple of {slices}: {replicas} devices times "
            f"train.accumulate {stage.train.accumulate}."
        )


def check_schedule(model: Model, stage: Stage, steps_to_take: int) -> None:
    settings = stage.optimizer
    if settings.schedule not in FALLING_SCHEDULES or settings.schedule_steps is None:
        return
    updates_left = settings.schedule_start + settings.schedule_steps - int(model.optimizer.iterations.numpy())
    if steps_to_take > max(updates_left, 0):
        raise DFKerasError(
            f"With optimizer.schedule_steps={settings.schedule_steps}, {steps_to_take - max(updates_left, 0)} steps "
            "would train at a rate of zero. Raise it, or give optimizer.schedule_steps=null to follow train.steps."
        )


def check_memory(model: Model, samples_at_once: int) -> None:
    """On a CPU, a kernel that finds no memory can crash the process with no message. A GPU reports it."""
    if model.on_gpu or sys.platform != "linux":
        return
    needed = samples_at_once * sum(_activation_bytes(network) for network in model.networks.values())
    if needed > (limit := _memory_limit()):
        raise DFKerasError(
            f"{samples_at_once:,} samples at once need over {needed / 1e9:.1f} GB of memory, and this process can "
            f"have {limit / 1e9:.1f} GB. {MEMORY_ADVICE}"
        )


def _activation_bytes(network: keras.Layer) -> int:
    """The least that one sample leaves for the backward pass: each trained layer's output, and its activation's."""
    total = 0
    for layer in network.layers if isinstance(network, keras.Model) else []:
        if isinstance(layer, keras.Model):
            total += _activation_bytes(layer)
        elif layer.trainable_weights and isinstance(output := getattr(layer, "output", None), keras.KerasTensor):
            values = math.prod(side or 1 for side in output.shape[1:])
            total += 2 * values * tf.as_dtype(output.dtype).size
    return total


def _memory_limit() -> float:
    """Memory and swap together, or what is left under `ulimit -v` if that is less."""
    import resource  # Windows has none

    kilobytes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    limit = 1024 * (int(kilobytes["MemTotal:"]) + int(kilobytes["SwapTotal:"]))
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space == resource.RLIM_INFINITY:
        return limit
    pages_in_use = int(Path("/proc/self/statm").read_text().split()[0])
    return min(limit, address_space - pages_in_use * resource.getpagesize())
