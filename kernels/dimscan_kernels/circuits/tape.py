"""Run the operations above the factors."""

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.lanes import Lanes, lanes_less, load, maximum, multiply_add, repeat, store, where_less
from ..simd.scalars import borrowed, greatest
from ..simd.vector_math import LOWEST, exp, log_ratio
from .layout import ADD, ADD_HEAD, COUNT, MIX_HEAD, N_LEFT, N_RIGHT, OPERATION, OUT, WEIGHTS

_TRUSTED = 1e-280  # a scaled sum below this may have lost terms to underflow


@inline
def log_sum(total: Lanes, scale: Lanes) -> Lanes:
    """log(total) + scale, where total is 0 or at least `_TRUSTED`."""
    return where_less(total, _TRUSTED, -np.inf, log_ratio(maximum(total, _TRUSTED), repeat(1.0)) + scale)


@inline
def _scale_inputs(values: Array, slots: Array, scaled: Array, row: int) -> None:
    """Write the inputs' maximum to `scaled[row]`, and after it their exponentials relative to that."""
    top = repeat(LOWEST)
    for i in range(len(slots)):
        top = maximum(load(values, slots[i]), top)
    store(scaled, row, top)
    for i in range(len(slots)):
        store(scaled, row + 1 + i, exp(load(values, slots[i]) - top))


@inline
def _mix_in_logs(values: Array, out: int, left: Array, right: Array, log_weights: Array) -> None:
    """One sum, scaled by its own largest term: for when the group's largest input has next to no weight in it."""
    top = repeat(LOWEST)
    total = repeat(0.0)
    width = greatest(len(right), 1)
    for summing in range(2):
        for i in range(len(left) * width):
            term = load(values, left[i // width]) + log_weights[i]
            if len(right):
                term = term + load(values, right[i % width])
            if summing:
                total = total + exp(term - top)
            else:
                top = maximum(term, top)
    store(values, out, log_sum(total, top))


@inline
def _mix(
    values: Array, out: int, n_out: int, left: Array, right: Array, weights: Array, log_weights: Array, scaled: Array
) -> None:
    """out[o] = log sum over a and b of weight[o, a, b] exp(left[a] + right[b]); `right` may be empty."""
    if len(left) == 1 and not len(right):
        for o in range(n_out):
            store(values, out + o, load(values, left[0]) + log_weights[o])
        return
    _scale_inputs(values, left, scaled, 0)
    scale = load(scaled, 0)
    second = len(left) + 1
    if len(right):
        _scale_inputs(values, right, scaled, second)
        scale = scale + load(scaled, second)
    size = len(left) * greatest(len(right), 1)
    for o in range(n_out):
        total = repeat(0.0)
        sum_weights = weights[o * size :]
        if len(right):
            for a in range(len(left)):
                inner = repeat(0.0)
                row = sum_weights[a * len(right) :]
                for b in range(len(right)):
                    inner = multiply_add(load(scaled, second + 1 + b), row[b], inner)
                total = multiply_add(inner, load(scaled, 1 + a), total)
        else:
            for a in range(len(left)):
                total = multiply_add(load(scaled, 1 + a), sum_weights[a], total)
        result = log_sum(total, scale)
        if lanes_less(total, _TRUSTED) & lanes_less(LOWEST, scale):
            _mix_in_logs(values, out + o, left, right, log_weights[o * size :])
            result = where_less(total, _TRUSTED, load(values, out + o), result)
        store(values, out + o, result)


@helper
def run_tape(tape: Array, weights: Array, log_weights: Array, values: Array, scaled: Array) -> None:
    tape, weights, log_weights, values, scaled = borrowed((tape, weights, log_weights, values, scaled))
    while len(tape):
        if tape[OPERATION] == ADD:
            total = repeat(0.0)
            for i in range(tape[COUNT]):
                total = total + load(values, tape[ADD_HEAD + i])
            store(values, tape[OUT], total)
            tape = tape[ADD_HEAD + tape[COUNT] :]
        else:
            middle = MIX_HEAD + tape[N_LEFT]
            first = tape[WEIGHTS]
            left = tape[MIX_HEAD:middle]
            right = tape[middle : middle + tape[N_RIGHT]]
            _mix(values, tape[OUT], tape[COUNT], left, right, weights[first:], log_weights[first:], scaled)
            tape = tape[middle + len(right) :]
