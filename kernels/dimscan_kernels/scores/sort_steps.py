"""The steps that sort one column. The parts of a step may run side by side; the steps run in order."""

import numpy as np

from ..jit import Array, helper, inline, routine
from .digits import Digit, count_digits, scatter, unpack
from .keys import FLOAT32, FLOAT64
from .layout import Columns, Request, Results, Scratch, Targets
from .partition import plan_buckets, survey
from .sort import sort_bucket

SURVEY, COUNT, PLAN, SCATTER, SORT = range(5)
SORT_STEPS = 5
# In `Scratch.notes`, after the grid: whether zeros and unused cells are dropped, and the bits of a packed item.
_COMPACT, _ITEM_BITS = 4, 5


@inline
def share(size: int, part: int, parts: int) -> tuple[int, int]:
    return size * part // parts, size * (part + 1) // parts


@inline
def total(counts: Array) -> int:
    result = 0
    for i in range(len(counts)):
        result += counts[i]
    return result


@helper
def _compact(bits: Array, rows: Array, items: Array, magnitude: int, kept_items: Array) -> int:
    """Drop zeros and unused cells from `bits` in place, collect the items of the rest, and count them."""
    unused, kept = np.iinfo(items.dtype).max, np.uint64(0)
    for i in range(len(bits)):
        value, item = bits[i], items[rows[i]] if len(rows) else items[i]
        bits[kept], kept_items[kept] = value, item
        kept += np.uint64(((value & magnitude) != 0) & (item != unused))
    return int(np.int64(kept))


@routine
def sort_step(step: int, column: int, slot: int, part: int, columns: Columns, targets: Targets, request: Request, scratch: Scratch, results: Results) -> None:
    first, last = columns.starts[column], columns.starts[column + 1]
    bits, notes, kept = columns.bits[first:last], scratch.notes[slot], scratch.kept[slot]
    keys, items, spare_items = scratch.keys[slot], scratch.items[slot], scratch.spare_items[slot]
    bounds, regions, parts = scratch.bucket_bounds[slot], scratch.bucket_regions[slot], len(kept)
    start, stop = share(len(bits), part, parts)
    grid = Digit(notes[0], notes[1], notes[2], notes[3])
    if step == SURVEY and part == 0:
        grid, many_zeros = survey(bits, columns.kind)
        notes[0], notes[1], notes[2], notes[3] = grid
        notes[_COMPACT] = many_zeros or len(columns.rows) > 0 or targets.used < len(targets.items)
    elif step == COUNT:
        kept[part] = stop - start
        if notes[_COMPACT]:
            rows = columns.rows[first + start : first + stop]
            magnitude = np.iinfo(bits.dtype).max if columns.kind in (FLOAT32, FLOAT64) else -1
            source = targets.items[0 if len(rows) else start :]
            kept[part] = _compact(bits[start:stop], rows, source, magnitude, spare_items[start:])
        count_digits(bits[start : start + kept[part]], columns.kind, grid, scratch.histograms[slot, part, : grid.mask + 1])
    elif step == PLAN and part == 0:
        free_bits, cursors = 8 * bits.itemsize - 1 - targets.item_bits, scratch.bucket_cursors[slot]
        fits = plan_buckets(scratch.histograms[slot], grid, total(kept), free_bits, scratch.bucket_of[slot], cursors, bounds, regions)
        notes[_ITEM_BITS] = targets.item_bits if fits else 0
    elif step == SCATTER:
        own, source = bits[start : start + kept[part]], spare_items[start:] if notes[_COMPACT] else targets.items[start:]
        scatter(own, source, grid, scratch.bucket_of[slot], scratch.bucket_cursors[slot, part], notes[_ITEM_BITS], keys, items)
    elif step == SORT:
        start, stop = share(total(kept), part, parts)
        spare, item_bits = -1, notes[_ITEM_BITS]
        for bucket in range(len(bounds) - 1):
            low, high = bounds[bucket], bounds[bucket + 1]
            if low < high and start <= (low + high) >> 1 < stop:
                if spare < 0:
                    spare = low  # all of this part's buckets share one spare region, which so stays in cache
                apart = items[low : low if item_bits else high]
                sort_bucket(keys[low:high], apart, bits[spare:], spare_items[spare:], item_bits)
                if item_bits:
                    unpack(keys[low:high], item_bits, regions[bucket], items[low:high])
