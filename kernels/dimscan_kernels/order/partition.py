"""The first pass of the sort: a grid over the keys, whose intervals are merged into buckets that each fit in cache."""

import numpy as np

from ..arrays import Array
from ..compiling import helper
from ..simd.scalars import bit_length, greatest, largest_of, least, local_array
from .digits import Digit
from .keys import MIN64, key_of

_BUCKET_SIZE = 4096
_TARGET_BUCKETS = 256  # more write streams than this fall out of the first-level cache
_REGIONS = 256  # further buckets that may be spent on making room for items
_MOST_BUCKETS = 2 * _TARGET_BUCKETS + _REGIONS + 4
_LARGEST_GRID = 1 << 16
_VALUES_PER_INTERVAL = 8
_SAMPLES = 256
_FEW_SAMPLES = 32
_SHORT_STRIDE = 16  # a short column is not worth as many
_SAMPLE_ROOM = 2 * _SAMPLES
_SKIP = 32


def grid_intervals(length: int) -> int:
    """The most intervals that the grid over a column of this length has."""
    return min(max(length // _VALUES_PER_INTERVAL, _SKIP), _LARGEST_GRID)


def most_buckets(length: int) -> int:
    return min(grid_intervals(length) + 2, _MOST_BUCKETS)


@helper
def survey(bits: Array, kind: int, only_zero: bool) -> tuple[Digit, int, bool]:
    """A grid over a sample of the keys, so that outliers do not stretch it.

    Also the key that may be the commonest, which is zero's if `only_zero`, and whether it abounds.
    """
    low = ~MIN64
    high = MIN64
    common = key_of(np.int64(0), kind)
    lead = 0
    size = 0
    sample = local_array(_SAMPLE_ROOM, np.int64)
    for i in range(0, len(bits), greatest(len(bits) // _SAMPLES, least(len(bits) // _FEW_SAMPLES, _SHORT_STRIDE)) | 1):
        key = sample[size] = key_of(np.int64(bits[i]), kind)
        low = least(low, key)
        high = greatest(high, key)
        size = size + 1
        if not only_zero:  # a majority vote, in which a match counts double so that a third can win
            common = key if lead == 0 else common
            lead += 2 if key == common else -1
    matches = 0
    for i in range(size):
        matches += sample[i] == common
    interval_bits = bit_length(least(greatest(len(bits) // _VALUES_PER_INTERVAL, _SKIP), _LARGEST_GRID)) - 1
    intervals = 1 << interval_bits
    half = (high >> 1) - (low >> 1)
    # The sample sits in the middle with a margin, and the grid within the range of the keys' type.
    shift = least(greatest(bit_length(half + (half >> 3)) + 1 - interval_bits, 0), 8 * bits.itemsize - interval_bits)
    lowest = ~np.int64(largest_of(bits)) >> shift
    middle = least(greatest((low + half) >> shift, lowest + intervals // 2), ~lowest - intervals // 2 + 1)
    first = (middle - intervals // 2) << shift
    return Digit(first, first + ((intervals << shift) - 1), shift, intervals - 1), common, 3 * matches > size


@helper
def _count_between(histograms: Array, part: int, first: int, last: int) -> int:
    counts = histograms[part, first:last]
    total = 0
    for i in range(len(counts)):
        total += counts[i]
    return total


@helper
def plan_buckets(
    histograms: Array,
    grid: Digit,
    size: int,
    free_bits: int,
    bucket_of: Array,
    cursors: Array,
    bounds: Array,
    regions: Array,
) -> bool:
    """Merge intervals into buckets of even size, and give each part of the column its place in each bucket.

    Returns whether each bucket's keys differ in their lowest `free_bits` alone; `regions` then has one key of each.
    """
    target = greatest(_BUCKET_SIZE, size // _TARGET_BUCKETS + 1)
    parts = len(histograms)
    spare_regions = _REGIONS if free_bits >= grid.shift else -1
    bucket = 0
    held = 0
    first = 0
    placed = 0
    interval = 0
    while True:
        count = 0
        done = interval > grid.mask
        if not done:
            if interval % _SKIP == 0:  # most of a grid over floats is empty
                for part in range(parts):
                    count += _count_between(histograms, part, interval, interval + _SKIP)
                if not count:
                    interval += _SKIP
                    continue
            count = 0
            for part in range(parts):
                count += histograms[part, interval]
        key = grid.low + (interval << grid.shift)
        if count and interval in (0, grid.mask):  # these intervals also take the keys outside the grid
            spare_regions = -1
        full = count > 0 and held > 0 and held + count > target
        if count and held and not full and spare_regions >= 0 and (key ^ regions[bucket]) >> free_bits:
            full = True
            spare_regions = spare_regions - 1
        if full or done:
            bounds[bucket] = placed
            for part in range(parts):
                cursors[part, bucket] = placed
                placed += _count_between(histograms, part, first, interval)
            bucket = bucket + 1
            held = 0
            first = interval
        if done:
            break
        if not held:
            regions[bucket] = key
        bucket_of[interval] = bucket
        held += count
        interval += 1
    bounds[bucket] = size
    return spare_regions >= 0
