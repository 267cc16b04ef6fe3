"""What tie groups add to SPN and to the rank sums, gathered per class while the sorted cells are in cache.

In a random order of a group of m cells, k of them members, k (k - 1) / m neighbouring pairs inside it are both members,
and the cell at either end is one with probability k / m: the class's *share* of the group. So a group adds

    share * (k - 1 + the share of the group before it)

to the class's pairs. The invariant: `ties[c].share` is class c's share of the last group that it was seen in, and that
group ends at `ties[c].end`. It counts as the group before only if it ends where this one starts. An untied neighbour is
a group of one, with a share of 1. For members x and others o in the groups  x | x o | x x o | x :

    x o      1/2 * (0 + 1)      the untied x before it was entered with a share of 1
    x x o    2/3 * (1 + 1/2)
    x        2/3                added with the group before it, since untied cells get no turn

That makes 13/6 pairs. Pairs of two untied cells are counted from the member lists instead.
"""

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.scalars import greatest
from .membership import Membership, class_of, count_members, links_of

# `ties` has such a record for each class, and one to spare.
TIES = np.dtype(
    [
        ("pairs", np.float64),  # expected neighbouring members, of which one or both are tied
        ("excess", np.int64),  # summed over the members: the other cells in the member's tie group
        ("share", np.float64),
        ("end", np.int64),
        ("count", np.int64),  # members in the group at hand
        ("seen", np.uint64),  # in the i-th record, the i-th class that has such members
    ],
    align=True,
)


@helper
def clear_ties(ties: Array) -> None:
    for c in range(len(ties)):
        ties[c].pairs = ties[c].share = 0.0
        ties[c].excess = ties[c].end = ties[c].count = 0


@inline
def count_group(codes: Array, start: int, end: int, membership: Membership | None, ties: Array) -> int:
    """Fill in `count` and `seen` for a tie group, and return the number of classes seen."""
    found = np.uint64(0)
    if end - start > 2 * len(ties):
        count_members(codes[start:end], membership, ties)
        for c in range(len(ties) - 1):
            ties[found].seen = c
            found += np.uint64(ties[c].count > 0)
    else:
        for i in range(np.uint64(start), np.uint64(end)):
            for link in links_of(codes[i], membership):
                code = class_of(link, membership)
                ties[found].seen = code
                found += np.uint64(ties[code].count == 0)
                ties[code].count += 1
    return np.int64(found)  # type: ignore[return-value]


@inline
def add_cell_before(code: int, untied: bool, position: int, membership: Membership | None, ties: Array) -> None:
    """The cell before the group that starts at `position`. A branch on `untied` would be mispredicted."""
    for link in links_of(code, membership):
        account = ties[class_of(link, membership)]
        account.share = greatest(account.share, 1.0 * untied)
        account.end = position


@inline
def add_group(start: int, end: int, found: int, ties: Array) -> None:
    """Account for the counted group at these positions, and clear its counts."""
    each = 1.0 / (end - start)
    for i in range(found):
        account = ties[ties[i].seen]
        share = account.count * each
        account.pairs += share * (account.count - 1 + account.share * (account.end == start))
        account.excess += account.count * (end - start - 1)
        account.share = share
        account.end = end
        account.count = 0


@inline
def add_cell_after(code: int, untied: bool, position: int, membership: Membership | None, ties: Array) -> None:
    """The cell after the group that ends at `position`. If it is tied, its own group has the next turn."""
    for link in links_of(code, membership):
        account = ties[class_of(link, membership)]
        account.pairs += account.share * (untied & (account.end == position))


@helper
def recall_group(codes: Array, end: int, membership: Membership | None, ties: Array) -> None:
    """Note the shares of a group that another thread accounts for, and that ends at position `end`."""
    count_members(codes, membership, ties)
    for c in range(len(ties)):
        ties[c].share = ties[c].count * (1.0 / len(codes))
        ties[c].end = end
        ties[c].count = 0
