"""The first pass of the sort: split a long column into ordered buckets that each fit in cache."""

import numpy as np

from ..intrinsics import bit_length, greatest, least, local_array
from ..jit import Array, helper
from .keys import MIN64, encode, key_of

BUCKET_SIZE = 4096
_TARGET_BUCKETS = 256  # more write streams than this fall out of the first-level cache
MAX_BUCKETS = 2 * _TARGET_BUCKETS + 4
_SAMPLES = 256
_BLOCK = 1024


def cell_count(size: int) -> int:
    """The cells of the grid that is laid over the keys of a column this long."""
    return 1 << min(max(size.bit_length() - 4, 1), 16)


@helper
def survey(bits: Array, kind: int, cells: int, grid: Array) -> bool:
    """Lay a grid (lowest key, highest key, shift) over a sample, so outliers do not stretch it. True if zeros abound."""
    low, high, zeros, seen = ~MIN64, MIN64, 0, 0
    for i in range(0, len(bits), (len(bits) // _SAMPLES) | 1):
        key = key_of(np.int64(bits[i]), kind)
        low, high = least(low, key), greatest(high, key)
        zeros += bits[i] == 0
        seen += 1
    grid[0], grid[1] = low, high
    grid[2] = greatest(bit_length(high - low) - bit_length(cells - 1), 0)
    return 3 * zeros > seen


@helper
def _locate(keys: Array, grid: Array, cells: Array) -> None:
    low, high, shift = keys.dtype.type(grid[0]), keys.dtype.type(grid[1]), np.uint64(grid[2] & 63)
    for i in range(len(keys)):
        offset = least(greatest(keys[i], low), high) - low
        if keys.itemsize == 4:  # in narrow lanes
            cells[i] = np.uint32(offset) >> (shift & np.uint64(31))
        else:
            cells[i] = np.uint64(offset) >> shift


@helper
def count_cells(keys: Array, kind: int, grid: Array, histogram: Array) -> None:
    """Turn bits into keys and count the keys in each cell of the grid."""
    cells = local_array(_BLOCK, np.uint32)
    for cell in range(len(histogram)):
        histogram[cell] = 0
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        encode(block, kind)
        _locate(block, grid, cells)
        for i in range(len(block)):
            histogram[cells[i]] += 1


@helper
def plan_buckets(histograms: Array, cells: int, size: int, bucket_of: Array, cursors: Array, bounds: Array) -> None:
    """Merge cells into buckets of even size, and give each part of the column its place in each bucket."""
    target = greatest(BUCKET_SIZE, size // _TARGET_BUCKETS + 1)
    parts = len(histograms)
    bucket, held, first, placed = 0, 0, 0, 0
    for cell in range(cells + 1):
        count = 0
        if cell < cells:
            for part in range(parts):
                count += histograms[part, cell]
        if cell == cells or (count and held and held + count > target):
            bounds[bucket] = placed
            for part in range(parts):
                cursors[part, bucket] = placed
                merged = histograms[part, first:cell]
                for i in range(len(merged)):
                    placed += merged[i]
            bucket, held, first = bucket + 1, 0, cell
        if cell < cells:
            bucket_of[cell] = bucket
        held += count
    for unused in range(bucket, len(bounds)):
        bounds[unused] = size


@helper
def scatter(
    keys: Array, items: Array, grid: Array, bucket_of: Array, cursors: Array, to_keys: Array, to_items: Array
) -> None:
    """Move each key and its item to its bucket."""
    places = local_array(_BLOCK, np.uint32)
    for start in range(0, len(keys), _BLOCK):
        block, block_items = keys[start : start + _BLOCK], items[start : start + _BLOCK]
        _locate(block, grid, places)
        # Two loops: in one, each load of a cursor waits for the stores before it.
        for i in range(len(block)):
            bucket = bucket_of[places[i]]
            places[i] = cursors[bucket]
            cursors[bucket] += 1
        for i in range(len(block)):
            place = places[i]
            to_keys[place] = block[i]
            to_items[place] = block_items[i]
