"""Sort keys with their items: a counting sort on the leading bits, then the few runs that it leaves out of order.

After `_sort_by_prefix` the keys ascend by their prefix, so a key can only be out of order among those that share its
prefix. `sort_bucket` looks for such descents, and sorts the run of that prefix in the same way. Its stack has a level
for each run that it is inside, and at every level all keys before `resume` are in their final place.

With decimal digits for prefixes, and without the insertion sort that short runs get:

    keys                          stack
    31 12 38 25 14 33
    12 14 25 31 38 33             resume 0, end 6       ordered by tens; the first descent is 38 33
             31 33 38             resume 6, end 6       its run, all of prefix 3, is ordered by units: sorted
    12 14 25 31 33 38                                   no descent from 6 on, so the level is dropped
"""

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.scalars import bit_length, greatest, least, local_array
from ..simd.windows import WINDOW, exceeds_next, order_pairs, sums_before
from .digits import Digit, count_digits, scatter_in_cache
from .keys import SIGNED

_SWEEPS = 5
_INSERTION = 24
_IN_CACHE = 1 << 15
_DIGIT_BITS = 14
_COUNTERS = 1 << _DIGIT_BITS
_SPLIT_BITS = 8  # for runs that are not in cache, which cannot take as many write streams
_LOW_BITS = 11
_LOW_COUNTERS = 1 << _LOW_BITS
_CROWDED = 16
_LEVELS = 16  # a run sheds five bits or more


@inline
def _prefix(key: int, base: int, shift: int) -> np.uint64:
    return np.uint64(key - base) >> np.uint64(shift & 63)


@helper
def _key_range(keys: Array) -> tuple[int, int]:
    low = high = keys[0]
    for i in range(len(keys)):
        low = least(low, keys[i])
        high = greatest(high, keys[i])
    return np.int64(low), np.int64(high)  # type: ignore[return-value]


@helper
def _insertion_sort(keys: Array, items: Array, item_bits: int) -> None:
    for i in range(1, len(keys)):
        j = i
        while j > 0 and keys[j - 1] > keys[j]:
            keys[j - 1], keys[j] = keys[j], keys[j - 1]
            if not item_bits:
                items[j - 1], items[j] = items[j], items[j - 1]
            j -= 1


@helper
def _copy(source: Array, to: Array) -> None:
    for i in range(len(source)):
        to[i] = source[i]


@helper
def _find_starts(keys: Array, digit: Digit, starts: Array) -> int:
    """Write where each digit's keys will start, and return a number with the bit length of the greatest count."""
    starts = starts[: greatest(digit.mask + 1, WINDOW)]
    count_digits(keys, SIGNED, digit, starts)
    seen = np.uint32(0)
    placed = np.uint32(0)
    for i in range(len(starts)):
        seen = np.uint32(seen | starts[i])
    for i in range(0, len(starts), WINDOW):
        placed = sums_before(starts, i, placed)
    return np.int64(seen)  # type: ignore[return-value]


@helper
def _sort_by_prefix(
    keys: Array, items: Array, spare_keys: Array, spare_items: Array, item_bits: int
) -> tuple[int, int]:
    """Order by `(key - base) >> shift` and return (base, shift); a shift of 0 means fully sorted."""
    size = len(keys)
    base, top = _key_range(keys)
    base = base >> item_bits << item_bits
    width = bit_length((top >> item_bits) - (base >> item_bits))
    if width == 0:
        return base, 0
    starts = local_array(_COUNTERS, np.uint32)
    low_starts = local_array(_LOW_COUNTERS, np.uint32)
    spare_keys = spare_keys[:size]
    spare_items = spare_items[:size]
    bits = least(
        width, least(bit_length(size), _DIGIT_BITS) if size <= _IN_CACHE else least(bit_length(size >> 11), _SPLIT_BITS)
    )
    shift = width - bits + item_bits
    high = Digit(base, top, shift, (1 << bits) - 1)
    crowded = _find_starts(keys, high, starts) >= _CROWDED
    low_bits = least(least(width - bits, bits), _LOW_BITS) if crowded and size <= _IN_CACHE else 0
    if low_bits:  # the keys are unevenly spread: sort by a second digit first
        low = Digit(base, top, shift - low_bits, (1 << low_bits) - 1)
        _find_starts(keys, low, low_starts)
        scatter_in_cache(keys, items, low, low_starts, item_bits, spare_keys, spare_items)
    else:
        _copy(keys, spare_keys)
        if not item_bits:
            _copy(items, spare_items)
    scatter_in_cache(spare_keys, spare_items, high, starts, item_bits, keys, items)
    if width > bits and not crowded and size > WINDOW:
        # Most digits have a key or two. A few sweeps of swaps order those without a branch.
        for sweep in range(_SWEEPS):
            last = size - WINDOW - ((size + sweep) & 1)
            for start in range(sweep & 1, last + WINDOW, WINDOW):
                if not item_bits:
                    order_pairs(keys, items, least(start, last))
                else:
                    order_pairs(keys, None, least(start, last))
    return base, shift - low_bits if width > bits + low_bits else 0


@helper
def _first_descent(keys: Array, item_bits: int) -> int:
    """The first index whose key is less than the one before, or the length."""
    start = 0
    while start + WINDOW < len(keys) and not exceeds_next(keys, start, item_bits):
        start += WINDOW
    rest = keys[start:]
    for i in range(1, len(rest)):
        if rest[i] >> item_bits < rest[i - 1] >> item_bits:
            return start + i
    return len(keys)


@helper
def sort_bucket(keys: Array, items: Array, spare_keys: Array, spare_items: Array, item_bits: int) -> None:
    """Sort in place, by all but the lowest `item_bits`. If those are 0, the `items` move with their keys.

    The spares are at least as long, and are overwritten.
    """
    resumes = local_array(_LEVELS, np.int64)
    ends = local_array(_LEVELS, np.int64)
    bases = local_array(_LEVELS, np.int64)
    shifts = local_array(_LEVELS, np.int64)  # that make each level's prefixes
    top = -1
    start = 0
    stop = len(keys)
    while start < stop:
        if stop - start <= _INSERTION:
            _insertion_sort(keys[start:stop], items[start:stop], item_bits)
        else:
            base, shift = _sort_by_prefix(keys[start:stop], items[start:stop], spare_keys, spare_items, item_bits)
            if shift:
                top += 1
                resumes[top] = start
                ends[top] = stop
                bases[top] = base
                shifts[top] = shift
        start = stop
        while top >= 0 and start == stop:
            resume = resumes[top]
            end = ends[top]
            base = bases[top]
            shift = shifts[top]
            start = stop = resume + _first_descent(keys[resume:end], item_bits)
            if start == end:
                top -= 1
                continue
            prefix = _prefix(keys[start], base, shift)
            while start > resume and _prefix(keys[start - 1], base, shift) == prefix:
                start -= 1
            while stop + WINDOW < end and _prefix(keys[stop + WINDOW], base, shift) == prefix:
                stop += WINDOW
            while stop < end and _prefix(keys[stop], base, shift) == prefix:
                stop += 1
            resumes[top] = stop
