"""Log-likelihoods of leaves. A value outside a leaf's support has probability zero."""

import math

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.lanes import WIDTH, Lanes, load, maximum, multiply_add, store, where_less
from ..simd.scalars import borrowed, local_array, wide
from .layout import (
    BINOMIAL,
    COMPLEMENT,
    DIFFERS,
    EQUALS,
    GAMMA,
    HISTOGRAM,
    HYPERGEOMETRIC,
    LAPLACE,
    LOG_NORMAL,
    NEGATIVE_BINOMIAL,
    NORMAL,
    POISSON,
    TABLE,
    UNIFORM,
)


@inline
def _log_normal_density(x: Lanes, mean: float, curvature: float, peak: Lanes) -> Lanes:
    distance = x - mean
    return multiply_add(distance * distance, curvature, peak)


@inline
def _times(count: Lanes, log_probability: Lanes) -> Lanes:
    """With 0 times -inf as 0."""
    return where_less(0.0, count, count * log_probability, 0.0)


@helper
def _log_choose(n: float, k: float) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) if 0 <= k <= n else -np.inf


@helper
def _shared_term(kind: int, x: float, a: float, b: float, c: float, tables: Array) -> float:
    """The slow part of a leaf, which a column's leaves often have in common. NaN outside the support."""
    if kind in (LOG_NORMAL, GAMMA):
        return math.log(x) if x > 0 else -np.inf if x == 0 and kind == GAMMA else np.nan
    if kind == HISTOGRAM:  # a bins, with edges from b
        low = int(b)
        high = int(b + a)
        if not tables[low] <= x < tables[high]:
            return np.nan
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if tables[middle] <= x else (low, middle)
        return low - b
    if not (x >= 0 and x == np.floor(x)):
        return np.nan
    if kind == TABLE:  # a values
        return x if x < a else np.nan
    if kind == POISSON:
        return -math.lgamma(x + 1)
    if kind == BINOMIAL:  # a trials
        return _log_choose(a, x)
    if kind == NEGATIVE_BINOMIAL:  # a failures
        return math.lgamma(a + x) - math.lgamma(x + 1) - math.lgamma(a) if a else (-np.inf if x else 0.0)
    return _log_choose(a, x) + _log_choose(b - a, c - x) - _log_choose(b, c)  # a marked among b, c drawn


@helper
def evaluate_leaves(column: Array, kinds: Array, parameters: Array, tables: Array, out: Array) -> None:
    """Write each leaf's log-likelihood of a column's lanes; 0 where the value is NaN."""
    column, kinds, parameters, tables, out = borrowed((column, kinds, parameters, tables, out))
    x = load(column, 0)
    shared = local_array(WIDTH, np.float64)
    entries = local_array(WIDTH, np.uint32)
    known = (wide(-1), 0.0, 0.0, 0.0)
    for leaf in range(len(kinds)):
        kind = kinds[leaf]
        a = parameters[leaf, 0]
        b = parameters[leaf, 1]
        c = parameters[leaf, 2]
        d = parameters[leaf, 3]
        if kind == NORMAL:
            value = _log_normal_density(x, a, b, c)
        elif kind == LAPLACE:  # centre a, slope b, peak c
            value = multiply_add(maximum(x - a, a - x), b, c)
        elif kind == UNIFORM:  # from a to b, height c
            value = where_less(x, a, -np.inf, where_less(x, b, c, -np.inf))
        elif kind in (EQUALS, DIFFERS):
            same, other = (0.0, -np.inf) if kind == EQUALS else (-np.inf, 0.0)
            value = where_less(0.0, maximum(x - a, a - x), other, same)
        elif kind == COMPLEMENT:
            for lane in range(WIDTH):
                rest = -math.expm1(out[leaf - 1, lane])
                out[leaf, lane] = math.log(rest) if rest > 0 else -np.inf
            value = load(out, leaf)
        else:
            sized = kind in (HISTOGRAM, TABLE, BINOMIAL, NEGATIVE_BINOMIAL, HYPERGEOMETRIC)
            drawn = kind == HYPERGEOMETRIC
            needed = (
                kind,
                a if sized else 0.0,
                b if drawn or kind == HISTOGRAM else 0.0,
                c if drawn else 0.0,
            )
            if needed != known:
                known = needed
                for lane in range(WIDTH):
                    shared[lane] = _shared_term(kind, column[lane], a, b, c, tables)
                    entries[lane] = shared[lane] if kind in (TABLE, HISTOGRAM) and shared[lane] >= 0 else 0.0
            term = load(shared, 0)
            if kind in (TABLE, HISTOGRAM):  # values from c
                table = tables[np.uint64(c) :]
                row = out[leaf]
                for lane in range(WIDTH):
                    row[lane] = table[entries[lane]]
                value = load(out, leaf)
            elif kind == LOG_NORMAL:
                value = _log_normal_density(term, a, b, c) - term
            elif kind == GAMMA:  # power a, slope b, constant c
                value = multiply_add(x, b, c) + term * a if a else multiply_add(x, b, c)
            else:  # log-probabilities b for each success and c for each of a - x other trials, constant d
                value = term if drawn else term + _times(x, b) + _times(a - x, c) + d
            value = where_less(term, np.inf, maximum(value, -np.inf), -np.inf)
        store(out, leaf, where_less(x, np.inf, value, 0.0))
