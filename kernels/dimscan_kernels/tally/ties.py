"""What tie groups add to SPN and to the rank sums, gathered per class while the sorted cells are in cache.

In a random order of a group of m cells, k of them members, k (k - 1) / m neighbouring pairs inside it are both members,
and the cell at either end is one with probability k / m: the class's *share* of the group. So a group adds

    share * (k - 1 + the share of the group before it)

to the class's pairs. The invariant: `shares[c]` is class c's share of the last group that it was seen in, and that
group ends at `ends[c]`. It counts as the group before only if it ends where this one starts. An untied neighbour is a
group of one, with a share of 1. For members x and others o in the groups  x | x o | x x o | x :

    x o      1/2 * (0 + 1)      the untied x before it was entered with a share of 1
    x x o    2/3 * (1 + 1/2)
    x        2/3                added with the group before it, since untied cells get no turn

That makes 13/6 pairs. Pairs of two untied cells are counted from the member lists instead.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import greatest
from .membership import Membership, class_of, count_members, links_of


class Ties(NamedTuple):
    """Per class."""

    pairs: Array  # expected neighbouring members, of which one or both are tied
    excess: Array  # summed over the members: the other cells in the member's tie group
    shares: Array
    ends: Array
    counts: Array  # members in the group at hand
    seen: Array  # the classes with such members


@inline
def count_group(codes: Array, start: int, end: int, membership: Membership | None, ties: Ties) -> int:
    """Fill in `ties.counts` and `ties.seen` for a tie group, and return the number of classes seen."""
    counts, seen, found = ties.counts, ties.seen, np.uint64(0)
    if end - start > 2 * len(counts):
        count_members(codes[start:end], membership, counts)
        for c in range(len(counts)):
            seen[found] = c
            found += np.uint64(counts[c] > 0)
    else:
        for i in range(np.uint64(start), np.uint64(end)):
            for link in links_of(codes[i], membership):
                own = seen[found] = class_of(link, membership)
                found += np.uint64(counts[own] == 0)
                counts[own] += 1
    return np.int64(found)  # type: ignore[return-value]


@inline
def add_cell_before(code: int, untied: bool, position: int, membership: Membership | None, ties: Ties) -> None:
    """The cell before the group that starts at `position`. A branch on `untied` would be mispredicted."""
    for link in links_of(code, membership):
        c = class_of(link, membership)
        ties.shares[c], ties.ends[c] = greatest(ties.shares[c], 1.0 * untied), position


@inline
def add_group(start: int, end: int, found: int, ties: Ties) -> None:
    """Account for the counted group at these positions, and clear its counts."""
    pairs, excess, shares, ends, counts, seen = ties
    each = 1.0 / (end - start)
    for i in range(found):
        c = np.uint64(seen[i])
        share = counts[c] * each
        pairs[c] += share * (counts[c] - 1 + shares[c] * (ends[c] == start))
        excess[c] += counts[c] * (end - start - 1)
        shares[c], ends[c], counts[c] = share, end, 0


@inline
def add_cell_after(code: int, untied: bool, position: int, membership: Membership | None, ties: Ties) -> None:
    """The cell after the group that ends at `position`. If it is tied, its own group has the next turn."""
    for link in links_of(code, membership):
        c = class_of(link, membership)
        ties.pairs[c] += ties.shares[c] * (untied & (ties.ends[c] == position))


@helper
def recall_group(codes: Array, end: int, membership: Membership | None, ties: Ties) -> None:
    """Note the shares of a group that another thread accounts for, and that ends at position `end`."""
    count_members(codes, membership, ties.counts)
    for c in range(len(ties.counts)):
        ties.shares[c], ties.ends[c], ties.counts[c] = ties.counts[c] * (1.0 / len(codes)), end, 0
