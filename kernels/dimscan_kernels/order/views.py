"""One label column's view of a column that was sorted once for several, or for both signs."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task, share_of
from ..compiling import helper, inline, kernel, prange
from ..scratch import ScratchMemory, notes
from ..simd.scalars import wide
from ..simd.windows import shift_right
from .keys import count_below
from .sorting import SORTED_NOTES, Sorted

BOTH_SIGNS, POSITIVE, NEGATIVE = range(3)
_SELECTED = notes(count=np.int64)


def signs_of(split_signs: bool) -> tuple[int, ...]:
    return (POSITIVE, NEGATIVE) if split_signs else (BOTH_SIGNS,)


class CodeSource(NamedTuple):
    """How to get from a cell's item to its code in one label column. A code of all ones leaves the cell out."""

    by_row: Array  # the codes, where the items are row numbers; else empty, and the code is a bit field of the item
    shift: int
    mask: int

    @classmethod
    def of_rows(cls, codes: Array) -> "CodeSource":
        return cls(codes, 0, (1 << 8 * codes.itemsize) - 1)


@inline
def _code_of(item: int, source: CodeSource) -> int:
    if len(source.by_row):
        return wide(source.by_row[item])  # type: ignore[no-any-return]
    return wide(shift_right(item, source.shift)) & source.mask  # type: ignore[no-any-return]


@kernel
def look_up_codes(tasks: Array, items: Array, sorted_notes: Array, source: CodeSource, codes: Array) -> None:
    """The code of every sorted cell."""
    for index in prange(len(tasks)):
        _look_up(tasks[index], items, sorted_notes, source, codes)


@helper
def _look_up(task: Task, items: Array, sorted_notes: Array, source: CodeSource, codes: Array) -> None:
    start, stop = share_of(sorted_notes[task.slot].listed, task)
    items = items[task.offset + start : task.offset + stop]
    codes = codes[task.offset + start :]
    for i in range(len(items)):
        codes[i] = _code_of(items[i], source)


class Selector:
    """The scratch for a view that has only some of the sorted cells. It needs keys of its own."""

    def __init__(self, scratch: ScratchMemory, key_type: np.dtype) -> None:
        self._keys = scratch.per_value(key_type)
        self._notes = scratch.per_column(SORTED_NOTES)
        self._selected = scratch.per_task(_SELECTED)

    def select(self, batch: ColumnBatch, ordered: Sorted, sign: int, source: CodeSource, codes: Array) -> Sorted:
        """The labelled cells of a sign. Their codes are written to `codes`."""
        view = Sorted(self._keys, codes, self._notes)
        if batch.is_shared:
            count_selected(batch.tasks, ordered, sign, source, self._selected)
        select_cells(batch.tasks, ordered, sign, source, self._selected, view)
        return view


@helper
def cells_of_sign(task: Task, keys: Array, sorted_notes: Array, sign: int) -> tuple[int, int]:
    """This task's range in `keys` among the cells of a sign. The negative ones are taken backwards."""
    about = sorted_notes[task.slot]
    column = keys[task.offset : task.offset + about.listed]
    low = task.offset + (count_below(column, about.unlisted_key + 1) if sign == POSITIVE else 0)
    high = task.offset + (count_below(column, about.unlisted_key) if sign == NEGATIVE else len(column))
    start, stop = share_of(high - low, task)
    return (high - stop, high - start) if sign == NEGATIVE else (low + start, low + stop)


@kernel
def count_selected(tasks: Array, ordered: Sorted, sign: int, source: CodeSource, selected: Array) -> None:
    """So that each part of a shared column knows where in the view to begin."""
    for index in prange(len(tasks)):
        _count_selected(tasks[index], ordered, sign, source, selected)


@helper
def _count_selected(task: Task, ordered: Sorted, sign: int, source: CodeSource, selected: Array) -> None:
    start, stop = cells_of_sign(task, ordered.keys, ordered.notes, sign)
    items = ordered.items[start:stop]
    count = 0
    for i in range(len(items)):
        count += _code_of(items[i], source) != source.mask
    selected[task.row].count = count


@kernel
def select_cells(tasks: Array, ordered: Sorted, sign: int, source: CodeSource, selected: Array, to: Sorted) -> None:
    """Copy the labelled cells of a sign; the negative ones complemented, so that they ascend as their negation does."""
    for index in prange(len(tasks)):
        _select(tasks[index], ordered, sign, source, selected, to)


@helper
def _select(task: Task, ordered: Sorted, sign: int, source: CodeSource, selected: Array, to: Sorted) -> None:
    start, stop = cells_of_sign(task, ordered.keys, ordered.notes, sign)
    flip = -wide(sign == NEGATIVE)
    first = 0
    for row in range(task.slot, task.row):
        first += selected[row].count
    keys = ordered.keys[start:stop]
    items = ordered.items[start:stop]
    to_keys = to.keys[task.offset + first :]
    to_codes = to.items[task.offset + first :]
    is_last = task.part + 1 == task.parts
    room = len(keys) if is_last else selected[task.row].count
    kept = 0
    for step in range(len(keys)):
        i = np.uint64(len(keys) - 1 - step if flip else step)
        code = _code_of(items[i], source)
        if kept < room:
            to_keys[np.uint64(kept)] = keys[i] ^ flip
            to_codes[np.uint64(kept)] = code
        kept += code != source.mask
    if is_last:
        about = to.notes[task.slot]
        about.listed = first + kept
        about.unlisted_key = ordered.notes[task.slot].unlisted_key ^ flip
        about.flip = flip
