"""SPN, the nearest-neighbour alignment: how often a member's neighbour in sorted order is a member, beyond chance.

Tied cells count as the average over all their orders, which `tally/ties.py` works out.
"""

import numpy as np

from ..arrays import Array
from ..compiling import inline, kernel, prange
from ..order.keys import count_below, run_end
from ..order.ranking import Ranking, Rankings, ranking_of
from ..simd.scalars import greatest, least
from ..tally.members import Lists, Members, classes_of, end_of, listed_before, members_of, start_of


@kernel
def nn_alignment(tasks: Array, rankings: Rankings, lists: Lists, scores: Array) -> None:
    for index in prange(len(tasks)):
        task = tasks[index]
        for code in classes_of(lists, task):
            scores[task.column, code] = _alignment(members_of(lists, task, code), ranking_of(rankings, task))


@inline
def _share(members: Members, index: int, ranking: Ranking) -> float:
    """The class's share of the tie group of one of its entries."""
    entries = members.entries
    entry = members.entries[index]
    first = count_below(entries, np.int64(entry))
    last = run_end(entries, index)
    return (listed_before(last, members) - listed_before(first, members)) / (end_of(entry, ranking) - start_of(entry))


@inline
def _alignment(members: Members, ranking: Ranking) -> float:
    entries = members.entries
    size = members.size
    before_unlisted = members.before_unlisted
    if size == 1 or ranking.spread == 0:  # no pair of members, or a constant column
        return np.nan if size == 1 else 0.0
    untied_pairs = np.uint32(0)
    for i in range(len(entries) - 1):  # untied neighbours have even entries, 2 apart
        untied_pairs = np.uint32(untied_pairs + ((np.uint32(entries[i + 1] - entries[i]) | entries[i] & 1) == 2))
    pairs = untied_pairs + members.tied_pairs
    if members.unlisted:  # one more tie group, with its pairs inside and at both ends
        beside = members.unlisted - 1.0
        if before_unlisted and end_of(entries[before_unlisted - 1], ranking) == ranking.unlisted_start:
            beside += _share(members, before_unlisted - 1, ranking)
        if before_unlisted < len(entries) and start_of(entries[before_unlisted]) == ranking.unlisted_end:
            beside += _share(members, before_unlisted, ranking)
        pairs += beside * members.unlisted / (ranking.unlisted_end - ranking.unlisted_start)
    # (pairs / (size - 1) - p) / (1 - p), where p = size / cells is what chance gives
    return least(greatest(pairs / (size - 1) * ranking.cells - size, 0.0) / (ranking.cells - size), 1.0)  # type: ignore[no-any-return]
