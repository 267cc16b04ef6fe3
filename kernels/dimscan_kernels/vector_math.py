"""Logarithms and exponentials on lanes. Calls to the C library cannot be vectorised."""

import math

import numpy as np

from .jit import inline
from .lanes import Lanes, maximum, multiply_add, reinterpret, where_less

LN2 = math.log(2)
LOWEST = -1e300  # stands in for a maximum of -inf, which cannot be subtracted
_TWO_52 = 2.0**52
_TWO_52_BITS = int(np.float64(_TWO_52).view(np.int64))
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_BIAS = 1023
_UNDERFLOW = -1020.0
# Chebyshev fit of (2^r - 1) / r on [-1/2, 1/2], highest power first.
_C = (
    1.325080551750225e-06,
    1.5303700711365693e-05,
    0.00015403475186530786,
    0.0013333478473685416,
    0.00961812913523614,
    0.055504109063258665,
    0.24022650695888503,
    0.6931471805568324,
)


@inline
def log_ratio(top: Lanes, bottom: Lanes) -> Lanes:
    """log(top / bottom), to full relative precision even when the two are close. Both, and the ratio, are normal."""
    biased = (reinterpret(top) - reinterpret(bottom) + ((2 * _BIAS + 1) << 51)) >> 52
    near = reinterpret(reinterpret(bottom) + ((biased - _BIAS) << 52))
    s = (top - near) / (top + near)
    # 2 atanh(s), with |s| < 0.21, as two chains in s^4 that run side by side
    s2 = s * s
    s4 = s2 * s2
    even = multiply_add(multiply_add(multiply_add(2 / 19, s4, 2 / 15), s4, 2 / 11), s4, 2 / 7)
    odd = multiply_add(multiply_add(multiply_add(2 / 21, s4, 2 / 17), s4, 2 / 13), s4, 2 / 9)
    tail = multiply_add(multiply_add(odd, s4, 2 / 5), s2, multiply_add(even, s4, 2 / 3))
    octaves = reinterpret(biased | _TWO_52_BITS) - (_TWO_52 + _BIAS)
    return multiply_add(octaves, LN2, s * multiply_add(tail, s2, 2.0))


@inline
def exp2(x: Lanes) -> Lanes:
    """2^x for |x| <= 1020, within 3e-12 of it."""
    rounded = x + _ROUNDER
    r = x - (rounded - _ROUNDER)
    p = multiply_add(multiply_add(multiply_add(_C[0], r, _C[1]), r, _C[2]), r, _C[3])
    p = multiply_add(multiply_add(multiply_add(p, r, _C[4]), r, _C[5]), r, _C[6])
    p = multiply_add(multiply_add(p, r, _C[7]), r, 1.0)
    return reinterpret(reinterpret(p) + (reinterpret(rounded) << 52))


@inline
def exp(x: Lanes) -> Lanes:
    """e^x for x <= 700; exactly 0 where it would underflow."""
    octaves = x * (1 / LN2)
    return where_less(octaves, _UNDERFLOW, 0.0, exp2(maximum(octaves, _UNDERFLOW)))
