"""Both halves of a split, taken from a sorted column in one pass. Each is then a sorted column of its own."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..runtime.compiler import inline
from ..runtime.intrinsics import largest_of, least, local_array, wide
from ..runtime.stages import Call, Task, stage
from ..runtime.windows import WINDOW, shift_right, sums_before
from ..scratch import Scratch, notes, own_row
from .sorting import SORTED_NOTES, Sorted
from .views import NEGATIVE, cells_of_sign

SPLITS_PER_WORD = 32
_BLOCK = 512
_ROOM = _BLOCK + WINDOW
_SHIFT = 16  # one running sum counts both halves of a block: the first in its low bits, the second in its high
_FIRST_STEP, _SECOND_STEP = 1, 1 << _SHIFT
_COUNTS = notes(first=np.int64, second=np.int64)


class _Split(NamedTuple):
    """Per slot and sorted cell."""

    codes: Array  # the type's largest value where the cell is left out
    words: Array  # one of whose bits is set in the second half
    bit: int
    sign: int


class _Both(NamedTuple):
    """Every slot's row for its first half, and then those for the second, end to end."""

    keys: Array
    codes: Array
    row: int  # the length of one
    notes: Array  # per half and slot


class Halving:
    def __init__(self, scratch: Scratch, length: int, key_type: np.dtype, code_type: np.dtype) -> None:
        self.words = scratch.per_slot(np.uint32, length)
        self._both = Sorted(
            *(scratch.twice_per_slot(*row) for row in ((key_type, length), (code_type, length), (SORTED_NOTES,)))
        )
        self._counts = scratch.per_part(_COUNTS)

    def _with_codes(self, code_type: np.dtype) -> Sorted:
        """Narrower codes keep the shape of the keys, so that one number is a cell's place in both."""
        items = self._both.items
        return self._both._replace(items=items.reshape(-1).view(code_type)[: items.size].reshape(items.shape))

    def halves(self, code_type: np.dtype) -> list[Sorted]:
        return [Sorted(*(own[half] for own in self._with_codes(code_type))) for half in range(2)]

    def calls(self, ordered: Sorted, codes: Array, bit: int, sign: int, shared: bool) -> list[Call]:
        """`codes` and `words` must have been looked up."""
        split, (keys, items, sorted_notes) = _Split(codes, self.words, bit, sign), self._with_codes(codes.dtype)
        both = _Both(keys.reshape(-1), items.reshape(-1), keys.shape[2], sorted_notes)
        counting = [_count_halves(ordered, split, self._counts)] if shared else []
        return [*counting, _halve(ordered, split, self._counts, both)]


@stage
def _count_halves(task: Task, ordered: Sorted, split: _Split, counts: Array) -> None:
    start, stop = cells_of_sign(task, ordered, split.sign)
    codes, words, used, second = split.codes[task.slot][start:stop], split.words[task.slot][start:stop], 0, 0
    for i in range(len(codes)):
        counted = wide(codes[i] != largest_of(codes))
        used, second = used + counted, second + (counted & wide(words[i]) >> split.bit)
    counts[own_row(task)].first, counts[own_row(task)].second = used - second, second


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


@stage
def _halve(task: Task, ordered: Sorted, split: _Split, counts: Array, both: _Both) -> None:
    """Places are worked out for a block of cells before any is moved, so that no cell waits for the one before."""
    (start, stop), slot, flip = cells_of_sign(task, ordered, split.sign), task.slot, -wide(split.sign == NEGATIVE)
    steps, before = local_array(_BLOCK, np.uint32), local_array(_ROOM, np.uint32)
    places, origins = local_array(_BLOCK, np.uint64), (slot * both.row, slot * both.row + len(both.keys) // 2)
    (first, second), nowhere = origins, origins[0] + both.row - 1
    for row in range(slot, own_row(task)):
        first, second = first + counts[row].first, second + counts[row].second
    for done in range(0, stop - start, _BLOCK):
        size = least(_BLOCK, stop - start - done)
        at = stop - done - size if flip else start + done
        keys, codes = ordered.keys[slot][at : at + size], split.codes[slot][at : at + size]
        total = _count_before(codes, split.words[slot][at : at + size], split.bit, steps, before)
        for i in range(size):
            ahead = wide(np.uint32(total - before[i] - steps[i]) if flip else before[i])
            place = first + (ahead & _SECOND_STEP - 1) if steps[i] == _FIRST_STEP else second + (ahead >> _SHIFT)
            places[i] = place if steps[i] else nowhere
        for i in range(size):
            place, key, code = places[i], keys[i], codes[i]
            both.keys[place], both.codes[place] = key ^ flip, code
        first, second = first + (wide(total) & _SECOND_STEP - 1), second + (wide(total) >> _SHIFT)
    if task.part + 1 == task.parts:
        for half in range(2):
            own = both.notes[half, slot]
            own.listed, own.flip = (second if half else first) - origins[half], flip
            own.unlisted_key = ordered.notes[slot].unlisted_key ^ flip
