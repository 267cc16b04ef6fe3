"""The kernels that sort a column, each cell with an *item* that says which classes it is in."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task, share_of
from ..compiling import helper, inline, kernel, prange
from ..scratch import ScratchMemory, notes
from ..simd.scalars import borrowed, largest_of
from .digits import Digit, count_digits, scatter, unpack
from .keys import SIGNED, encode
from .partition import grid_intervals, most_buckets, plan_buckets, survey
from .sort import sort_bucket

NO_ROWS = np.empty(0, np.uint32)


class Values(NamedTuple):
    """Columns end to end. The kernels overwrite them, and then use their storage as scratch."""

    bits: Array  # int32 or int64 view of the values
    rows: Array  # of each stored value of sparse columns; `NO_ROWS` for dense ones
    is_sparse: bool
    kind: int  # see `keys`


class SortPayload(NamedTuple):
    """What travels with each key: a class, several as bit fields, or the number of the cell's row."""

    items: Array  # per cell; the type's largest value where no label column scores it
    item_bits: int  # that the items of the other cells need
    used: int  # how many those are


class Sorted(NamedTuple):
    """Each column's listed cells in ascending order. One tie group need not be listed: see `ranking`."""

    keys: Array
    items: Array
    notes: Array


# `flip` is -1 where the keys were complemented to stand for the negated values, else 0.
SORTED_NOTES = notes(listed=np.int64, unlisted_key=np.int64, flip=np.int64)
# The first four are the grid. `drops` says whether any cells are left out, and `packed_bits` is 0 if items ride apart.
_PLAN = notes(low=np.int64, high=np.int64, shift=np.int64, mask=np.int64, drops=np.int64, packed_bits=np.int64)
_KEPT = notes(count=np.int64)


class _Counts(NamedTuple):
    """Per task."""

    kept: Array  # its cells that are listed
    histograms: Array  # over the intervals of the grid


class _Buckets(NamedTuple):
    """Per column."""

    of_interval: Array  # the bucket of each interval of the grid
    cursors: Array  # per task
    bounds: Array
    regions: Array


class Sorter:
    """The scratch for columns of up to `length` stored values."""

    def __init__(self, scratch: ScratchMemory, length: int, key_type: np.dtype, item_type: np.dtype) -> None:
        self.sorted = Sorted(
            scratch.per_value(key_type), scratch.per_value(item_type), scratch.per_column(SORTED_NOTES)
        )
        self.spare_items = scratch.per_value(item_type)
        self._plans = scratch.per_column(_PLAN)
        self._counts = _Counts(scratch.per_task(_KEPT), scratch.per_task(np.uint32, grid_intervals(length)))
        self._buckets = _Buckets(
            scratch.per_column(np.uint16, grid_intervals(length)),
            scratch.per_task(np.uint32, most_buckets(length)),
            scratch.per_column(np.int64, most_buckets(length)),
            scratch.per_column(np.int64, most_buckets(length)),
        )

    def sort(self, batch: ColumnBatch, values: Values, payload: SortPayload, split_signs: bool) -> Sorted:
        plans = self._plans
        counts = self._counts
        buckets = self._buckets
        spare = self.spare_items
        ordered = self.sorted
        must_drop = values.is_sparse or payload.used < len(payload.items)
        key_bits = 8 * values.bits.itemsize - 1
        survey_columns(batch.columns, values, values.is_sparse or split_signs, must_drop, plans, ordered.notes)
        count_keys(batch.tasks, values, payload.items, plans, ordered.notes, counts, spare)
        choose_buckets(batch.columns, counts, key_bits, payload.item_bits, plans, buckets, ordered.notes)
        fill_buckets(batch.tasks, values, payload.items, spare, plans, counts.kept, buckets, ordered)
        sort_buckets(batch.tasks, values, spare, plans, buckets, ordered)
        return ordered


@inline
def bits_in(values: Values, task: Task) -> Array:
    """Those of the task's whole column."""
    return borrowed(values.bits)[task.first : task.first + task.length]  # type: ignore[no-any-return]


@inline
def row_of(values: Values, task: Task, index: int) -> np.uint64:
    """The cell that has a column's stored value at this index."""
    return np.uint64(values.rows[np.uint64(task.first + index)]) if values.is_sparse else np.uint64(index)


@inline
def _grid(plan: Any) -> Digit:
    return Digit(plan.low, plan.high, plan.shift, plan.mask)


@kernel
def survey_columns(
    columns: Array, values: Values, only_zero: bool, must_drop: bool, plans: Array, sorted_notes: Array
) -> None:
    """From a sample, lay a grid over each column's keys, and choose the key that is not to be listed."""
    for index in prange(len(columns)):
        _survey(columns[index], values, only_zero, must_drop, plans, sorted_notes)


@helper
def _survey(task: Task, values: Values, only_zero: bool, must_drop: bool, plans: Array, sorted_notes: Array) -> None:
    grid, commonest, abounds = survey(bits_in(values, task), values.kind, only_zero)
    plan = plans[task.slot]
    plan.low, plan.high, plan.shift, plan.mask = grid
    plan.drops = abounds | must_drop
    sorted_notes[task.slot].unlisted_key = commonest
    sorted_notes[task.slot].flip = 0


@kernel
def count_keys(
    tasks: Array, values: Values, items: Array, plans: Array, sorted_notes: Array, counts: _Counts, kept_items: Array
) -> None:
    """Turn bits into keys, drop the cells that are not to be listed, and count the rest by interval of the grid."""
    for index in prange(len(tasks)):
        _count(tasks[index], values, items, plans, sorted_notes, counts, kept_items)


@helper
def _count(
    task: Task, values: Values, items: Array, plans: Array, sorted_notes: Array, counts: _Counts, kept_items: Array
) -> None:
    start, stop = share_of(task.length, task)
    keys = bits_in(values, task)[start:stop]
    plan = plans[task.slot]
    kind = values.kind
    if plan.drops:
        encode(keys, kind)
        kind = SIGNED
        unlisted_key = sorted_notes[task.slot].unlisted_key
        to_items = kept_items[task.offset + start :]
        kept = np.uint64(0)
        for i in range(len(keys)):
            key = keys[i]
            item = items[row_of(values, task, start + i)]
            keys[kept] = key
            to_items[kept] = item
            kept += np.uint64((key != unlisted_key) & (item != largest_of(items)))
        keys = keys[: np.int64(kept)]
    counts.kept[task.row].count = len(keys)
    count_digits(keys, kind, _grid(plan), counts.histograms[task.row][: plan.mask + 1])


@kernel
def choose_buckets(
    columns: Array, counts: _Counts, key_bits: int, item_bits: int, plans: Array, buckets: _Buckets, sorted_notes: Array
) -> None:
    """Merge the intervals of each grid into buckets that fit in cache."""
    for index in prange(len(columns)):
        _choose(columns[index], counts, key_bits, item_bits, plans, buckets, sorted_notes)


@helper
def _choose(
    task: Task, counts: _Counts, key_bits: int, item_bits: int, plans: Array, buckets: _Buckets, sorted_notes: Array
) -> None:
    slot = task.slot
    listed = 0
    for row in range(slot, slot + task.parts):
        listed += counts.kept[row].count
    items_fit = plan_buckets(
        counts.histograms[slot : slot + task.parts],
        _grid(plans[slot]),
        listed,
        key_bits - item_bits,
        buckets.of_interval[slot],
        buckets.cursors[slot:],
        buckets.bounds[slot],
        buckets.regions[slot],
    )
    sorted_notes[slot].listed = listed
    plans[slot].packed_bits = item_bits if items_fit else 0


@kernel
def fill_buckets(
    tasks: Array,
    values: Values,
    items: Array,
    kept_items: Array,
    plans: Array,
    kept: Array,
    buckets: _Buckets,
    to: Sorted,
) -> None:
    """Move each key and its item to its bucket."""
    for index in prange(len(tasks)):
        _fill(tasks[index], values, items, kept_items, plans, kept, buckets, to)


@helper
def _fill(
    task: Task,
    values: Values,
    items: Array,
    kept_items: Array,
    plans: Array,
    kept: Array,
    buckets: _Buckets,
    to: Sorted,
) -> None:
    start, _ = share_of(task.length, task)
    plan = plans[task.slot]
    scatter(
        bits_in(values, task)[start : start + kept[task.row].count],
        kept_items[task.offset + start :] if plan.drops else items[start:],
        _grid(plan),
        buckets.of_interval[task.slot],
        buckets.cursors[task.row],
        plan.packed_bits,
        to.keys[task.offset :],
        to.items[task.offset :],
    )


@kernel
def sort_buckets(tasks: Array, values: Values, spare: Array, plans: Array, buckets: _Buckets, ordered: Sorted) -> None:
    for index in prange(len(tasks)):
        _sort_share(tasks[index], values, spare, plans, buckets, ordered)


@helper
def _sort_share(task: Task, values: Values, spare: Array, plans: Array, buckets: _Buckets, ordered: Sorted) -> None:
    """A task takes the buckets whose middle lies in its share."""
    packed_bits = plans[task.slot].packed_bits
    bounds = buckets.bounds[task.slot]
    start, stop = share_of(ordered.notes[task.slot].listed, task)
    room = -1
    for bucket in range(len(bounds) - 1):
        low = bounds[bucket]
        high = bounds[bucket + 1]
        if low >= stop:
            break
        if low < high and start <= (low + high) >> 1 < stop:
            if room < 0:
                room = low  # all of this task's buckets share one spare region, which so stays in cache
            keys = borrowed(ordered.keys)[task.offset + low : task.offset + high]
            items = borrowed(ordered.items)[task.offset + low : task.offset + high]
            sort_bucket(keys, items, bits_in(values, task)[room:], borrowed(spare)[task.offset + room :], packed_bits)
            if packed_bits:
                unpack(keys, packed_bits, buckets.regions[task.slot, bucket], items)
