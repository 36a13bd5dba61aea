"""The switch between formulations that suit a processor and those that suit an accelerator."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator
from typing import Any

from keras import ops

Tensor = Any
Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]

_WORTH_COMPILING = 2**18
_choice: contextvars.ContextVar[tuple[bool, Compiler | None]] = contextvars.ContextVar("kernels", default=(False, None))


@contextlib.contextmanager
def cpu_kernels(enabled: bool = True, compiler: Compiler | None = None) -> Iterator[None]:
    """Within the block, write convolutions as matrix products wherever a CPU gains by it.

    Args:
        compiler: turns a function into one fused kernel, for `in_one_pass`.
    """
    token = _choice.set((enabled, compiler if enabled else None))
    try:
        yield
    finally:
        _choice.reset(token)


def using_cpu_kernels() -> bool:
    return _choice.get()[0]


def in_one_pass(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Call a pure function; if there is a compiler and its first input is large, as one kernel each way."""
    compiler = _choice.get()[1]
    if compiler is None or math.prod(tensors[0].shape) < _WORTH_COMPILING:
        return function(*tensors)

    @ops.custom_gradient
    def fused(*tensors: Tensor) -> Any:
        def gradient(*args: Tensor, upstream: Tensor = None) -> Any:
            return compiler(_pull_back)(function, args[0] if upstream is None else upstream, *tensors)

        return compiler(function)(*tensors), gradient

    return fused(*tensors)


def _pull_back(function: Callable[..., Tensor], upstream: Tensor, *tensors: Tensor) -> Any:
    return ops.grad(lambda *inputs: function(*inputs) * upstream, tuple(range(len(tensors))))(*tensors)
