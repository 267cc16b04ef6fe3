"""Sort keys with their items: radix passes on the leading bits, then the few runs that those leave out of order."""

import numpy as np

from ..intrinsics import WINDOW, bit_length, descending_neighbours, greatest, least, local_array
from ..jit import Array, helper, inline

_INSERTION = 24
_IN_CACHE = 1 << 16
_DIGIT_BITS = 11
_COUNTERS = 1 << _DIGIT_BITS
_SPLIT_BITS = 8
_FRAMES = 64  # four numbers for each of at most 64 / 8 nested runs, with room to spare


@inline
def _prefix(key: int, base: int, shift: int) -> np.uint64:
    return np.uint64(key - base) >> np.uint64(shift & 63)


@helper
def key_range(keys: Array) -> tuple[int, int]:
    low = high = keys[0]
    for i in range(len(keys)):
        low, high = least(low, keys[i]), greatest(high, keys[i])
    return np.int64(low), np.int64(high)  # type: ignore[return-value]


@helper
def _insertion_sort(keys: Array, items: Array) -> None:
    for i in range(1, len(keys)):
        key, item, j = keys[i], items[i], i
        while j > 0 and keys[j - 1] > key:
            keys[j], items[j] = keys[j - 1], items[j - 1]
            j -= 1
        keys[j], items[j] = key, item


@helper
def _radix_pass(
    keys: Array, items: Array, base: int, shift: int, counts: Array, to_keys: Array, to_items: Array
) -> None:
    placed = 0
    for digit in range(len(counts)):
        count = counts[digit]
        counts[digit] = placed
        placed += count
    mask = np.uint64(len(counts) - 1)
    for i in range(len(keys)):
        key = keys[i]
        slot = _prefix(key, base, shift) & mask
        place = counts[slot]
        counts[slot] = place + 1
        to_keys[place] = key
        to_items[place] = items[i]


@helper
def _sort_by_prefix(keys: Array, items: Array, spare_keys: Array, spare_items: Array) -> tuple[int, int]:
    """Order by `(key - base) >> shift` and return (base, shift); a shift of 0 means fully sorted."""
    size = len(keys)
    base, top = key_range(keys)
    width = bit_length(top - base)
    if width == 0:
        return base, 0
    if size > _IN_CACHE or width <= _SPLIT_BITS:
        low_bits, high_bits = 0, least(width, _SPLIT_BITS)
    else:
        # Enough bits that few keys share a prefix, and few enough that the counters cost less than the keys.
        used = least(width, least(bit_length(size) + 8, 2 * _DIGIT_BITS))
        low_bits = used >> 1
        high_bits = used - low_bits
    shift = width - low_bits - high_bits
    low_counts = local_array(_COUNTERS, np.uint32)[: 1 << low_bits]
    high_counts = local_array(_COUNTERS, np.uint32)[: 1 << high_bits]
    for digit in range(len(low_counts)):
        low_counts[digit] = 0
    for digit in range(len(high_counts)):
        high_counts[digit] = 0
    spare_keys, spare_items = spare_keys[:size], spare_items[:size]
    if low_bits:
        mask, drop = np.uint64(len(low_counts) - 1), np.uint64(low_bits & 63)
        for i in range(size):
            prefix = _prefix(keys[i], base, shift)
            low_counts[prefix & mask] += 1
            high_counts[prefix >> drop] += 1
        _radix_pass(keys, items, base, shift, low_counts, spare_keys, spare_items)
    else:
        for i in range(size):
            high_counts[_prefix(keys[i], base, shift)] += 1
            spare_keys[i], spare_items[i] = keys[i], items[i]
    _radix_pass(spare_keys, spare_items, base, shift + low_bits, high_counts, keys, items)
    return base, shift


@helper
def _first_descent(keys: Array) -> int:
    """The first index whose key is less than the one before, or the length."""
    start = 0
    while start + WINDOW < len(keys) and not descending_neighbours(keys, start):
        start += WINDOW
    rest = keys[start:]
    for i in range(1, len(rest)):
        if rest[i] < rest[i - 1]:
            return start + i
    return len(keys)


@helper
def sort_bucket(keys: Array, items: Array, spare_keys: Array, spare_items: Array) -> None:
    """Sort in place. The spares are at least as long, and are overwritten."""
    frames = local_array(_FRAMES, np.int64)
    top, start, stop = 0, 0, len(keys)
    while start < stop:
        if stop - start <= _INSERTION:
            _insertion_sort(keys[start:stop], items[start:stop])
        else:
            base, shift = _sort_by_prefix(keys[start:stop], items[start:stop], spare_keys, spare_items)
            if shift:
                frames[top], frames[top + 1], frames[top + 2], frames[top + 3] = start, stop, base, shift
                top += 4
        start = stop
        while top and start == stop:
            resume, end, base, shift = frames[top - 4], frames[top - 3], frames[top - 2], frames[top - 1]
            start = stop = resume + _first_descent(keys[resume:end])
            if start == end:
                top -= 4
                continue
            prefix = _prefix(keys[start], base, shift)
            while start > resume and _prefix(keys[start - 1], base, shift) == prefix:
                start -= 1
            while stop < end and _prefix(keys[stop], base, shift) == prefix:
                stop += 1
            frames[top - 4] = stop
