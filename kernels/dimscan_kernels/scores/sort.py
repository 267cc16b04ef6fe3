"""Sort keys with their items: a counting sort on the leading bits, then the few runs that it leaves out of order."""

import numpy as np

from ..arrays import Array
from ..intrinsics import bit_length, greatest, least, local_array, wide
from ..jit import helper, inline, merged
from .digits import Digit, count_digits, scatter
from .keys import SIGNED
from .windows import WINDOW, exceeds_next, order_pairs, sums_before

_SWEEPS = 5
_INSERTION = 24
_IN_CACHE = 1 << 15
_DIGIT_BITS = 14
_COUNTERS = 1 << _DIGIT_BITS
_SPLIT_BITS = 8  # for runs that are not in cache, which cannot take as many write streams
_LOW_BITS = 11
_LOW_COUNTERS = 1 << _LOW_BITS
_CROWDED = 16
_FRAMES = 64  # four numbers for each nested run; a run sheds five bits or more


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
        j = i
        while j > 0 and keys[j - 1] > keys[j]:
            keys[j - 1], keys[j] = keys[j], keys[j - 1]
            if len(items):
                items[j - 1], items[j] = items[j], items[j - 1]
            j -= 1


@helper
def copy(source: Array, to: Array) -> None:
    for i in range(len(source)):
        to[i] = source[i]


@helper
def _find_starts(keys: Array, digit: Digit, starts: Array) -> int:
    """Write where each digit's keys will start, and return a number with the bit length of the greatest count."""
    starts = starts[: greatest(digit.mask + 1, WINDOW)]
    count_digits(keys, wide(SIGNED), digit, starts)
    seen, placed = np.uint32(0), np.uint32(0)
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
    base, top = key_range(keys)
    base = base >> item_bits << item_bits
    width = bit_length((top >> item_bits) - (base >> item_bits))
    if width == 0:
        return base, 0
    starts, low_starts = local_array(_COUNTERS, np.uint32), local_array(_LOW_COUNTERS, np.uint32)
    spare_keys, spare_items, direct = spare_keys[:size], spare_items[: len(items)], local_array(1, np.uint16)[:0]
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
        scatter(keys, items, low, direct, low_starts, wide(0), spare_keys, spare_items)
    else:
        copy(keys, spare_keys)
        copy(items, spare_items)
    scatter(spare_keys, spare_items, high, direct, starts, wide(0), keys, items)
    if width > bits and not crowded and size > WINDOW:
        # Most digits have a key or two. A few sweeps of swaps order those without a branch.
        for sweep in range(_SWEEPS):
            last = size - WINDOW - ((size + sweep) & 1)
            for start in range(sweep & 1, last + WINDOW, WINDOW):
                if len(items):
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


@merged
def sort_bucket(keys: Array, items: Array, spare_keys: Array, spare_items: Array, item_bits: int) -> None:
    """Sort in place, by all but the lowest `item_bits`. The spares are at least as long, and are overwritten."""
    frames = local_array(_FRAMES, np.int64)
    top, start, stop = 0, wide(0), len(keys)
    while start < stop:
        if stop - start <= _INSERTION:
            _insertion_sort(keys[start:stop], items[start:stop])
        else:
            base, shift = _sort_by_prefix(keys[start:stop], items[start:stop], spare_keys, spare_items, item_bits)
            if shift:
                frames[top], frames[top + 1], frames[top + 2], frames[top + 3] = start, stop, base, shift
                top += 4
        start = stop
        while top and start == stop:
            resume, end, base, shift = frames[top - 4], frames[top - 3], frames[top - 2], frames[top - 1]
            start = stop = resume + _first_descent(keys[resume:end], item_bits)
            if start == end:
                top -= 4
                continue
            prefix = _prefix(keys[start], base, shift)
            while start > resume and _prefix(keys[start - 1], base, shift) == prefix:
                start -= 1
            while stop + WINDOW < end and _prefix(keys[stop + WINDOW], base, shift) == prefix:
                stop += WINDOW
            while stop < end and _prefix(keys[stop], base, shift) == prefix:
                stop += 1
            frames[top - 4] = stop
