"""The steps that sort one column. The parts of a step may run side by side; the steps run in order."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..intrinsics import wide
from ..jit import helper, inline, routine
from .digits import Digit, count_digits, scatter, unpack
from .keys import SIGNED, encode
from .layout import Columns, Request, Results, Scratch, Targets
from .partition import plan_buckets, survey
from .sort import sort_bucket

SURVEY, COUNT, PLAN, SCATTER, SORT = range(5)
SORT_STEPS = 5
# In `Scratch.notes`, after the grid: the key that is not sorted, whether it and unused cells are dropped, and the
# bits of a packed item.
UNLISTED_KEY, _COMPACT, _ITEM_BITS = 4, 5, 6


@inline
def share(size: int, part: int, parts: int) -> tuple[int, int]:
    return size * part // parts, size * (part + 1) // parts


@inline
def total(counts: Array) -> Any:
    result = counts.dtype.type(0)
    for i in range(len(counts)):
        result += counts[i]
    return result


@helper
def _compact(keys: Array, rows: Array, items: Array, common: int, kept_items: Array) -> int:
    """Drop the common key and unused cells from `keys` in place, collect the items of the rest, and count them."""
    unused, kept = np.iinfo(items.dtype).max, np.uint64(0)
    for i in range(len(keys)):
        key, item = keys[i], items[rows[i]] if len(rows) else items[i]
        keys[kept], kept_items[kept] = key, item
        kept += np.uint64((key != common) & (item != unused))
    return int(np.int64(kept))


@routine
def sort_step(
    step: int,
    column: int,
    slot: int,
    part: int,
    columns: Columns,
    targets: Targets,
    request: Request,
    scratch: Scratch,
    results: Results,
) -> None:
    first, last = columns.starts[column], columns.starts[column + 1]
    bits, notes, kept = columns.bits[first:last], scratch.notes[slot], scratch.kept[slot]
    keys, items, spare_items = scratch.keys[slot], scratch.items[slot], scratch.spare_items[slot]
    bounds, regions, parts = scratch.bucket_bounds[slot], scratch.bucket_regions[slot], len(kept)
    start, stop = share(len(bits), part, parts)
    grid = Digit(notes[0], notes[1], notes[2], notes[3])
    if step == SURVEY and part == 0:
        grid, notes[UNLISTED_KEY], abounds = survey(bits, columns.kind, len(columns.rows) > 0 or request.signs == 2)
        notes[0], notes[1], notes[2], notes[3] = grid
        notes[_COMPACT] = abounds or len(columns.rows) > 0 or targets.used < len(targets.items)
    elif step == COUNT:
        kept[part] = stop - start
        if notes[_COMPACT]:
            rows = columns.rows[first + start : first + stop]
            encode(bits[start:stop], columns.kind)
            source = targets.items[0 if len(rows) else start :]
            kept[part] = _compact(bits[start:stop], rows, source, notes[UNLISTED_KEY], spare_items[start:])
        count_digits(
            bits[start : start + kept[part]],
            wide(SIGNED) if notes[_COMPACT] else columns.kind,
            grid,
            scratch.histograms[slot, part, : grid.mask + 1],
        )
    elif step == PLAN and part == 0:
        free_bits, cursors = 8 * bits.itemsize - 1 - targets.item_bits, scratch.bucket_cursors[slot]
        fits = plan_buckets(
            scratch.histograms[slot], grid, total(kept), free_bits, scratch.bucket_of[slot], cursors, bounds, regions
        )
        notes[_ITEM_BITS] = targets.item_bits if fits else 0
    elif step == SCATTER:
        own, source = (
            bits[start : start + kept[part]],
            spare_items[start:] if notes[_COMPACT] else targets.items[start:],
        )
        scatter(
            own,
            source,
            grid,
            scratch.bucket_of[slot],
            scratch.bucket_cursors[slot, part],
            notes[_ITEM_BITS],
            keys,
            items,
        )
    elif step == SORT:
        start, stop = share(total(kept), part, parts)
        spare, item_bits = -1, notes[_ITEM_BITS]
        for bucket in range(len(bounds) - 1):
            low, high = bounds[bucket], bounds[bucket + 1]
            if low >= stop:
                break
            if low < high and start <= (low + high) >> 1 < stop:
                if spare < 0:
                    spare = low  # all of this part's buckets share one spare region, which so stays in cache
                apart = items[low : low if item_bits else high]
                sort_bucket(keys[low:high], apart, bits[spare:], spare_items[spare:], item_bits)
                if item_bits:
                    unpack(keys[low:high], item_bits, regions[bucket], items[low:high])
