"""A table of counts by class and bin, for dense columns, without a sort."""

import math

import numpy as np

from ..arrays import Array
from ..order.bins import uniform_edge
from ..order.keys import encode, value_of
from ..order.sorting import Values, span_of
from ..runtime.compiler import helper
from ..runtime.intrinsics import greatest, largest_of, least, local_array
from ..runtime.stages import Call, Task, stage
from ..scratch import Scratch, notes, own_row, share

MOST_BINS = 64  # every value is compared with every edge
_BLOCK = 1024
_RANGE = notes(lowest=np.int64, highest=np.int64)


class Histogram:
    """Its result is `tables[slot, class * n_bins + bin]`."""

    def __init__(self, scratch: Scratch, classes: int, n_bins: int) -> None:
        self._classes, self._ranges = classes, scratch.per_part(_RANGE)
        self.tables = scratch.per_part(np.uint32, (classes + 1) * n_bins)

    def calls(self, values: Values, codes: Array, n_bins: Array, not_finite: Array, shared: bool) -> list[Call]:
        return [
            _find_range(values, codes, self._ranges),
            _fill_table(values, codes, self._classes, n_bins, self._ranges, self.tables, not_finite),
            *([_add_tables(self.tables)] if shared else []),
        ]


@helper
def _labelled_range(bits: Array, codes: Array, kind: int) -> tuple[int, int]:
    """Turn bits into keys, and return the least and greatest key of the labelled cells."""
    unlabelled = largest_of(codes)
    highest, lowest = largest_of(bits), bits.dtype.type(~largest_of(bits))
    low, high = highest, lowest
    for start in range(0, len(bits), _BLOCK):
        keys, own = bits[start : start + _BLOCK], codes[start:]
        encode(keys, kind)
        for i in range(len(keys)):
            # An unlabelled cell's key is pushed to the far end. A plain condition would keep the loop from vectors.
            floor = bits.dtype.type(lowest ^ -np.int64(own[i] == unlabelled))
            low, high = least(low, greatest(keys[i], floor)), greatest(high, least(keys[i], bits.dtype.type(~floor)))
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
    limits, cells, edges = local_array(MOST_BINS, keys.dtype), local_array(_BLOCK, np.uint32), 0
    for index in range(1, n_bins):
        edge = uniform_edge(value_of(low, kind, 0), value_of(high, kind, 0), index, n_bins, kind)
        if value_of(low, kind, 0) < edge:
            limits[edges], edges = _last_key_below(edge, low, high, kind), edges + 1
    for i in range((classes + 1) * n_bins):
        counts[i] = 0
    for start in range(0, len(keys), _BLOCK):
        block, own = keys[start : start + _BLOCK], codes[start:]
        for i in range(len(block)):
            cells[i] = least(np.int32(own[i] & 0x7FFFFFFF), np.int32(classes)) * np.int32(n_bins)
        for index in range(edges):
            limit = limits[index]
            for i in range(len(block)):
                cells[i] += block[i] > limit
        for i in range(len(block)):
            counts[cells[i]] += 1


@stage
def _find_range(task: Task, values: Values, codes: Array, ranges: Array) -> None:
    column, own = values.bits[span_of(values, task)], ranges[own_row(task)]
    start, stop = share(len(column), task)
    own.lowest, own.highest = _labelled_range(column[start:stop], codes[start:], values.kind)


@stage
def _fill_table(
    task: Task,
    values: Values,
    codes: Array,
    classes: int,
    n_bins: Array,
    ranges: Array,
    tables: Array,
    not_finite: Array,
) -> None:
    column, low, high = values.bits[span_of(values, task)], ranges[task.slot].lowest, ranges[task.slot].highest
    for row in range(task.slot + 1, task.slot + task.parts):
        low, high = least(low, ranges[row].lowest), greatest(high, ranges[row].highest)
    if not (math.isfinite(value_of(low, values.kind, 0)) and math.isfinite(value_of(high, values.kind, 0))):
        not_finite[0] = True
    start, stop = share(len(column), task)
    _count(
        column[start:stop], codes[start:], low, high, values.kind, n_bins[task.column], classes, tables[own_row(task)]
    )


@stage
def _add_tables(task: Task, tables: Array) -> None:
    start, stop = share(tables.shape[1], task)
    for row in range(1, task.parts):
        for i in range(start, stop):
            tables[0, i] += tables[row, i]
