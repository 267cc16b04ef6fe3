"""The record between sorting and scoring: where a column's ties and bins lie. It has no trace of the values' type.

A *position* counts all the cells that are scored, in ascending order. One tie group, the *unlisted group*, is left out
of the sorted cells to save work. In a sparse column it is usually the zeros. In a dense one it is a value that fills
much of the column, or else it is empty. So it depends on the storage, and no score may depend on which group it is.
For the values -3 -3 -1 0 0 0 2 5 5, with the three zeros unlisted:

    listed cells   -3 -3 -1        2  5  5
    positions       0  1  2  3..5  6  7  8      unlisted_start = 3, unlisted_end = 6
    tie_edges      [0, 2, 7, 9]                 where each group of equal listed cells starts and ends
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task, share_of
from ..compiling import helper, inline, kernel, prange
from ..scratch import ScratchMemory, notes
from ..simd.scalars import bit_length, borrowed, least, local_array, wide
from ..simd.windows import WINDOW, equals_next
from .keys import count_below, run_end, value_of
from .sorting import Values

_BLOCK = 1024
_ROOM = _BLOCK + 8
_NOTES = notes(
    unlisted_start=np.int64, unlisted_end=np.int64, cells=np.int64, edges=np.int64, spread=np.float64, crowded=np.bool_
)
_FOUND = notes(start=np.int64, edges=np.int64, spread=np.float64)


class Ranking(NamedTuple):
    """One column."""

    tie_edges: Array
    unlisted_start: int
    unlisted_end: int
    cells: int
    spread: float  # N^3 - sum(m^3) over the tie groups: twelve times the ranks' sum of squares, and 0 if all are equal
    bin_ends: Array  # the end of each bin that holds cells, up to the one that ends at `cells`


class Rankings(NamedTuple):
    """Those of a batch. Their tie edges lie where their values did before the sort."""

    storage: Array
    edges_per_value: int  # that the storage has room for
    notes: Array
    bin_ends: Array


class SortedKeys(NamedTuple):
    """The sorted keys of a batch, for the few kernels that need values."""

    keys: Array
    notes: Array
    kind: int


class Ranker:
    def __init__(self, scratch: ScratchMemory, n_bins: int) -> None:
        self._notes = scratch.per_column(_NOTES)
        self._found = scratch.per_task(_FOUND)
        self._bin_ends = scratch.per_column(np.int64, n_bins)

    def blank(self, values: Values) -> Rankings:
        return Rankings(values.bits.view(np.uint32), values.bits.itemsize // 4, self._notes, self._bin_ends)

    def rank(self, batch: ColumnBatch, values: Values, keys: SortedKeys, cells: int, not_finite: Array) -> Rankings:
        """`not_finite[0]` is set if a column has NaN or infinity."""
        rankings = self.blank(values)
        find_ties(batch.tasks, keys, cells, rankings, self._found, not_finite)
        if batch.is_shared:
            join_ties(batch.columns, self._found, rankings)
        return rankings


@inline
def room_for_edges(rankings: Rankings, task: Task) -> Array:
    return borrowed(rankings.storage)[task.first * rankings.edges_per_value :]  # type: ignore[no-any-return]


@inline
def ranking_of(rankings: Rankings, task: Task) -> Ranking:
    ranked = rankings.notes[task.slot]
    first = task.first * rankings.edges_per_value
    edges = borrowed(rankings.storage)[first : first + ranked.edges]
    bin_ends = borrowed(rankings.bin_ends)[task.slot]
    return Ranking(edges, ranked.unlisted_start, ranked.unlisted_end, ranked.cells, ranked.spread, bin_ends)


@inline
def group_around(position: int, ranking: Ranking) -> tuple[int, int]:
    """Where the cells that equal the one at a position start and end."""
    if ranking.unlisted_start <= position < ranking.unlisted_end:
        return ranking.unlisted_start, ranking.unlisted_end
    passed = count_below(ranking.tie_edges, position + 1)
    if passed & 1:
        return wide(ranking.tie_edges[passed - 1]), wide(ranking.tie_edges[passed])
    return position, position + 1


@inline
def key_at(keys: SortedKeys, task: Task, unlisted_start: int, unlisted_end: int, position: int) -> int:
    if unlisted_start <= position < unlisted_end:
        return keys.notes[task.slot].unlisted_key  # type: ignore[no-any-return]
    listed = position - (unlisted_end - unlisted_start) * (position >= unlisted_end)
    return wide(keys.keys[task.offset + listed])  # type: ignore[no-any-return]


@inline
def tied_spread(start: float, end: float) -> float:
    """A tie group's share of the spread, in a form that does not cancel when one group is nearly everything."""
    return 3.0 * start * end * (end - start)


@inline
def _untied_spread(start: float, end: float) -> float:
    return (end - start) * (start * start + start * end + end * end - 1.0)


@helper
def _tie_edges(keys: Array, offset: int, edges: Array) -> int:
    """Write the start and end of each run of equal keys, plus `offset`, and return how many numbers that makes."""
    found = local_array(_ROOM, np.uint32)
    written = 0
    tied = 0
    for block in range(0, len(keys), _BLOCK):
        count = 0
        for start in range(block, least(block + _BLOCK, len(keys)), WINDOW):
            # Bit i of `ties` says that key i equals the next. A run starts where that turns on and ends where off.
            if start + WINDOW < len(keys):
                ties = equals_next(keys, start, 0)
            else:
                ties = 0
                for i in range(len(keys) - start - 1):
                    ties |= np.int64(keys[start + i] == keys[start + i + 1]) << i
            changes = (ties ^ (ties << 1 | tied)) & ((1 << WINDOW) - 1)
            tied = ties >> (WINDOW - 1)
            while True:
                for _ in range(4):  # writes that may not count spare most windows a mispredicted branch
                    found[np.uint64(count)] = start + bit_length(changes & -changes) - 1
                    count += changes != 0
                    changes &= changes - 1
                if not changes:
                    break
        to = edges[written : written + count]
        for i in range(len(to)):
            to[i] = found[i] + offset + ((written + i) & 1)
        written += count
    return written


@helper
def _spread(edges: Array, start: int, stop: int) -> float:
    """Of the positions `start` to `stop`, which have these tie edges."""
    spread = 0.0
    untied_from = np.float64(start)
    for i in range(0, len(edges), 2):
        first = np.float64(edges[i])
        last = np.float64(edges[i + 1])
        spread += _untied_spread(untied_from, first) + tied_spread(first, last)
        untied_from = last
    return spread + _untied_spread(untied_from, np.float64(stop))


@kernel
def find_ties(tasks: Array, keys: SortedKeys, cells: int, rankings: Rankings, found: Array, not_finite: Array) -> None:
    for index in prange(len(tasks)):
        _find_ties(tasks[index], keys, cells, rankings, found, not_finite)


@helper
def _find_ties(
    task: Task, sorted_keys: SortedKeys, cells: int, rankings: Rankings, found: Array, not_finite: Array
) -> None:
    """Each part takes whole tie groups, and writes their edges from its first cell's place on."""
    about = sorted_keys.notes[task.slot]
    keys = sorted_keys.keys[task.offset : task.offset + about.listed]
    unlisted = cells - len(keys)
    below = count_below(keys, about.unlisted_key)
    start, stop = share_of(len(keys), task)
    start = run_end(keys, start - 1) if start else 0
    stop = run_end(keys, stop - 1) if stop else 0
    edges = room_for_edges(rankings, task)[start:]
    part = found[task.row]
    part.start = start
    part.edges = 0
    part.spread = 0.0
    gap = least(stop, below) if start < below and unlisted else start if unlisted else stop
    for first, last, position in ((start, gap, start), (gap, stop, gap + unlisted)):  # around the unlisted group
        count = _tie_edges(keys[first:last], position, edges[part.edges :])
        part.spread += _spread(edges[part.edges : part.edges + count], position, position + last - first)
        part.edges += count
    if task.part == 0:
        ranked = rankings.notes[task.slot]
        ranked.unlisted_start = below
        ranked.unlisted_end = below + unlisted
        ranked.cells = cells
        ranked.edges = part.edges
        ranked.spread = tied_spread(np.float64(below), np.float64(below + unlisted)) + part.spread
        for extreme in (wide(0), cells - 1):
            key = key_at(sorted_keys, task, below, below + unlisted, extreme)
            if not math.isfinite(value_of(key, sorted_keys.kind, about.flip)):
                not_finite[0] = True


@kernel
def join_ties(columns: Array, found: Array, rankings: Rankings) -> None:
    """Append what a shared column's later parts found to the ranking of its first."""
    for index in prange(len(columns)):
        _join_ties(columns[index], found, rankings)


@helper
def _join_ties(task: Task, found: Array, rankings: Rankings) -> None:
    ranked = rankings.notes[task.slot]
    edges = room_for_edges(rankings, task)
    for row in range(task.slot + 1, task.slot + task.parts):
        part = found[row]
        source = edges[part.start : part.start + part.edges]
        to = edges[ranked.edges :]
        for i in range(len(source) if part.start > ranked.edges else 0):
            to[i] = source[i]
        ranked.edges += part.edges
        ranked.spread += part.spread
