"""Logarithms and exponentials on lanes. Calls to the C library cannot be vectorised."""

import math

import numpy as np

from ..compiling import inline
from .lanes import Lanes, multiply_add, reinterpret, where_less

LN2 = math.log(2)
LOWEST = -1e300  # stands in for a maximum of -inf, which cannot be subtracted
_TWO_52 = 2.0**52
_TWO_52_BITS = int(np.float64(_TWO_52).view(np.int64))
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_BIAS = 1023
LEAST_OCTAVES = -1020.0
# Chebyshev fits to 2^r on [-1/2, 1/2], highest power first: of degree 8, and of degree 7 over its leading coefficient.
# `scripts/fit_exp2.py` prints them.
_C = (
    1.3255224878668817e-06,
    1.5310079402249296e-05,
    0.00015403455852453838,
    0.0013333450568000645,
    0.009618129159402558,
    0.05550410941205933,
    0.2402265069581299,
    0.6931471805459335,
    1.0,
)
_M = (
    10.108489120301012,
    87.12584442913837,
    628.477111171872,
    3626.8422984799413,
    15697.282419837864,
    45292.78202899306,
    65343.67201894412,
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
def _split(x: Lanes) -> tuple[Lanes, Lanes]:
    """x less its nearest integer, and that integer where a float's exponent is."""
    rounded = x + _ROUNDER
    return x - (rounded - _ROUNDER), reinterpret(rounded) << 52


@inline
def exp(x: Lanes) -> Lanes:
    """e^x for x <= 700, within 2e-12 of it; exactly 0 where it would underflow."""
    octaves = x * (1 / LN2)
    r, exponent = _split(octaves)
    p = multiply_add(multiply_add(multiply_add(multiply_add(_C[0], r, _C[1]), r, _C[2]), r, _C[3]), r, _C[4])
    p = multiply_add(multiply_add(multiply_add(multiply_add(p, r, _C[5]), r, _C[6]), r, _C[7]), r, _C[8])
    return where_less(octaves, LEAST_OCTAVES, 0.0, reinterpret(reinterpret(p) + exponent))


@inline
def scaled_exp2(x: Lanes) -> Lanes:
    """A constant near 2^16 times 2^x, within 6e-11, for LEAST_OCTAVES <= x <= 1000. Quicker, for use in ratios."""
    r, exponent = _split(x)
    p = multiply_add(multiply_add(multiply_add(r + _M[0], r, _M[1]), r, _M[2]), r, _M[3])
    return reinterpret(
        reinterpret(multiply_add(multiply_add(multiply_add(p, r, _M[4]), r, _M[5]), r, _M[6])) + exponent
    )
