"""Random numbers as a pure function of integer keys."""

import numpy as np
from keras import ops

from dfkeras.ops.kernels import Tensor


def _scramble(bits: Tensor) -> Tensor:
    """MurmurHash3's 32-bit finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        shifted = ops.right_shift(bits, np.array(shift, "uint32"))
        bits = ops.bitwise_xor(bits, shifted) * ops.convert_to_tensor(np.array(factor, "uint32"))
    return bits


def keyed_uniform(positions: Tensor, *keys: Tensor) -> Tensor:
    """One float32 in [0, 1) for each integer position, independent from one set of keys to another.

    Unlike TensorFlow's stateless generators it gives the same numbers with and without XLA, and
    XLA fuses it into whatever uses the numbers.
    """
    state = ops.convert_to_tensor(np.array(0x9E3779B9, "uint32"))
    for key in keys:
        state = _scramble(state + ops.cast(key, "uint32"))
    bits = _scramble(ops.bitwise_xor(_scramble(ops.cast(positions, "uint32")), state))
    return ops.cast(ops.right_shift(bits, np.array(8, "uint32")), "float32") / 2**24
