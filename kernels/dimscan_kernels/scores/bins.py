"""SMI: where a sorted column's bins end, and one class's score over them."""

import math

import numpy as np

from ..arrays import Array
from ..intrinsics import local_array, wide
from ..jit import helper
from .entropy import explained, mixing
from .keys import FLOAT32, count_below, run_end, value_of
from .members import Column, Zeros

_BATCH = 64


@helper
def uniform_edge(low: float, high: float, index: int, n_bins: int, kind: int) -> float:
    """`np.linspace(low, high, n_bins + 1)[index]` to the last bit, in float32 for float32 keys."""
    if kind == FLOAT32:
        width = np.float32(high) - np.float32(low)
        if math.isfinite(width):
            count, i = np.float32(n_bins), np.float32(index)
            step = width / count
            return float((i * step if step else i / count * width) + np.float32(low))
    scale = 1.0 if math.isfinite(high - low) else 2.0  # halving is exact at sizes that overflow
    span = high / scale - low / scale
    stride = span / n_bins
    return ((index * stride if stride else index / n_bins * span) + low / scale) * scale


@helper
def key_at(column: Column, zero_key: int, position: int) -> int:
    """The key at a sorted position, counting the unlisted zeros."""
    if position < column.zero_start:
        return int(column.keys[position])
    return (
        zero_key if position < column.zero_end else int(column.keys[position - (column.zero_end - column.zero_start)])
    )


@helper
def _cells_below(column: Column, zero_key: int, kind: int, flip: int, edge: float) -> int:
    low, high = 0, column.cells
    while low < high:
        middle = (low + high) >> 1
        if value_of(key_at(column, zero_key, middle), kind, flip) < edge:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _quantile_cut(column: Column, index: int, n_bins: int) -> int:
    """A tie group goes whole into the bin that holds its middle."""
    keys, start, end, cells = column
    position = index * cells // n_bins
    if not start <= position < end:
        unlisted = end - start if position >= end else 0
        start = count_below(keys, np.int64(keys[position - unlisted])) + unlisted
        end = run_end(keys, position - unlisted) + unlisted
    return start if (start + end) * n_bins >= 2 * index * cells else end


@helper
def place_bins(column: Column, zero_key: int, kind: int, flip: int, n_bins: int, quantile: bool, ends: Array) -> None:
    """Write the end position of each bin that holds cells; the last is the number of cells."""
    low = value_of(key_at(column, zero_key, wide(0)), kind, flip)
    high = value_of(key_at(column, zero_key, column.cells - 1), kind, flip)
    filled, previous = 0, 0
    for index in range(1, n_bins):
        if quantile:
            end = _quantile_cut(column, index, n_bins)
        else:
            end = _cells_below(column, zero_key, kind, flip, uniform_edge(low, high, index, n_bins, kind))
        if previous < end < column.cells:
            ends[filled] = previous = end
            filled += 1
    ends[filled] = column.cells


@helper
def binned_score(members: Array, zeros: Zeros, column: Column, whole: float, ends: Array) -> float:
    """SMI over the bins that `place_bins` wrote."""
    inside, outside = local_array(_BATCH, np.float64), local_array(_BATCH, np.float64)
    left, start, before, index = 0.0, 0, 0, 0
    while start < column.cells:
        batch = 0
        while start < column.cells and batch < _BATCH:
            end = ends[index + batch]
            through = count_below(members, 2 * end) + (zeros.members if end > column.zero_start else 0)
            inside[batch], outside[batch] = through - before, end - start - (through - before)
            start, before, batch = end, through, batch + 1
        mixing(inside, outside, batch)
        for i in range(batch):
            left += inside[i]
        index += batch
    return explained(left, whole) if index > 1 else 0.0
