"""Each cell's rank, read off a ranking. A *doubled rank* is the start plus the end of the cell's tie group."""

import numpy as np

from ..arrays import Array
from ..batches import Capacity, Task, share_of, shared_column
from ..compiling import helper, inline, kernel, prange
from ..scratch import ScratchMemory
from ..simd.scalars import greatest, least, local_array, wide
from ..threads import using_threads, workers_for
from .keys import KINDS, count_below
from .ranking import Ranker, Ranking, Rankings, SortedKeys, ranking_of
from .sorting import NO_ROWS, Sorter, SortPayload, Values

STRETCH = 256


@inline
def stretch_from(listed: int, stop: int, ranking: Ranking) -> tuple[int, int]:
    """The position of a listed cell, and how many to take at once: none past `stop` or the unlisted group."""
    if listed < ranking.unlisted_start:
        return listed, least(least(stop, ranking.unlisted_start) - listed, STRETCH)
    return listed + ranking.unlisted_end - ranking.unlisted_start, least(stop - listed, STRETCH)


@helper
def read_ranks(ranking: Ranking, first: int, ranks: Array) -> None:
    """The doubled ranks of a stretch that begins at position `first`."""
    edges = ranking.tie_edges
    last = first + len(ranks)
    for i in range(len(ranks)):
        ranks[i] = 2 * (first + i) + 1
    edge = count_below(edges, first + 1) & -2
    while edge < len(edges) and edges[edge] < last:
        start = wide(edges[edge])
        end = wide(edges[edge + 1])
        tied = ranks[greatest(start - first, 0) : least(end, last) - first]
        for i in range(len(tied)):
            tied[i] = start + end
        edge += 2


@kernel
def rank_listed_cells(tasks: Array, rows: Array, rankings: Rankings, by_row: Array) -> None:
    for index in prange(len(tasks)):
        _rank_listed_cells(tasks[index], rows, rankings, by_row)


@helper
def _rank_listed_cells(task: Task, rows: Array, rankings: Rankings, by_row: Array) -> None:
    ranking = ranking_of(rankings, task)
    ranks = local_array(STRETCH, np.float64)
    listed, stop = share_of(ranking.cells - (ranking.unlisted_end - ranking.unlisted_start), task)
    while listed < stop:
        position, count = stretch_from(listed, stop, ranking)
        read_ranks(ranking, position, ranks[:count])
        stretch = rows[task.offset + listed :]
        for i in range(count):
            by_row[stretch[i]] = ranks[i]
        listed += count


def doubled_ranks(vector: Array, threads: int) -> Array:
    """Of finite float32 or float64 values, in their order."""
    cells = len(vector)
    workers = workers_for(cells // 8, threads)
    values = Values(np.array(vector).view(f"i{vector.itemsize}"), NO_ROWS, False, KINDS[vector.dtype.name])
    rows = SortPayload(np.arange(cells, dtype=np.uint32), cells.bit_length(), cells)
    scratch = ScratchMemory(Capacity(1, cells, workers))
    sorter = Sorter(scratch, cells, values.bits.dtype, rows.items.dtype)
    batch = shared_column(0, np.array([0, cells]), workers, workers)
    with using_threads(workers):
        ordered = sorter.sort(batch, values, rows, split_signs=False)
        keys = SortedKeys(ordered.keys, ordered.notes, values.kind)
        rankings = Ranker(scratch, 1).rank(batch, values, keys, cells, np.zeros(1, np.bool_))
        by_row = np.full(cells, rankings.notes["unlisted_start"][0] + rankings.notes["unlisted_end"][0], np.uint32)
        rank_listed_cells(batch.tasks, ordered.items, rankings, by_row)
    return by_row
