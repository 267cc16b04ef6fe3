"""What tie groups add to SPN and to the rank sums, gathered per class while the sorted cells are in cache."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..intrinsics import bit_length, greatest, least, wide
from ..jit import helper, inline
from .membership import Membership, class_of, links_of, tally
from .windows import WINDOW, equals_next


class Ties(NamedTuple):
    """Per class."""

    pairs: Array  # expected neighbouring members, of which one or both are tied
    excess: Array  # summed over the members: the other cells in the member's tie group
    shares: Array  # the class's share of the last group that it was seen in
    ends: Array  # the position at which that group ends
    counts: Array  # members in the group at hand
    seen: Array  # the classes with such members


@helper
def find_ties(keys: Array, edges: Array) -> int:
    """Write the first and the last index of each run of equal keys, and return how many indices that makes."""
    count, tied = 0, 0
    for start in range(0, len(keys), WINDOW):
        if start + WINDOW < len(keys):
            ties = equals_next(keys, start, 0)
        else:
            ties = 0
            for i in range(len(keys) - start - 1):
                ties |= np.int64(keys[start + i] == keys[start + i + 1]) << i
        changes, tied = (ties ^ (ties << 1 | tied)) & ((1 << WINDOW) - 1), ties >> (WINDOW - 1)
        while True:
            for _ in range(4):  # writes that may not count spare most windows a mispredicted branch
                edges[np.uint64(count)] = start + bit_length(changes & -changes) - 1
                count += changes != 0
                changes &= changes - 1
            if not changes:
                break
    return count


@inline
def count_group(codes: Array, start: int, end: int, membership: Membership, ties: Ties) -> int:
    """Fill in `ties.counts` and `ties.seen` for a tie group, and return the number of classes seen."""
    counts, seen, found = ties.counts, ties.seen, np.uint64(0)
    if end - start > 2 * len(counts):
        tally(codes[start:end], membership, counts)
        for c in range(len(counts)):
            seen[found] = c
            found += np.uint64(counts[c] > 0)
    else:
        for i in range(np.uint64(start), np.uint64(end)):
            for link in links_of(codes[i], membership):
                own = seen[found] = class_of(link, membership)
                found += np.uint64(counts[own] == 0)
                counts[own] += 1
    return int(wide(found))


@inline
def add_group(
    keys: Array, codes: Array, start: int, end: int, offset: int, found: int, membership: Membership, ties: Ties
) -> None:
    """Account for the counted group keys[start:end], whose cells lie at positions `offset` further on."""
    pairs, excess, shares, ends, counts, seen = ties
    # A neighbour that is itself tied has its own turn. Arithmetic in place of branches, which would be mispredicted.
    if start:
        alone = (start == 1) | (keys[np.uint64(start - 1)] != keys[np.uint64(greatest(start - 2, 0))])
        for link in links_of(codes[np.uint64(start - 1)], membership):
            c = class_of(link, membership)
            shares[c], ends[c] = greatest(shares[c], 1.0 * alone), start + offset
    each = 1.0 / (end - start)
    for i in range(found):
        c = np.uint64(seen[i])
        share = counts[c] * each
        pairs[c] += share * (counts[c] - 1 + shares[c] * (ends[c] == start + offset))
        excess[c] += counts[c] * (end - start - 1)
        shares[c], ends[c], counts[c] = share, end + offset, 0
    if end < len(keys):
        alone = (end + 1 == len(keys)) | (keys[np.uint64(end)] != keys[np.uint64(least(end + 1, len(keys) - 1))])
        for link in links_of(codes[np.uint64(end)], membership):
            c = class_of(link, membership)
            pairs[c] += shares[c] * (alone & (ends[c] == end + offset))


@helper
def recall_group(codes: Array, end: int, membership: Membership, ties: Ties) -> None:
    """Note the shares of a group that another thread accounts for, and that ends at position `end`."""
    for i in range(count_group(codes, wide(0), len(codes), membership, ties)):
        c = ties.seen[i]
        ties.shares[c], ties.ends[c], ties.counts[c] = ties.counts[c] * (1.0 / len(codes)), end, 0
