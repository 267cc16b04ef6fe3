"""Each cell's rank, read off a ranking. A *doubled rank* is the start plus the end of the cell's tie group."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import Capacity, Sharing, Task, batches, share_of
from ..compiling import helper, inline, kernel, prange
from ..scratch import ScratchMemory
from ..simd.scalars import greatest, least, local_array, wide
from ..threads import using_threads, workers_for
from .keys import KINDS, count_below
from .ranking import Ranker, Ranking, Rankings, SortedKeys, ranking_of
from .sorting import NO_ROWS, Sorter, SortPayload, Values

STRETCH = 256
_BATCH_VALUES = 1 << 21
_BATCH_COLUMNS = 128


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
def rank_listed_cells(tasks: Array, places: Array, rankings: Rankings, relative: Array) -> None:
    for index in prange(len(tasks)):
        _rank_listed_cells(tasks[index], places, rankings, relative)


@helper
def _rank_listed_cells(task: Task, places: Array, rankings: Rankings, relative: Array) -> None:
    ranking = ranking_of(rankings, task)
    unlisted_rank = ranking.unlisted_start + ranking.unlisted_end
    ranks = local_array(STRETCH, np.float64)
    column = relative[task.first :]
    listed, stop = share_of(ranking.cells - (ranking.unlisted_end - ranking.unlisted_start), task)
    while listed < stop:
        position, count = stretch_from(listed, stop, ranking)
        read_ranks(ranking, position, ranks[:count])
        stretch = places[task.offset + listed :]
        for i in range(count):
            column[stretch[i]] = ranks[i] - unlisted_rank
        listed += count


class Ranks(NamedTuple):
    """Doubled ranks, each counted from that of its column's unlisted group. So a sparse column's zeros stay zero."""

    relative: Array  # float64, in the order of the stored values
    unlisted: Array  # per column
    are_finite: bool  # if the values are not, the ranks mean nothing


def rank_columns(numbers: Array, starts: Array, cells: int, threads: int) -> Ranks:
    """Column j has the numbers from `starts[j]` to `starts[j + 1]`, which are overwritten, and is otherwise zero."""
    lengths = np.diff(starts)
    longest = int(lengths.max())
    stored = int(starts[-1])
    workers = workers_for(stored // 8, threads)
    # Each value carries its place in its column, which in a dense column is its row.
    places = SortPayload(np.arange(longest, dtype=np.uint32), longest.bit_length(), longest)
    is_sparse = stored < cells * len(lengths)
    rows = np.arange(stored, dtype=np.uint32) - starts[:-1].astype(np.uint32).repeat(lengths) if is_sparse else NO_ROWS
    values = Values(numbers.view(f"i{numbers.itemsize}"), rows, is_sparse, KINDS[numbers.dtype.name])
    at_once = min(stored, max(workers * longest, _BATCH_VALUES))
    scratch = ScratchMemory(Capacity(min(len(lengths), _BATCH_COLUMNS), at_once, workers))
    sorter = Sorter(scratch, longest, values.bits.dtype, places.items.dtype)
    ranker = Ranker(scratch, 1)
    relative = np.zeros(stored)
    unlisted = np.empty(len(lengths))
    not_finite = np.zeros(1, np.bool_)
    with using_threads(workers):
        for batch in batches(starts, scratch.capacity, Sharing(workers, workers)):
            ordered = sorter.sort(batch, values, places, split_signs=False)
            keys = SortedKeys(ordered.keys, ordered.notes, values.kind)
            rankings = ranker.rank(batch, values, keys, cells, not_finite)
            rank_listed_cells(batch.tasks, ordered.items, rankings, relative)
            notes = rankings.notes[batch.columns["slot"]]
            unlisted[batch.columns["column"]] = notes["unlisted_start"] + notes["unlisted_end"]
    return Ranks(relative, unlisted, not not_finite[0])


def doubled_ranks(vector: Array, threads: int) -> Array:
    """Of finite float32 or float64 values, in their order."""
    relative, unlisted, _ = rank_columns(np.array(vector), np.array([0, len(vector)]), len(vector), threads)
    relative += unlisted
    return relative.astype(np.uint32)
