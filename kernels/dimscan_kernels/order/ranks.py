"""Each cell's rank, read off a ranking. A *doubled rank* is the start plus the end of the cell's tie group."""

import numpy as np

from ..arrays import Array, plain
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import greatest, least, local_array, wide
from ..runtime.stages import Schedule, Task, stage
from ..runtime.threads import workers_for
from ..scratch import Scratch, share
from .keys import KINDS, count_below
from .ranking import Ranker, Ranking, Rankings, SortedKeys, ranking_of
from .sorting import Cargo, Sorted, Sorting, Values

STRETCH = 256


@inline
def stretch_from(listed: int, stop: int, ranking: Ranking) -> tuple[int, int]:
    """The position of a listed cell, and how many from there on to take at once: none past `stop` or the zeros."""
    if listed < ranking.zero_start:
        return listed, least(least(stop, ranking.zero_start) - listed, STRETCH)
    return listed + ranking.zero_end - ranking.zero_start, least(stop - listed, STRETCH)


@helper
def read_ranks(ranking: Ranking, first: int, ranks: Array) -> None:
    """The doubled ranks of a stretch that begins at position `first`."""
    edges, last = ranking.tie_edges, first + len(ranks)
    for i in range(len(ranks)):
        ranks[i] = 2 * (first + i) + 1
    edge = count_below(edges, first + 1) & -2
    while edge < len(edges) and edges[edge] < last:
        start, end = wide(edges[edge]), wide(edges[edge + 1])
        tied = ranks[greatest(start - first, 0) : least(end, last) - first]
        for i in range(len(tied)):
            tied[i] = start + end
        edge += 2


@stage
def _rank_the_zeros(task: Task, rankings: Rankings, by_row: Array) -> None:
    ranking = ranking_of(rankings, task)
    start, stop = share(len(by_row), task)
    own = by_row[start:stop]
    for i in range(len(own)):
        own[i] = ranking.zero_start + ranking.zero_end


@stage
def _rank_the_listed(task: Task, ordered: Sorted, rankings: Rankings, by_row: Array) -> None:
    ranking, ranks = ranking_of(rankings, task), local_array(STRETCH, np.float64)
    listed, stop = share(ordered.notes[task.slot].listed, task)
    while listed < stop:
        position, count = stretch_from(listed, stop, ranking)
        read_ranks(ranking, position, ranks[:count])
        rows = ordered.items[task.slot][listed:]
        for i in range(count):
            by_row[rows[i]] = ranks[i]
        listed += count


def doubled_ranks(vector: Array, threads: int) -> Array:
    """Of finite float32 or float64 values, in their order."""
    cells, bits = len(vector), plain(vector).view(f"i{vector.itemsize}").copy()
    values, workers = Values(bits, np.array([0, cells]), KINDS[vector.dtype.name]), workers_for(cells // 8, threads)
    scratch, rows, by_row = Scratch(1, workers), np.arange(cells, dtype=np.uint32), np.empty(cells, np.uint32)
    sorting, ranker = Sorting(scratch, cells, bits.dtype, rows.dtype), Ranker(scratch, 1)
    ordered, rankings = sorting.sorted, ranker.rankings(values)
    calls = [
        *sorting.calls(values, None, Cargo(rows, cells.bit_length(), cells), split_signs=False),
        *ranker.calls(SortedKeys(ordered.keys, ordered.notes, values.kind), cells, rankings, np.zeros(1, np.bool_)),
        _rank_the_zeros(rankings, by_row),
        _rank_the_listed(ordered, rankings, by_row),
    ]
    Schedule(calls, threads).run_shared(workers, 0, workers)
    return by_row
