"""Member lists: for each class, where each of its listed cells lies in the sorted column.

An entry is twice the position at which the cell's tie group starts, plus one if the group has other cells. So lists
ascend, and cells of one group have equal entries. A list that is made from a table is *condensed*: it has each of its
entries once, with the number of members before it.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array, plain
from ..order.keys import count_below
from ..order.ranking import Ranking, Rankings, group_around, ranking_of
from ..runtime.compiler import helper, inline
from ..runtime.dealing import deal
from ..runtime.intrinsics import greatest, least, local_array, wide
from ..runtime.stages import Call, Task, stage
from ..runtime.windows import REGISTER, copy_register
from ..scratch import Scratch, own_row, share
from .membership import BLOCK, Membership, count_members, deal_rows
from .ties import Ties, add_cell_after, add_cell_before, add_group, count_group, recall_group

_ROOM = BLOCK + REGISTER
_TOTALS = np.dtype(
    [(name, np.int64) for name in ("end", "condensed_at", "before_zeros", "rank_excess", "cut")]
    + [("tied_pairs", np.float64)],
    align=True,
)


class Classes(NamedTuple):
    """Those of one label column."""

    sizes: Array
    list_starts: Array  # where each one's member list begins, and then where the last ends
    entropies: Array  # of being a member, times the number of cells

    @classmethod
    def of(cls, sizes: Array, cells: int) -> "Classes":
        list_starts, fewer = np.zeros(len(sizes) + 1, np.int64), np.minimum(sizes, cells - sizes)
        sizes.cumsum(out=list_starts[1:])
        shares = np.maximum(fewer, 0.5) / max(cells, 1)  # a class of none or of all cells is not measured
        return cls(plain(sizes), list_starts, (fewer - cells) * np.log1p(-shares) - fewer * np.log(shares))


class Lists(NamedTuple):
    """Per slot."""

    entries: Array  # the member lists, end to end
    earlier: Array  # for condensed lists, each from its `condensed_at`, which is -1 for any other
    totals: Array  # per class; see `Members`


class Members(NamedTuple):
    """What one class has in one column."""

    entries: Array
    earlier: Array  # empty unless the list is condensed; read it through `listed_before`
    size: int  # the listed members, and those among the zeros
    entropy: float
    in_zeros: int
    before_zeros: int  # entries
    tied_pairs: float  # see `ties`
    rank_excess: int  # 2 R - n (N + 1), where R is the sum of the members' average ranks
    totals: Array  # a measure with thresholds sets `totals[0].cut` to the number of cells below its best cut


class Parts(NamedTuple):
    """Per part and class."""

    tallies: Array  # the members among a part's cells
    cursors: Array  # where its next entry goes
    ties: Ties


class Lister:
    def __init__(self, scratch: Scratch, entries: int, classes: int) -> None:
        lists = scratch.per_slot(np.uint32, entries), scratch.per_slot(np.uint32, 0)
        self.lists = Lists(*lists, scratch.per_slot(_TOTALS, classes))
        integers, reals = (partial(scratch.per_part, dtype, classes) for dtype in (np.int64, np.float64))
        self.parts = Parts(
            integers(), integers(), Ties(reals(), integers(), reals(), integers(), integers(), integers())
        )

    def calls(
        self,
        codes: Array,
        classes: Classes,
        membership: Membership | None,
        rankings: Rankings,
        shared: bool,
    ) -> list[Call]:
        """`codes` has each slot's listed cells in order."""
        return [
            *([_tally(codes, membership, rankings, self.parts.tallies)] if shared else []),
            _list(codes, classes, membership, rankings, self.parts, self.lists.entries),
            add_up(classes, rankings, self.parts, 0, self.lists),
        ]


@inline
def start_of(entry: int) -> int:
    return np.int64(entry) >> 1  # type: ignore[return-value]


@inline
def end_of(entry: int, ranking: Ranking) -> int:
    return group_around(start_of(entry), ranking)[1] if entry & 1 else start_of(entry) + 1


@inline
def is_own_class(task: Task, classes: Classes, code: int) -> bool:
    """Parts share the classes by the work that they make: each takes those whose list has its middle in its share."""
    start, stop = share(classes.list_starts[len(classes.sizes)] + 1, task)
    return start <= classes.list_starts[code] + classes.sizes[code] // 2 < stop  # type: ignore[no-any-return]


@inline
def members_of(code: int, classes: Classes, lists: Lists, slot: int) -> Members:
    totals, size, own = lists.totals[slot, code], classes.sizes[code], lists.totals[slot][code : code + 1]
    entries, first = lists.entries[slot][classes.list_starts[code] : totals.end], totals.condensed_at
    earlier = lists.earlier[slot][greatest(first, 0) : first + len(entries) + 1 if first >= 0 else 0]
    in_zeros, entropy = size - (earlier[len(entries)] if first >= 0 else len(entries)), classes.entropies[code]
    return Members(
        entries, earlier, size, entropy, in_zeros, totals.before_zeros, totals.tied_pairs, totals.rank_excess, own
    )


@inline
def listed_before(index: int, members: Members) -> int:
    """The members that the entries before this one stand for."""
    return wide(members.earlier[np.uint64(index)]) if len(members.earlier) else index


@inline
def members_below(position: int, members: Members, ranking: Ranking) -> int:
    """For a position between two tie groups."""
    listed = listed_before(count_below(members.entries, 2 * position), members)
    return listed + (members.in_zeros if position > ranking.zero_start else 0)


@helper
def _own_cells(task: Task, ranking: Ranking) -> tuple[int, int]:
    """This part's range of the listed cells, moved to the ends of tie groups."""
    zeros = ranking.zero_end - ranking.zero_start
    start, stop = share(ranking.cells - zeros, task)
    return _group_end(start, zeros, ranking), _group_end(stop, zeros, ranking)


@helper
def _group_end(count: int, zeros: int, ranking: Ranking) -> int:
    offset = zeros if count > ranking.zero_start else 0
    return group_around(count - 1 + offset, ranking)[1] - offset if count else 0


@stage
def _tally(task: Task, codes: Array, membership: Membership | None, rankings: Rankings, tallies: Array) -> None:
    """So that the parts after this one know where in each list to begin."""
    if task.part + 1 < task.parts:
        start, stop = _own_cells(task, ranking_of(rankings, task))
        own = tallies[own_row(task)]
        for c in range(len(own)):
            own[c] = 0
        count_members(codes[task.slot][start:stop], membership, own)


@helper
def begin_lists(task: Task, classes: Classes, parts: Parts) -> tuple[Ties, Array]:
    """This part's blank account of ties, and its cursors."""
    row, count, (pairs, excess, shares, ends, counts, seen) = own_row(task), len(classes.sizes), parts.ties
    ties = Ties(pairs[row], excess[row], shares[row], ends[row], counts[row][:count], seen[row])
    cursors = parts.cursors[row]
    for c in range(count):
        cursors[c] = classes.list_starts[c]
        for earlier in range(task.slot, row):
            cursors[c] += parts.tallies[earlier, c]
        ties.pairs[c], ties.excess[c], ties.shares[c], ties.ends[c], ties.counts[c] = 0.0, 0, 0.0, 0, 0
    return ties, cursors


@stage
def _list(
    task: Task,
    codes: Array,
    classes: Classes,
    membership: Membership | None,
    rankings: Rankings,
    parts: Parts,
    entries: Array,
) -> None:
    ranking, (ties, cursors) = ranking_of(rankings, task), begin_lists(task, classes, parts)
    start, stop = _own_cells(task, ranking)
    zeros = ranking.zero_end - ranking.zero_start
    gap = ranking.zero_start if zeros else 0
    for first, last, offset in ((wide(0), gap, wide(0)), (gap, ranking.cells - zeros, gap + zeros)):
        low, high = greatest(start, first) - first, least(stop, last) - first
        if low < high:
            side = _Side(codes[task.slot][first:last], offset, ranking.tie_edges)
            _list_cells(side, low, high, membership, ties, cursors, entries[task.slot])


class _Side(NamedTuple):
    """The listed cells on one side of the zeros."""

    codes: Array
    offset: int  # the position of the first
    tie_edges: Array  # of the whole column


@inline
def _add_ties(side: _Side, edge: int, found: int, membership: Membership | None, ties: Ties) -> None:
    """Account for the counted group that starts at `tie_edges[edge]`, with its neighbours."""
    codes, offset, edges = side
    start, end = wide(edges[np.uint64(edge)]), wide(edges[np.uint64(edge + 1)])
    if start > offset:
        untied = (edge == 0) | (edges[np.uint64(greatest(edge - 1, 0))] != start)
        add_cell_before(codes[np.uint64(start - offset - 1)], untied, start, membership, ties)
    add_group(start, end, found, ties)
    if end - offset < len(codes):
        untied = (edge + 2 == len(edges)) | (edges[np.uint64(least(edge + 2, len(edges) - 1))] != end)
        add_cell_after(codes[np.uint64(end - offset)], untied, end, membership, ties)


@inline
def _fill(entries: Array, first: int, last: int, entry: int) -> None:
    for i in range(first, last - REGISTER, REGISTER):
        copy_register(entry, 0, entries, i)
    tail = entries[np.uint64(greatest(first, last - REGISTER)) :]
    for i in range(REGISTER):  # of fixed length, so that small groups take no branch
        tail[np.uint64(least(i, last - first - 1))] = entry


@helper
def _list_by_class(entry: int, found: int, ties: Ties, cursors: Array, lists: Array) -> None:
    """Append the cells of a counted group, which all have the same entry."""
    for i in range(found):
        c = ties.seen[i]
        own = lists[cursors[c] : cursors[c] + ties.counts[c]]
        for j in range(len(own)):
            own[j] = entry
        cursors[c] += len(own)


@helper
def _list_cells(
    side: _Side, start: int, stop: int, membership: Membership | None, ties: Ties, cursors: Array, lists: Array
) -> None:
    """Append the cells start:stop, which are whole tie groups, to their lists, a block at a time."""
    (codes, offset, edges), entries = side, local_array(_ROOM, np.uint32)
    edge = count_below(edges, start + offset + 1) & -2  # of the next tie group
    if start and edge and edges[edge - 1] == start + offset:
        recall_group(codes[edges[edge - 2] - offset : start], start + offset, membership, ties)
    while start < stop:
        end, is_one_group = least(start + BLOCK, stop), False
        for i in range(end - start):
            entries[i] = np.uint32(2 * (start + offset)) + np.uint32(2 * i)
        while edge < len(edges) and edges[np.uint64(edge)] < end + offset:
            first, last = edges[np.uint64(edge)] - offset, edges[np.uint64(edge + 1)] - offset
            if last > end and first > start:
                end = first  # the next block takes this group
                break
            entry, found = 2 * (first + offset) + 1, count_group(codes, first, last, membership, ties)
            if last > end:
                end, is_one_group = last, True
                _list_by_class(entry, found, ties, cursors, lists)
            else:
                _fill(entries, first - start, last - start, entry)
            _add_ties(side, edge, found, membership, ties)
            edge += 2
        if not is_one_group:
            if membership is not None:
                deal_rows(codes[start:end], entries, membership, cursors, lists)
            else:
                deal(codes[start:end], None, cursors, (entries,), (lists,), codes[end:])
        start = end


@stage
def add_up(task: Task, classes: Classes, rankings: Rankings, parts: Parts, condensed: int, lists: Lists) -> None:
    """Each class's totals over the parts. If the lists are `condensed`, that is the room for each in `earlier`."""
    ranking, slot = ranking_of(rankings, task), task.slot
    for code in range(len(classes.sizes)):
        if not is_own_class(task, classes, code):
            continue
        totals = lists.totals[slot, code]
        totals.end, totals.cut, totals.tied_pairs = parts.cursors[slot + task.parts - 1, code], 0, 0.0
        totals.condensed_at = code * condensed if condensed else -1
        members = members_of(code, classes, lists, slot)
        entries, earlier, size, in_zeros = members.entries, members.earlier, members.size, members.in_zeros
        totals.before_zeros = (
            count_below(entries, 2 * ranking.zero_start) if ranking.zero_end > ranking.zero_start else 0
        )
        # Twice a member's rank, less one, is its group's start plus its end.
        excess = in_zeros * (ranking.zero_start + ranking.zero_end) + size - in_zeros - size * ranking.cells
        for row in range(slot, slot + task.parts):
            excess += parts.ties.excess[row, code]
            totals.tied_pairs += parts.ties.pairs[row, code]
        if condensed:
            for i in range(len(entries)):
                excess += (entries[i] & 0xFFFFFFFE) * (wide(earlier[i + 1]) - wide(earlier[i]))
        else:
            for i in range(len(entries)):
                excess += entries[i] & 0xFFFFFFFE
        totals.rank_excess = excess
