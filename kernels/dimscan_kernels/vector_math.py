"""Branch-free logarithms and exponentials that LLVM can vectorise; calls to the C library cannot be."""

import math

import numpy as np

from .intrinsics import bits_of, float64_from_bits, multiply_add
from .jit import inline

LN2 = math.log(2)
_TWO_52 = 2.0**52
_TWO_52_BITS = int(np.float64(_TWO_52).view(np.int64))


@inline
def small_to_float(value: int) -> float:
    """Convert 0 <= value < 2^52. AVX2 has no instruction for 64-bit integers."""
    return float(float64_from_bits(value | _TWO_52_BITS) - _TWO_52)


@inline
def log_ratio(top: float, bottom: float) -> float:
    """log(top / bottom) for top >= bottom > 0, to full relative precision even when the two are close."""
    octaves = (bits_of(top) - bits_of(bottom) + (1 << 51)) & (0x7FF << 52)
    near = float64_from_bits(bits_of(bottom) + octaves)
    s = (top - near) / (top + near)
    # 2 atanh(s), with |s| < 0.21, as two chains in s^4 that run side by side
    s2 = s * s
    s4 = s2 * s2
    even = multiply_add(multiply_add(multiply_add(2 / 19, s4, 2 / 15), s4, 2 / 11), s4, 2 / 7)
    odd = multiply_add(multiply_add(multiply_add(2 / 21, s4, 2 / 17), s4, 2 / 13), s4, 2 / 9)
    tail = multiply_add(multiply_add(odd, s4, 2 / 5), s2, multiply_add(even, s4, 2 / 3))
    return float(multiply_add(small_to_float(np.uint64(octaves) >> np.uint64(52)), LN2, s * multiply_add(tail, s2, 2.0)))
