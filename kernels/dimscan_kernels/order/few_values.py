"""A column of few values needs no sort: each cell gets its value's number, and only those values are ordered."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import Capacity, ColumnBatch, Task
from ..compiling import helper, kernel, prange
from ..scratch import ScratchMemory, notes
from ..simd.scalars import bit_length, greatest, item_bytes, least, local_array, prefetch
from .keys import key_of, key_of_count, read_bits
from .sorting import Values, bits_in

_MOST_VALUES = 8191
_MOST_COUNTS = 1 << 18  # in a table of value by class: 1 MB, however many classes there are
_SPARSENESS = 3  # bits: the hash table has eight places or more for each value, so that few collide
_PLACES = (_MOST_VALUES + 1) << _SPARSENESS
_GOLDEN = 0x9E3779B97F4A7C15
_BLOCK = 1024
_SAMPLE = 1024
_ALWAYS_FEW = 16
# A column has room for `most` values, from `first` on. `count` is how many it has, or 0 if they are too many.
_FOUND = notes(first=np.int64, most=np.int64, count=np.int64)


class FewValues(NamedTuple):
    """Those of a batch. Number 0 is the value zero, whether or not any cell has it."""

    found: Array
    keys: Array  # by number
    order: Array  # the numbers, by ascending key

    @staticmethod
    def room(capacity: Capacity, length: int, classes: int) -> int:
        """The most values in a batch whose columns store up to `length`."""
        by_length = capacity.columns * int(_most_values(length, classes))
        return min(by_length, capacity.columns * _ALWAYS_FEW + capacity.values // _cost(classes))

    @classmethod
    def of(cls, scratch: ScratchMemory, room: int) -> "FewValues":
        return cls(scratch.per_column(_FOUND), scratch.array(np.int64, room), scratch.array(np.uint16, room))


def _cost(classes: int) -> int:
    """The cells that could be sorted in the time that one value takes in a table."""
    return classes // 2 + 16


def _most_values(lengths: Array | int, classes: int) -> Array:
    """Up to this many, a table is quicker than the sort. Each value's two tie edges must fit where the cells lay."""
    worth = np.minimum(_ALWAYS_FEW + lengths // _cost(classes), lengths // 2)
    return np.asarray(np.minimum(worth, min(_MOST_COUNTS // (classes + 1), _MOST_VALUES)))


def find_few_values(batch: ColumnBatch, values: Values, classes: int, few: FewValues, numbers: Array) -> Array:
    """Give each cell its value's number. Returns for each slot whether its column had few enough values for that."""
    slots = batch.columns["slot"]
    most = _most_values(batch.columns["length"], classes)
    few.found["most"][slots] = most
    few.found["first"][slots] = most.cumsum() - most
    number_values(batch.columns, values, few, numbers)
    return few.found["count"][: len(slots)] > 0


def may_have_few(bits: Array, starts: Array) -> bool:
    """Whether values recur in a sample of the longest column. One value that abounds says nothing of the others."""
    column = int(np.argmax(starts[1:] - starts[:-1]))
    start, stop = starts[column : column + 2].tolist()
    sample = np.sort(bits[start : stop : (stop - start) // _SAMPLE + 1])
    others = sample[sample != sample[len(sample) // 2]] if len(sample) else sample
    return bool(16 * np.count_nonzero(others[1:] == others[:-1]) >= len(others))


@helper
def _number_counts(bits: Array, kind: int, most: int, keys: Array, numbers: Array) -> int:
    """Counts below `most` are their own numbers. Returns one more than the greatest, or 0 for any other values."""
    largest = np.int32(0)
    limit = np.float64(most - 1)
    for start in range(0, len(bits), _BLOCK):
        cells = bits[start : start + _BLOCK]
        out = numbers[start:]
        differs = False
        for i in range(len(cells)):
            value = read_bits(cells[i], kind)
            number = np.int32(least(greatest(value, 0.0), limit))
            out[i] = number
            largest = greatest(number, largest)
            differs |= number != value
        if differs:
            return 0
    for count in range(largest + 1):
        keys[count] = key_of_count(count, kind)
    return int(largest + 1)


@helper
def _number_by_hash(bits: Array, kind: int, most: int, keys: Array, numbers: Array) -> int:
    """Returns how many values there are, or 0 as soon as they are more than `most`."""
    places = local_array(_PLACES, np.uint16)
    block = local_array(_BLOCK, np.int64)
    width = bit_length(most) + _SPARSENESS
    shift = np.uint64(64 - width)
    last = np.uint64((1 << width) - 1)
    count = 1
    for place in range(1 << width):
        places[place] = 0
    keys[0] = key_of(np.int64(0), kind)
    for start in range(0, len(bits), _BLOCK):
        cells = bits[start : start + _BLOCK]
        out = numbers[start:]
        for i in range(len(cells)):
            block[i] = key_of(np.int64(cells[i]), kind)
        for i in range(0, _BLOCK, 64 // item_bytes(bits)):
            prefetch(bits, start + _BLOCK + i)
        for i in range(len(cells)):
            key = block[i]
            at = np.uint64(key) * np.uint64(_GOLDEN) >> shift
            number = places[at]
            while keys[number] != key:
                if number:
                    at = at + np.uint64(1) & last
                elif count < most:
                    places[at] = count
                    keys[count] = key
                    count = count + 1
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
            number = order[i]
            j = i
            while j >= gap and keys[order[j - gap]] > keys[number]:
                order[j] = order[j - gap]
                j = j - gap
            order[j] = number


@kernel
def number_values(columns: Array, values: Values, few: FewValues, numbers: Array) -> None:
    """The values stay as they are, for the sort to take over if they are too many."""
    for index in prange(len(columns)):
        _number_values(columns[index], values, few, numbers)


@helper
def _number_values(task: Task, values: Values, few: FewValues, numbers: Array) -> None:
    found = few.found[task.slot]
    bits = bits_in(values, task)
    keys = few.keys[found.first : found.first + found.most]
    count = 0
    if found.most:
        count = _number_counts(bits, values.kind, found.most, keys, numbers[task.offset :])
        if not count:
            count = _number_by_hash(bits, values.kind, found.most, keys, numbers[task.offset :])
    found.count = count
    _order(keys, few.order[found.first : found.first + count])
