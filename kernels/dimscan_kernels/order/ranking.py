"""The record between sorting and scoring: where a column's ties and bins lie. It has no trace of the values' type.

A *position* counts all the cells that are scored, in ascending order. One tie group need not be listed among the sorted
cells: the zeros of a sparse column, or the value that fills much of a dense one. It is called the zeros here, whatever
its value. For the values -3 -3 -1 0 0 0 2 5 5, with the three zeros unlisted:

    listed cells   -3 -3 -1        2  5  5
    positions       0  1  2  3..5  6  7  8      zero_start = 3, zero_end = 6
    tie_edges      [0, 2, 7, 9]                 where each group of equal listed cells starts and ends
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import bit_length, least, local_array, wide
from ..runtime.stages import Call, Task, stage
from ..runtime.windows import WINDOW, equals_next
from ..scratch import Scratch, notes, own_row, share
from .keys import count_below, run_end, value_of
from .sorting import Values

_BLOCK = 1024
_ROOM = _BLOCK + 8
_NOTES = notes(zero_start=np.int64, zero_end=np.int64, cells=np.int64, edges=np.int64, spread=np.float64)
_FOUND = notes(start=np.int64, edges=np.int64, spread=np.float64)


class Ranking(NamedTuple):
    """One column."""

    tie_edges: Array
    zero_start: int
    zero_end: int
    cells: int
    spread: float  # N^3 - sum(m^3) over the tie groups: twelve times the ranks' sum of squares, and 0 if all are equal
    bin_ends: Array  # the end of each bin that holds cells, up to the one that ends at `cells`


class Rankings(NamedTuple):
    """Those of the columns in flight. Their tie edges lie where their values did before the sort."""

    storage: Array
    starts: Array  # of each column in it
    notes: Array
    bin_ends: Array


class SortedKeys(NamedTuple):
    """The sorted keys of the columns in flight, for the few stages that need values."""

    keys: Array
    notes: Array
    kind: int


class Ranker:
    def __init__(self, scratch: Scratch, n_bins: int) -> None:
        self._notes, self._found = scratch.per_slot(_NOTES), scratch.per_part(_FOUND)
        self._bin_ends = scratch.per_slot(np.int64, n_bins)

    def rankings(self, values: Values) -> Rankings:
        starts = values.starts if values.bits.itemsize == 4 else 2 * values.starts
        return Rankings(values.bits.view(np.uint32), starts, self._notes, self._bin_ends)

    def calls(self, keys: SortedKeys, cells: int, rankings: Rankings, not_finite: Array) -> list[Call]:
        """`not_finite[0]` is set if a column has NaN or infinity."""
        return [_find_ties(keys, cells, rankings, self._found, not_finite), _join_ties(self._found, rankings)]


@inline
def ranking_of(rankings: Rankings, task: Task) -> Ranking:
    own, first = rankings.notes[task.slot], rankings.starts[task.column]
    edges = rankings.storage[first : first + own.edges]
    return Ranking(edges, own.zero_start, own.zero_end, own.cells, own.spread, rankings.bin_ends[task.slot])


@helper
def group_around(position: int, ranking: Ranking) -> tuple[int, int]:
    """Where the cells that equal the one at a position start and end."""
    if ranking.zero_start <= position < ranking.zero_end:
        return ranking.zero_start, ranking.zero_end
    passed = count_below(ranking.tie_edges, position + 1)
    if passed & 1:
        return wide(ranking.tie_edges[passed - 1]), wide(ranking.tie_edges[passed])
    return position, position + 1


@helper
def key_at(keys: SortedKeys, slot: int, zero_start: int, zero_end: int, position: int) -> int:
    if zero_start <= position < zero_end:
        return keys.notes[slot].unlisted_key  # type: ignore[no-any-return]
    return np.int64(keys.keys[slot, position - (zero_end - zero_start) * (position >= zero_end)])  # type: ignore[return-value]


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
    found, written, tied = local_array(_ROOM, np.uint32), 0, 0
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
            changes, tied = (ties ^ (ties << 1 | tied)) & ((1 << WINDOW) - 1), ties >> (WINDOW - 1)
            while True:
                for _ in range(4):  # writes that may not count spare most windows a mispredicted branch
                    found[np.uint64(count)] = start + bit_length(changes & -changes) - 1
                    count += changes != 0
                    changes &= changes - 1
                if not changes:
                    break
        own = edges[written : written + count]
        for i in range(len(own)):
            own[i] = found[i] + offset + ((written + i) & 1)
        written += count
    return written


@helper
def _spread(edges: Array, start: int, stop: int) -> float:
    """Of the positions `start` to `stop`, which have these tie edges."""
    spread, untied_from = 0.0, np.float64(start)
    for i in range(0, len(edges), 2):
        first, last = np.float64(edges[i]), np.float64(edges[i + 1])
        spread += _untied_spread(untied_from, first) + tied_spread(first, last)
        untied_from = last
    return spread + _untied_spread(untied_from, np.float64(stop))


@stage
def _find_ties(
    task: Task, sorted_keys: SortedKeys, cells: int, rankings: Rankings, found: Array, not_finite: Array
) -> None:
    """Each part takes whole tie groups, and writes their edges from its own first cell's place on."""
    about = sorted_keys.notes[task.slot]
    keys = sorted_keys.keys[task.slot][: about.listed]
    zeros, below = cells - len(keys), count_below(keys, about.unlisted_key)
    start, stop = share(len(keys), task)
    start, stop = run_end(keys, start - 1) if start else 0, run_end(keys, stop - 1) if stop else 0
    edges, own = rankings.storage[rankings.starts[task.column] + start :], found[own_row(task)]
    own.start, own.edges, own.spread = start, 0, 0.0
    gap = least(stop, below) if start < below and zeros else start if zeros else stop
    for first, last, offset in ((start, gap, start), (gap, stop, gap + zeros)):  # either side of the zeros
        count = _tie_edges(keys[first:last], offset, edges[own.edges :])
        own.spread += _spread(edges[own.edges : own.edges + count], offset, offset + last - first)
        own.edges += count
    if task.part == 0:
        ranked = rankings.notes[task.slot]
        ranked.zero_start, ranked.zero_end, ranked.cells = below, below + zeros, cells
        for position in (wide(0), cells - 1):
            key = key_at(sorted_keys, task.slot, below, below + zeros, position)
            if not math.isfinite(value_of(key, sorted_keys.kind, about.flip)):
                not_finite[0] = True


@stage
def _join_ties(task: Task, found: Array, rankings: Rankings) -> None:
    if task.part == 0:
        ranked, edges = rankings.notes[task.slot], rankings.storage[rankings.starts[task.column] :]
        ranked.edges, ranked.spread = 0, tied_spread(np.float64(ranked.zero_start), np.float64(ranked.zero_end))
        for row in range(task.slot, task.slot + task.parts):
            own = found[row]
            source, to = edges[own.start : own.start + own.edges], edges[ranked.edges :]
            for i in range(len(source) if own.start > ranked.edges else 0):
                to[i] = source[i]
            ranked.edges += own.edges
            ranked.spread += own.spread
