"""Member lists: for each class, where each of its cells lies in the sorted column.

An entry is twice the position at which the cell's tie group starts, plus one if the group has other cells. So lists
ascend, and cells of one group have equal entries. One tie group need not be listed: the zeros of a sparse column, or
the value that fills much of a dense one. It is called the zeros here, whatever its value.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..dealing import deal
from ..intrinsics import greatest, least, local_array
from ..jit import helper, inline
from .keys import count_below, run_end
from .membership import BLOCK, Membership, code_of, deal_rows
from .ties import Ties, add_group, count_group, find_ties, recall_group
from .windows import REGISTER, copy_register

_ROOM = BLOCK + REGISTER


class Column(NamedTuple):
    """Sorted keys, and the positions of the unlisted zeros among them."""

    keys: Array
    zero_start: int
    zero_end: int
    cells: int


class Zeros(NamedTuple):
    """The unlisted tie group, as one class sees it."""

    members: int  # the class's cells in it
    place: int  # the listed members that come before it


@inline
def start_of(entry: int) -> int:
    return int(np.int64(entry) >> 1)


@helper
def _tied_end(start: int, column: Column) -> int:
    unlisted = column.zero_end - column.zero_start if start >= column.zero_end else 0
    return run_end(column.keys, start - unlisted) + unlisted


@inline
def end_of(entry: int, column: Column) -> int:
    return _tied_end(start_of(entry), column) if entry & 1 else start_of(entry) + 1


@inline
def tie_spread(start: float, end: float) -> float:
    """A tie group's share of N^3 - sum(m^3), in a form that does not cancel when one group is nearly everything."""
    return 3.0 * start * end * (end - start)


@inline
def _untied_spread(start: float, end: float) -> float:
    return (end - start) * (start * start + start * end + end * end - 1.0)


@helper
def list_members(
    keys: Array,
    codes: Array,
    start: int,
    stop: int,
    offset: int,
    membership: Membership,
    ties: Ties,
    cursors: Array,
    members: Array,
) -> float:
    """Append the sorted cells start:stop to their lists, and return their share of N^3 - sum(m^3).

    They are whole tie groups, at positions `offset` further on.
    """
    entries, edges = local_array(_ROOM, np.uint32), local_array(_ROOM, np.uint32)
    if 1 < start < stop and keys[start - 1] == keys[start - 2]:
        recall_group(codes[count_below(keys, np.int64(keys[start - 1])) : start], start + offset, membership, ties)
    spread, untied_from = 0.0, start
    while start < stop:
        end = least(start + BLOCK, stop)
        for i in range(end - start):
            entries[i] = np.uint32(2 * (start + offset)) + np.uint32(2 * i)
        listed = False
        for edge in range(0, find_ties(keys[start : end + 1], edges), 2):
            first, last = start + edges[edge], start + edges[edge + 1] + 1
            if last > end:
                if first > start:
                    end = first  # the next block takes this group
                    break
                last = end = run_end(keys, end)
                listed = True
            entry, found = 2 * (first + offset) + 1, count_group(codes, first, last, membership, ties)
            if listed:  # a group larger than a block is written class by class
                for i in range(found):
                    c = ties.seen[i]
                    own = members[cursors[c] : cursors[c] + ties.counts[c]]
                    for j in range(len(own)):
                        own[j] = entry
                    cursors[c] += len(own)
            else:
                for i in range(first - start, last - start - REGISTER, REGISTER):
                    copy_register(entry, 0, entries, i)
                tail = entries[np.uint64(greatest(first, last - REGISTER) - start) :]
                for i in range(REGISTER):  # of fixed length, so that small groups take no branch
                    tail[np.uint64(least(i, last - first - 1))] = entry
            add_group(keys, codes, first, last, offset, found, membership, ties)
            spread += _untied_spread(float(untied_from + offset), float(first + offset))
            spread += tie_spread(float(first + offset), float(last + offset))
            untied_from = last
        if not listed and len(membership.row_starts):
            deal_rows(codes[start:end], entries, membership, cursors, members)
        elif not listed and codes.itemsize == 4 and membership.mask != -1:
            items = codes[start:end]
            for i in range(len(items)):
                edges[i] = code_of(items[i], membership)
            deal(edges[: len(items)], None, cursors, (entries,), (members,), codes[end:])
        elif not listed:
            deal(codes[start:end], None, cursors, (entries,), (members,), keys[end:])
        start = end
    return spread + _untied_spread(float(untied_from + offset), float(stop + offset))
