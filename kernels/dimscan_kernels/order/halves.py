"""Both halves of a split, taken from a sorted column in one pass. Each is then a sorted column of its own."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task
from ..compiling import helper, inline, kernel, prange
from ..scratch import ScratchMemory, notes
from ..simd.scalars import largest_of, least, local_array, wide
from ..simd.windows import WINDOW, shift_right, sums_before
from .sorting import SORTED_NOTES, Sorted
from .views import NEGATIVE, cells_of_sign

SPLITS_PER_WORD = 32
_BLOCK = 512
_ROOM = _BLOCK + WINDOW
_SHIFT = 16  # one running sum counts both halves of a block: the first in its low bits, the second in its high
_FIRST_STEP = 1
_SECOND_STEP = 1 << _SHIFT
_COUNTS = notes(first=np.int64, second=np.int64)


class Split(NamedTuple):
    """Per sorted cell."""

    codes: Array  # the type's largest value where the cell is left out
    words: Array  # one of whose bits is set in the second half
    bit: int
    sign: int


class Halver:
    def __init__(self, scratch: ScratchMemory, key_type: np.dtype, code_type: np.dtype) -> None:
        self.words = scratch.per_value(np.uint32)
        # The first halves and then the second, end to end, so that one number is a cell's place in either.
        self._keys = scratch.array(key_type, 2 * scratch.padded_values)
        self._codes = scratch.array(code_type, 2 * scratch.padded_values)
        self._notes = scratch.array(SORTED_NOTES, 2, scratch.capacity.columns)
        self._counts = scratch.per_task(_COUNTS)

    def halve(self, batch: ColumnBatch, ordered: Sorted, split: Split) -> list[Sorted]:
        both = Sorted(self._keys, self._codes.view(split.codes.dtype), self._notes)
        if batch.is_shared:
            count_halves(batch.tasks, ordered.keys, ordered.notes, split, self._counts)
        take_halves(batch.tasks, ordered.keys, ordered.notes, split, self._counts, both)
        starts = 0, len(both.keys) // 2
        return [Sorted(both.keys[start:], both.items[start:], both.notes[half]) for half, start in enumerate(starts)]


@kernel
def count_halves(tasks: Array, keys: Array, sorted_notes: Array, split: Split, counts: Array) -> None:
    """So that each part of a shared column knows where in the halves to begin."""
    for index in prange(len(tasks)):
        _count_halves(tasks[index], keys, sorted_notes, split, counts)


@helper
def _count_halves(task: Task, keys: Array, sorted_notes: Array, split: Split, counts: Array) -> None:
    start, stop = cells_of_sign(task, keys, sorted_notes, split.sign)
    codes = split.codes[start:stop]
    words = split.words[start:stop]
    used = second = 0
    for i in range(len(codes)):
        counted = wide(codes[i] != largest_of(codes))
        used += counted
        second += counted & wide(words[i]) >> split.bit
    counts[task.row].first = used - second
    counts[task.row].second = second


@inline
def _count_before(codes: Array, words: Array, bit: int, steps: Array, before: Array) -> int:
    """Each cell's step, the sum of the steps before it, and the sum of them all."""
    for i in range(len(codes)):
        step = np.uint32(_SECOND_STEP if shift_right(words[i], bit) & np.uint32(1) else _FIRST_STEP)
        steps[i] = before[i] = step if codes[i] != largest_of(codes) else np.uint32(0)
    for i in range(WINDOW):
        before[np.uint64(len(codes) + i)] = 0
    total = np.uint32(0)
    for start in range(0, len(codes), WINDOW):
        total = sums_before(before, start, total)
    return total  # type: ignore[return-value]


@kernel
def take_halves(tasks: Array, keys: Array, sorted_notes: Array, split: Split, counts: Array, both: Sorted) -> None:
    for index in prange(len(tasks)):
        _take_halves(tasks[index], keys, sorted_notes, split, counts, both)


@helper
def _take_halves(task: Task, all_keys: Array, sorted_notes: Array, split: Split, counts: Array, both: Sorted) -> None:
    """Places are worked out for a block of cells before any is moved, so that no cell waits for the one before."""
    start, stop = cells_of_sign(task, all_keys, sorted_notes, split.sign)
    flip = -wide(split.sign == NEGATIVE)
    steps = local_array(_BLOCK, np.uint32)
    before = local_array(_ROOM, np.uint32)
    places = local_array(_BLOCK, np.uint64)
    origins = task.offset, task.offset + len(both.keys) // 2
    nowhere = task.offset + task.length  # in the padding, for the cells that are left out
    first, second = origins
    for row in range(task.slot, task.row):
        first += counts[row].first
        second += counts[row].second
    for done in range(0, stop - start, _BLOCK):
        size = least(_BLOCK, stop - start - done)
        at = stop - done - size if flip else start + done
        keys = all_keys[at : at + size]
        codes = split.codes[at : at + size]
        total = _count_before(codes, split.words[at : at + size], split.bit, steps, before)
        for i in range(size):
            ahead = wide(np.uint32(total - before[i] - steps[i]) if flip else before[i])
            place = first + (ahead & _SECOND_STEP - 1) if steps[i] == _FIRST_STEP else second + (ahead >> _SHIFT)
            places[i] = place if steps[i] else nowhere
        for i in range(size):
            to = places[i]
            code = codes[i]
            both.keys[to] = keys[i] ^ flip
            both.items[to] = code
        first += wide(total) & _SECOND_STEP - 1
        second += wide(total) >> _SHIFT
    if task.part + 1 == task.parts:
        for half in range(2):
            about = both.notes[half, task.slot]
            about.listed = (second if half else first) - origins[half]
            about.flip = flip
            about.unlisted_key = sorted_notes[task.slot].unlisted_key ^ flip
