"""SPN: how often a member's neighbour in sorted order is a member too, beyond chance."""

import numpy as np

from ..order.keys import count_below, run_end
from ..order.ranking import Ranking
from ..runtime.compiler import helper
from ..runtime.intrinsics import greatest, least
from ..tally.members import Members, end_of, listed_before, start_of
from .measure import measure


@helper
def _share(members: Members, index: int, ranking: Ranking) -> float:
    """The class's share of the tie group of one of its entries."""
    entries, entry = members.entries, members.entries[index]
    first, last = count_below(entries, np.int64(entry)), run_end(entries, index)
    return (listed_before(last, members) - listed_before(first, members)) / (end_of(entry, ranking) - start_of(entry))


@measure
def spn(members: Members, ranking: Ranking) -> float:
    entries, size, place = members.entries, members.size, members.before_zeros
    if size == 1 or ranking.spread == 0:
        return np.nan if size == 1 else 0.0
    untied = np.uint32(0)
    for i in range(len(entries) - 1):  # untied neighbours have even entries, 2 apart
        untied = np.uint32(untied + ((np.uint32(entries[i + 1] - entries[i]) | entries[i] & 1) == 2))
    pairs = untied + members.tied_pairs
    if members.in_zeros:
        beside = members.in_zeros - 1.0
        if place and end_of(entries[place - 1], ranking) == ranking.zero_start:
            beside += _share(members, place - 1, ranking)
        if place < len(entries) and start_of(entries[place]) == ranking.zero_end:
            beside += _share(members, place, ranking)
        pairs += beside * members.in_zeros / (ranking.zero_end - ranking.zero_start)
    return least(greatest(pairs / (size - 1) * ranking.cells - size, 0.0) / (ranking.cells - size), 1.0)  # type: ignore[no-any-return]
