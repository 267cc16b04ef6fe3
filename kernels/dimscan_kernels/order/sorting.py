"""The stages that sort a column, each cell with an item that says which classes it is in."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import largest_of
from ..runtime.stages import Call, Task, stage
from ..scratch import Scratch, notes, own_row, share
from .digits import Digit, count_digits, scatter, unpack
from .keys import SIGNED, encode
from .partition import MAX_BUCKETS, grid_cells, plan_buckets, survey
from .sort import sort_bucket


class Values(NamedTuple):
    """Columns end to end. The stages overwrite them, and then use their storage as scratch."""

    bits: Array  # int32 or int64 view of the values
    starts: Array  # column j is bits[starts[j]:starts[j + 1]]
    kind: int  # see `keys`


class Cargo(NamedTuple):
    """What travels with each key: a class, several as bit fields, or the number of the cell's row."""

    items: Array  # per cell; the type's largest value where no label column scores it
    item_bits: int  # that the items of the other cells need
    used: int  # how many those are


class Sorted(NamedTuple):
    """Per slot, the listed cells in ascending order. One tie group need not be listed: see `ranking`."""

    keys: Array
    items: Array
    notes: Array


# `flip` is -1 where the keys were complemented to stand for the negated values, else 0.
SORTED_NOTES = notes(listed=np.int64, unlisted_key=np.int64, flip=np.int64)
# The first four are the grid. `drops` says whether any cells are left out, and `packed_bits` is 0 if items ride apart.
_PLAN = notes(low=np.int64, high=np.int64, shift=np.int64, mask=np.int64, drops=np.int64, packed_bits=np.int64)
_KEPT = notes(count=np.int64)


class _Buckets(NamedTuple):
    plan: Array
    kept: Array  # per part, its cells that are listed
    histograms: Array  # per part, over the cells of the grid
    bucket_of: Array  # each cell of the grid
    cursors: Array  # per part
    bounds: Array
    regions: Array


class Sorting:
    """The scratch for columns of up to `length` stored values."""

    def __init__(self, scratch: Scratch, length: int, key_type: np.dtype, item_type: np.dtype) -> None:
        self.sorted = Sorted(
            scratch.per_slot(key_type, length), scratch.per_slot(item_type, length), scratch.per_slot(SORTED_NOTES)
        )
        self.spare_items = scratch.per_slot(item_type, length)
        self._buckets = _Buckets(
            scratch.per_slot(_PLAN),
            scratch.per_part(_KEPT),
            scratch.per_part(np.uint32, grid_cells(length)),
            scratch.per_slot(np.uint16, grid_cells(length)),
            scratch.per_part(np.uint32, MAX_BUCKETS),
            scratch.per_slot(np.int64, MAX_BUCKETS),
            scratch.per_slot(np.int64, MAX_BUCKETS),
        )

    def calls(self, values: Values, rows: Array | None, cargo: Cargo, split_signs: bool) -> list[Call]:
        """`rows` has the row of each stored value of sparse columns."""
        buckets, ordered, spare, is_sparse = self._buckets, self.sorted, self.spare_items, rows is not None
        must_drop = is_sparse or cargo.used < len(cargo.items)
        return [
            _survey(values, is_sparse or split_signs, must_drop, buckets.plan, ordered.notes),
            _count(values, rows, cargo, buckets, ordered.notes, spare),
            _plan(buckets, 8 * values.bits.itemsize - 1, cargo.item_bits, ordered.notes),
            _scatter(values, cargo, buckets, spare, ordered),
            _sort_buckets(values, buckets, spare, ordered),
        ]


@inline
def span_of(values: Values, task: Task) -> slice:
    return slice(values.starts[task.column], values.starts[task.column + 1])


@inline
def _grid(plan: Any) -> Digit:
    return Digit(plan.low, plan.high, plan.shift, plan.mask)


@stage
def _survey(task: Task, values: Values, only_zero: bool, must_drop: bool, plans: Array, sorted_notes: Array) -> None:
    if task.part == 0:
        plan, own = plans[task.slot], sorted_notes[task.slot]
        grid, own.unlisted_key, abounds = survey(values.bits[span_of(values, task)], values.kind, only_zero)
        plan.low, plan.high, plan.shift, plan.mask = grid
        plan.drops, own.flip = abounds | must_drop, 0


@helper
def _compact(keys: Array, rows: Array | None, items: Array, first: int, unlisted_key: int, kept_items: Array) -> int:
    """Drop the unlisted key and unused cells from `keys` in place, collect the items of the rest, and count them."""
    unused, kept = largest_of(items), np.uint64(0)
    for i in range(len(keys)):
        place = np.uint64(first + i)
        if rows is not None:
            place = np.uint64(rows[place])
        key, item = keys[i], items[place]
        keys[kept], kept_items[kept] = key, item
        kept += np.uint64((key != unlisted_key) & (item != unused))
    return np.int64(kept)  # type: ignore[return-value]


@stage
def _count(
    task: Task, values: Values, rows: Array | None, cargo: Cargo, buckets: _Buckets, sorted_notes: Array, spare: Array
) -> None:
    """Turn this part's bits into keys, and count them by cell of the grid."""
    column, plan, kind = values.bits[span_of(values, task)], buckets.plan[task.slot], values.kind
    start, stop = share(len(column), task)
    own = column[start:stop]
    if plan.drops:
        encode(own, kind)
        first = start if rows is None else values.starts[task.column] + start
        kept = _compact(own, rows, cargo.items, first, sorted_notes[task.slot].unlisted_key, spare[task.slot][start:])
        own, kind = own[:kept], SIGNED
    buckets.kept[own_row(task)].count = len(own)
    count_digits(own, kind, _grid(plan), buckets.histograms[own_row(task)][: plan.mask + 1])


@stage
def _plan(task: Task, buckets: _Buckets, key_bits: int, item_bits: int, sorted_notes: Array) -> None:
    if task.part == 0:
        slot, listed = task.slot, 0
        for row in range(slot, slot + task.parts):
            listed += buckets.kept[row].count
        fits = plan_buckets(
            buckets.histograms[slot : slot + task.parts],
            _grid(buckets.plan[slot]),
            listed,
            key_bits - item_bits,
            buckets.bucket_of[slot],
            buckets.cursors[slot:],
            buckets.bounds[slot],
            buckets.regions[slot],
        )
        sorted_notes[slot].listed, buckets.plan[slot].packed_bits = listed, item_bits if fits else 0


@stage
def _scatter(task: Task, values: Values, cargo: Cargo, buckets: _Buckets, spare: Array, to: Sorted) -> None:
    column, slot, plan = values.bits[span_of(values, task)], task.slot, buckets.plan[task.slot]
    start, _ = share(len(column), task)
    keys, items = column[start : start + buckets.kept[own_row(task)].count], spare[slot] if plan.drops else cargo.items
    cursors, bucket_of = buckets.cursors[own_row(task)], buckets.bucket_of[slot]
    scatter(keys, items[start:], _grid(plan), bucket_of, cursors, plan.packed_bits, to.keys[slot], to.items[slot])


@stage
def _sort_buckets(task: Task, values: Values, buckets: _Buckets, spare: Array, ordered: Sorted) -> None:
    """A part takes the buckets whose middle lies in its share."""
    slot, packed_bits = task.slot, buckets.plan[task.slot].packed_bits
    keys, items, bounds = ordered.keys[slot], ordered.items[slot], buckets.bounds[slot]
    start, stop = share(ordered.notes[slot].listed, task)
    room = -1
    for bucket in range(MAX_BUCKETS):
        low, high = bounds[bucket], bounds[bucket + 1]
        if low >= stop:
            break
        if low < high and start <= (low + high) >> 1 < stop:
            if room < 0:
                room = low  # all of this part's buckets share one spare region, which so stays in cache
            sort_bucket(
                keys[low:high],
                items[low:high],
                values.bits[span_of(values, task)][room:],
                spare[slot][room:],
                packed_bits,
            )
            if packed_bits:
                unpack(keys[low:high], packed_bits, buckets.regions[slot][bucket], items[low:high])
