"""The steps that sort one column. The parts of a step may run side by side; the steps run in order."""

import numpy as np

from ..intrinsics import bit_length, greatest, least
from ..jit import Array, helper, inline, routine
from .layout import Columns, Scratch, Targets
from .partition import BUCKET_SIZE, count_cells, plan_buckets, scatter, survey
from .sort import sort_bucket

SURVEY, COUNT, PLAN, SCATTER, SORT = range(5)
SORT_STEPS = 5
_COMPACT = 3  # where `Scratch.grid` notes that zeros and unused cells are dropped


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
def sort_step(step: int, column: int, slot: int, part: int, columns: Columns, targets: Targets, scratch: Scratch) -> None:
    first, last = columns.starts[column], columns.starts[column + 1]
    bits, grid, kept = columns.bits[first:last], scratch.grid[slot], scratch.kept[slot]
    keys, items, spare_items = scratch.keys[slot], scratch.items[slot], scratch.spare_items[slot]
    bounds, parts = scratch.bucket_bounds[slot], len(kept)
    start, stop = share(len(bits), part, parts)
    cells = 1 << least(greatest(bit_length(len(bits)) - 4, 1), 16) if len(bits) > 2 * BUCKET_SIZE else 2
    if step == SURVEY and part == 0:
        many_zeros = survey(bits, columns.kind, cells, grid)
        grid[_COMPACT] = many_zeros or len(columns.rows) > 0 or targets.used < len(targets.items)
    elif step == COUNT:
        kept[part] = stop - start
        if grid[_COMPACT]:
            rows = columns.rows[first + start : first + stop]
            magnitude = np.iinfo(bits.dtype).max if columns.kind >= 2 else -1
            source = targets.items[0 if len(rows) else start :]
            kept[part] = _compact(bits[start:stop], rows, source, magnitude, spare_items[start:])
        count_cells(bits[start : start + kept[part]], columns.kind, grid, scratch.histograms[slot, part, :cells])
    elif step == PLAN and part == 0:
        cursors = scratch.bucket_cursors[slot]
        plan_buckets(scratch.histograms[slot], cells, total(kept), scratch.bucket_of[slot], cursors, bounds)
    elif step == SCATTER:
        source = spare_items[start:] if grid[_COMPACT] else targets.items[start:]
        cursors = scratch.bucket_cursors[slot, part]
        scatter(bits[start : start + kept[part]], source, grid, scratch.bucket_of[slot], cursors, keys, items)
    elif step == SORT:
        start, stop = share(total(kept), part, parts)
        spare = -1
        for bucket in range(len(bounds) - 1):
            low, high = bounds[bucket], bounds[bucket + 1]
            if low < high and start <= (low + high) >> 1 < stop:
                if spare < 0:
                    spare = low  # all of this part's buckets share one spare region, which so stays in cache
                sort_bucket(keys[low:high], items[low:high], bits[spare:], spare_items[spare:])
