"""A table of counts by class and bin, for dense columns, without a sort."""

import math

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task, share_of
from ..compiling import helper, kernel, prange
from ..order.bins import uniform_edge
from ..order.keys import encode, value_of
from ..order.sorting import Values, bits_in
from ..scratch import ScratchMemory, notes
from ..simd.scalars import greatest, largest_of, least, local_array

MOST_BINS = 64  # every value is compared with every edge
_BLOCK = 1024
_RANGE = notes(lowest=np.int64, highest=np.int64)


class Histogram:
    def __init__(self, scratch: ScratchMemory, classes: int, n_bins: int) -> None:
        self._classes = classes
        self._ranges = scratch.per_task(_RANGE)
        self._tables = scratch.per_task(np.uint32, (classes + 1) * n_bins)

    def count(self, batch: ColumnBatch, values: Values, codes: Array, n_bins: Array, not_finite: Array) -> Array:
        """Each task's cells, at `[task.row, class * n_bins + bin]`."""
        find_ranges(batch.tasks, values, codes, self._ranges)
        fill_histogram(batch.tasks, values, codes, self._classes, n_bins, self._ranges, self._tables, not_finite)
        return self._tables


@helper
def _labelled_range(bits: Array, codes: Array, kind: int) -> tuple[int, int]:
    """Turn bits into keys, and return the least and greatest key of the labelled cells."""
    unlabelled = largest_of(codes)
    highest = largest_of(bits)
    lowest = bits.dtype.type(~largest_of(bits))
    low = highest
    high = lowest
    for start in range(0, len(bits), _BLOCK):
        keys = bits[start : start + _BLOCK]
        block_codes = codes[start:]
        encode(keys, kind)
        for i in range(len(keys)):
            # An unlabelled cell's key is pushed to the far end. A plain condition would keep the loop from vectors.
            floor = bits.dtype.type(lowest ^ -np.int64(block_codes[i] == unlabelled))
            low = least(low, greatest(keys[i], floor))
            high = greatest(high, least(keys[i], bits.dtype.type(~floor)))
    return np.int64(low), np.int64(high)  # type: ignore[return-value]


@helper
def _last_key_below(edge: float, low: int, high: int, kind: int) -> int:
    while low < high:
        middle = (low | high) - ((low ^ high) >> 1)  # rounded up, without overflow
        low, high = (middle, high) if value_of(middle, kind, 0) < edge else (low, middle - 1)
    return low


@helper
def _count(keys: Array, codes: Array, low: int, high: int, kind: int, n_bins: int, classes: int, counts: Array) -> None:
    """Fill counts[class * n_bins + bin], with the unlabelled cells as one more class."""
    limits = local_array(MOST_BINS, keys.dtype)
    cells = local_array(_BLOCK, np.uint32)
    edges = 0
    for index in range(1, n_bins):
        edge = uniform_edge(value_of(low, kind, 0), value_of(high, kind, 0), index, n_bins, kind)
        if value_of(low, kind, 0) < edge:
            limits[edges] = _last_key_below(edge, low, high, kind)
            edges = edges + 1
    for i in range((classes + 1) * n_bins):
        counts[i] = 0
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        block_codes = codes[start:]
        for i in range(len(block)):
            cells[i] = least(np.int32(block_codes[i] & 0x7FFFFFFF), np.int32(classes)) * np.int32(n_bins)
        for index in range(edges):
            limit = limits[index]
            for i in range(len(block)):
                cells[i] += block[i] > limit
        for i in range(len(block)):
            counts[cells[i]] += 1


@kernel
def find_ranges(tasks: Array, values: Values, codes: Array, ranges: Array) -> None:
    for index in prange(len(tasks)):
        _find_range(tasks[index], values, codes, ranges)


@helper
def _find_range(task: Task, values: Values, codes: Array, ranges: Array) -> None:
    start, stop = share_of(task.length, task)
    found = ranges[task.row]
    found.lowest, found.highest = _labelled_range(bits_in(values, task)[start:stop], codes[start:], values.kind)


@kernel
def fill_histogram(
    tasks: Array,
    values: Values,
    codes: Array,
    classes: int,
    n_bins: Array,
    ranges: Array,
    tables: Array,
    not_finite: Array,
) -> None:
    for index in prange(len(tasks)):
        _fill_histogram(tasks[index], values, codes, classes, n_bins, ranges, tables, not_finite)


@helper
def _fill_histogram(
    task: Task,
    values: Values,
    codes: Array,
    classes: int,
    n_bins: Array,
    ranges: Array,
    tables: Array,
    not_finite: Array,
) -> None:
    low = ranges[task.slot].lowest
    high = ranges[task.slot].highest
    for row in range(task.slot + 1, task.slot + task.parts):
        low = least(low, ranges[row].lowest)
        high = greatest(high, ranges[row].highest)
    if not (math.isfinite(value_of(low, values.kind, 0)) and math.isfinite(value_of(high, values.kind, 0))):
        not_finite[0] = True
    start, stop = share_of(task.length, task)
    keys = bits_in(values, task)[start:stop]
    _count(keys, codes[start:], low, high, values.kind, n_bins[task.column], classes, tables[task.row])
