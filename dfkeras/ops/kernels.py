"""The switch between formulations that suit a processor and those that suit an accelerator."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

Tensor = Any

_on_cpu = contextvars.ContextVar("on_cpu", default=False)


@contextlib.contextmanager
def cpu_kernels(enabled: bool = True) -> Iterator[None]:
    """Within the block, write convolutions as matrix products wherever a CPU gains by it."""
    token = _on_cpu.set(enabled)
    try:
        yield
    finally:
        _on_cpu.reset(token)


def using_cpu_kernels() -> bool:
    return _on_cpu.get()
