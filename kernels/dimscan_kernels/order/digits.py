"""Counting sort on one digit of the keys, a block at a time so that the arithmetic is vectorised.

Where there is room, an item rides in the low bits of its key, which halves the scattered stores. `item_bits` is their
number, or 0 where the items ride in an array of their own.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..compiling import helper
from ..simd.dealing import deal
from ..simd.scalars import greatest, item_bytes, least, local_array, prefetch
from ..simd.windows import shift_left, shift_right
from .keys import SIGNED, encode

_BLOCK = 1024
_AHEAD = 4096


class Digit(NamedTuple):
    """`(key - low) >> shift & mask`, for keys clamped to `low` and `high`."""

    low: int
    high: int
    shift: int
    mask: int


@helper
def _read_digits(keys: Array, digit: Digit, out: Array) -> None:
    narrow = keys.dtype.type
    low = narrow(digit.low)
    high = narrow(digit.high)
    for i in range(len(keys)):
        out[i] = shift_right(narrow(least(greatest(keys[i], low), high) - low), digit.shift) & digit.mask


@helper
def count_digits(keys: Array, kind: int, digit: Digit, counts: Array) -> None:
    """Count each digit, after turning bits of this `kind` into keys."""
    digits = local_array(_BLOCK, np.uint32)
    for i in range(len(counts)):
        counts[i] = 0
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        if kind != SIGNED:
            encode(block, kind)
        _read_digits(block, digit, digits)
        # This loop does not wait for memory, so it fetches what comes next: the column's or the next bucket's keys.
        ahead = start + least(len(keys), _AHEAD)
        whole = len(block) & -8
        for first in range(0, whole, 8):
            prefetch(keys, ahead + first)
            for i in range(8):
                counts[digits[first + i]] += 1
        for i in range(whole, len(block)):
            counts[digits[i]] += 1


@helper
def scatter(
    keys: Array,
    items: Array,
    digit: Digit,
    bucket_of: Array,
    cursors: Array,
    item_bits: int,
    to_keys: Array,
    to_items: Array,
) -> None:
    """Move each key and its item to its bucket's cursor, as one word if `item_bits` is not 0."""
    digits = local_array(_BLOCK, np.uint32)
    words = local_array(_BLOCK, keys.dtype)
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        block_items = items[start : start + _BLOCK]
        block_digits = digits[: len(block)]
        ahead = keys[start + _BLOCK :]
        _read_digits(block, digit, block_digits)
        if item_bits:
            for i in range(len(block)):
                words[i] = shift_left(block[i], item_bits) | block_items[i]
            for i in range(0, _BLOCK, 64 // item_bytes(items)):
                prefetch(items, start + _BLOCK + i)
            deal(block_digits, bucket_of, cursors, (words,), (to_keys,), ahead)
        else:
            deal(block_digits, bucket_of, cursors, (block, block_items), (to_keys, to_items), ahead)


@helper
def scatter_in_cache(
    keys: Array, items: Array, digit: Digit, cursors: Array, item_bits: int, to_keys: Array, to_items: Array
) -> None:
    """Move each key to its digit's cursor, and its item too if `item_bits` is 0."""
    digits = local_array(_BLOCK, np.uint32)
    for start in range(0, len(keys), _BLOCK):
        block = keys[start : start + _BLOCK]
        block_digits = digits[: len(block)]
        _read_digits(block, digit, block_digits)
        if not item_bits:
            deal(block_digits, None, cursors, (block, items[start:]), (to_keys, to_items), None)
        else:
            deal(block_digits, None, cursors, (block,), (to_keys,), None)


@helper
def unpack(words: Array, item_bits: int, region: int, items: Array) -> None:
    """Turn words back into keys and items. `region` is a key with the leading bits that packing pushed out."""
    kept = (1 << (8 * words.itemsize - 1 - item_bits)) - 1
    item_mask = (1 << item_bits) - 1
    for i in range(len(words)):
        items[i] = words[i] & item_mask
        words[i] = shift_right(words[i], item_bits) & kept | region & ~kept
