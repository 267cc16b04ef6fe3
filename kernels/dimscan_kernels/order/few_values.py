"""A column of few values needs no sort: each cell gets its value's number, and only those values are ordered."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import bit_length, greatest, least, local_array, prefetch
from ..runtime.stages import Task, stage
from ..scratch import Scratch, notes
from .keys import key_of, key_of_count, read_bits
from .sorting import Values, span_of

MOST_VALUES = 8191
_MOST_COUNTS = 1 << 18  # in a table of value by class: 1 MB, however many classes there are
_SPARSENESS = 3  # bits: the hash table has eight places or more for each value, so that few collide
_PLACES = (MOST_VALUES + 1) << _SPARSENESS
_GOLDEN = 0x9E3779B97F4A7C15
_BLOCK, _SAMPLE = 1024, 1024
_FOUND = notes(count=np.int64)


class FewValues(NamedTuple):
    """Per slot. Number 0 is the value zero, whether or not any cell has it."""

    found: Array  # `count` is 0 if the column has too many values
    keys: Array  # by number
    order: Array  # the numbers, by ascending key

    @classmethod
    def of(cls, scratch: Scratch, most: int) -> "FewValues":
        return cls(scratch.per_slot(_FOUND), scratch.per_slot(np.int64, most), scratch.per_slot(np.uint16, most))


@inline
def most_values(length: int, classes: int) -> int:
    """Up to this many, a table is quicker than the sort."""
    worth, fit = 16 + length // (classes // 2 + 16), _MOST_COUNTS // (classes + 1)
    most = worth if worth < fit else fit
    return most if most < MOST_VALUES else MOST_VALUES


def may_have_few(values: Values) -> bool:
    """Whether values recur in a sample of the longest column. One value that abounds says nothing of the others."""
    column = int(np.argmax(values.starts[1:] - values.starts[:-1]))
    start, stop = values.starts[column : column + 2].tolist()
    sample = np.sort(values.bits[start : stop : (stop - start) // _SAMPLE + 1])
    others = sample[sample != sample[len(sample) // 2]] if len(sample) else sample
    return bool(16 * np.count_nonzero(others[1:] == others[:-1]) >= len(others))


@helper
def _number_counts(bits: Array, kind: int, most: int, keys: Array, numbers: Array) -> int:
    """Counts below `most` are their own numbers. Returns one more than the greatest, or 0 for any other values."""
    largest, limit = np.int32(0), np.float64(most - 1)
    for start in range(0, len(bits), _BLOCK):
        own, out, differs = bits[start : start + _BLOCK], numbers[start:], False
        for i in range(len(own)):
            value = read_bits(own[i], kind)
            number = np.int32(least(greatest(value, 0.0), limit))
            out[i], largest = number, greatest(number, largest)
            differs |= number != value
        if differs:
            return 0
    for count in range(largest + 1):
        keys[count] = key_of_count(count, kind)
    return int(largest + 1)


@helper
def _number_by_hash(bits: Array, kind: int, most: int, keys: Array, numbers: Array) -> int:
    """Returns how many values there are, or 0 as soon as they are more than `most`."""
    places, block = local_array(_PLACES, np.uint16), local_array(_BLOCK, np.int64)
    width = bit_length(most) + _SPARSENESS
    shift, last, count = np.uint64(64 - width), np.uint64((1 << width) - 1), 1
    for place in range(1 << width):
        places[place] = 0
    keys[0] = key_of(np.int64(0), kind)
    for start in range(0, len(bits), _BLOCK):
        own, out = bits[start : start + _BLOCK], numbers[start:]
        for i in range(len(own)):
            block[i] = key_of(np.int64(own[i]), kind)
        for i in range(0, _BLOCK, 64 // bits.itemsize):
            prefetch(bits, start + _BLOCK + i)
        for i in range(len(own)):
            key = block[i]
            at = np.uint64(key) * np.uint64(_GOLDEN) >> shift
            number = places[at]
            while keys[number] != key:
                if number:
                    at = at + np.uint64(1) & last
                elif count < most:
                    places[at], keys[count], count = count, key, count + 1
                else:
                    return 0
                number = places[at]
            out[i] = number
    return count


@helper
def _order(keys: Array, order: Array) -> None:
    """Shell sort, which takes next to no time to compile."""
    for i in range(len(order)):
        order[i] = i
    gap = len(order)
    while gap > 1:
        gap = 5 * gap // 11 if gap > 4 else 1
        for i in range(gap, len(order)):
            own, j = order[i], i
            while j >= gap and keys[order[j - gap]] > keys[own]:
                order[j], j = order[j - gap], j - gap
            order[j] = own


@stage
def number_values(task: Task, values: Values, classes: int, few: FewValues, numbers: Array) -> None:
    """The values stay as they are, for the sort to take over if they are too many."""
    bits, slot = values.bits[span_of(values, task)], task.slot
    most = least(most_values(len(bits), classes), len(bits) // 2)  # each value's two edges must fit where the cells lay
    keys, own, count = few.keys[slot], numbers[slot], 0
    if most:
        count = _number_counts(bits, values.kind, most, keys, own) or _number_by_hash(
            bits, values.kind, most, keys, own
        )
    few.found[slot].count = count
    _order(keys, few.order[slot][:count])
