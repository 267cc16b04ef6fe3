"""One label column's view of a column that was sorted once for several, or for both signs."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import wide
from ..runtime.stages import Call, Task, stage
from ..runtime.windows import shift_right
from ..scratch import Scratch, notes, own_row, share
from .keys import count_below
from .sorting import SORTED_NOTES, Sorted

BOTH_SIGNS, POSITIVE, NEGATIVE = range(3)
_SELECTED = notes(count=np.int64)


def signs_of(split_signs: bool) -> tuple[int, ...]:
    return (POSITIVE, NEGATIVE) if split_signs else (BOTH_SIGNS,)


class Field(NamedTuple):
    """Where in an item a label column's code lies. A code of all ones means that the cell is left out."""

    shift: int
    mask: int


@inline
def _code_of(item: int, field: Field, by_row: Array | None) -> int:
    """Where the items are row numbers, `by_row` has the codes."""
    if by_row is not None:
        return wide(by_row[item])  # type: ignore[no-any-return]
    return wide(shift_right(item, field.shift)) & field.mask  # type: ignore[no-any-return]


@stage
def look_up(task: Task, ordered: Sorted, field: Field, by_row: Array | None, codes: Array) -> None:
    """The codes of a label column that scores every sorted cell."""
    start, stop = share(ordered.notes[task.slot].listed, task)
    items, own = ordered.items[task.slot][start:stop], codes[task.slot][start:stop]
    for i in range(len(items)):
        own[i] = _code_of(items[i], field, by_row)


class Selecting:
    """The scratch for a view that has only some of the sorted cells. It needs keys of its own."""

    def __init__(self, scratch: Scratch, length: int, key_type: np.dtype) -> None:
        self._keys, self._notes = scratch.per_slot(key_type, length), scratch.per_slot(SORTED_NOTES)
        self._selected = scratch.per_part(_SELECTED)

    def view(self, codes: Array) -> Sorted:
        return Sorted(self._keys, codes, self._notes)

    def calls(self, ordered: Sorted, sign: int, field: Field, by_row: Array | None, view: Sorted) -> list[Call]:
        return [
            _count_selected(ordered, sign, field, by_row, self._selected),
            _select(ordered, sign, field, by_row, self._selected, view),
        ]


@helper
def cells_of_sign(task: Task, ordered: Sorted, sign: int) -> tuple[int, int]:
    """This part's range of the cells of a sign. The negative ones are taken backwards."""
    own = ordered.notes[task.slot]
    keys = ordered.keys[task.slot][: own.listed]
    low = count_below(keys, own.unlisted_key + 1) if sign == POSITIVE else 0
    high = count_below(keys, own.unlisted_key) if sign == NEGATIVE else len(keys)
    start, stop = share(high - low, task)
    return (high - stop, high - start) if sign == NEGATIVE else (low + start, low + stop)


@stage
def _count_selected(
    task: Task, ordered: Sorted, sign: int, field: Field, by_row: Array | None, selected: Array
) -> None:
    start, stop = cells_of_sign(task, ordered, sign)
    # The last part needs no count, since no other comes after it.
    items, count = ordered.items[task.slot][start : stop if task.part + 1 < task.parts else start], 0
    for i in range(len(items)):
        count += _code_of(items[i], field, by_row) != field.mask
    selected[own_row(task)].count = count


@stage
def _select(
    task: Task, ordered: Sorted, sign: int, field: Field, by_row: Array | None, selected: Array, to: Sorted
) -> None:
    """Copy the labelled cells of a sign; the negative ones complemented, so that they ascend as their negation does."""
    (start, stop), slot, flip, first = cells_of_sign(task, ordered, sign), task.slot, -wide(sign == NEGATIVE), 0
    for row in range(slot, own_row(task)):
        first += selected[row].count
    keys, items, is_last = ordered.keys[slot][start:stop], ordered.items[slot][start:stop], task.part + 1 == task.parts
    to_keys, to_codes, kept = to.keys[slot][first:], to.items[slot][first:], 0
    room = len(keys) if is_last else selected[own_row(task)].count
    for step in range(len(keys)):
        i = np.uint64(len(keys) - 1 - step if flip else step)
        code = _code_of(items[i], field, by_row)
        if kept < room:
            to_keys[np.uint64(kept)], to_codes[np.uint64(kept)] = keys[i] ^ flip, code
        kept += code != field.mask
    if is_last:
        own = to.notes[slot]
        own.listed, own.unlisted_key, own.flip = first + kept, ordered.notes[slot].unlisted_key ^ flip, flip
