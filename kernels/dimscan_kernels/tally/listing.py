"""The kernels that make the member lists of sorted columns."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task, share_of
from ..compiling import helper, inline, kernel, prange
from ..order.keys import count_below
from ..order.ranking import Ranking, Rankings, group_around, ranking_of
from ..scratch import ScratchMemory
from ..simd.dealing import deal
from ..simd.scalars import borrowed, greatest, least, local_array, wide
from ..simd.windows import REGISTER, copy_register
from .members import TOTALS, Classes, Lists, classes_of
from .membership import BLOCK, Membership, count_members, deal_rows
from .ties import TIES, add_cell_after, add_cell_before, add_group, clear_ties, count_group, recall_group

_ROOM = BLOCK + REGISTER


class ListingState(NamedTuple):
    """Per task and class."""

    rooms: Array  # the most entries that the task adds to the class's list
    cursors: Array  # where the next goes
    ties: Array


class Lister:
    """The scratch for lists of up to `entries` in a column, in which no cell has more than `classes_per_cell`."""

    def __init__(self, scratch: ScratchMemory, entries: int, classes: int, classes_per_cell: int) -> None:
        self._most_entries = entries
        self._classes_per_cell = classes_per_cell
        room = min(scratch.padded_values * classes_per_cell, scratch.capacity.columns * entries)
        self._entries = scratch.array(np.uint32, room)
        self.totals = scratch.per_column(TOTALS, classes)
        self.state = ListingState(
            scratch.per_task(np.int64, classes), scratch.per_task(np.int64, classes), scratch.per_task(TIES, classes)
        )

    def list(
        self,
        batch: ColumnBatch,
        codes: Array,
        classes: Classes,
        membership: Membership | None,
        rankings: Rankings,
        is_sparse: bool,
    ) -> Lists:
        """`codes` has each column's listed cells in order."""
        state = self.state
        lists = Lists(self._entries, self._entries[:0], self.totals, classes.measured)
        # A whole dense column has room for every member. The others have only the room that they turn out to need.
        if batch.is_shared or is_sparse:
            size_lists(batch.tasks, codes, membership, rankings, state)
        else:
            state.rooms[:, : len(classes.sizes)] = classes.sizes
        spacing = _Spacing(len(classes.sizes), self._classes_per_cell, self._most_entries)
        list_members(batch.tasks, codes, membership, rankings, spacing, state, lists)
        add_up_lists(batch.tasks, classes, rankings, state, lists)
        return lists


class _Spacing(NamedTuple):
    """A column has no more entries than either `per_value` for each stored value, or `per_column`."""

    classes: int
    per_value: int
    per_column: int


@helper
def _group_end(count: int, ranking: Ranking) -> int:
    """The first `count` listed cells, and any after them that are tied with the last."""
    skipped = ranking.unlisted_end - ranking.unlisted_start if count > ranking.unlisted_start else 0
    return group_around(count - 1 + skipped, ranking)[1] - skipped if count else 0


@inline
def _whole_groups(task: Task, ranking: Ranking) -> tuple[int, int]:
    """This task's range of the listed cells, moved to the ends of tie groups."""
    start, stop = share_of(ranking.cells - (ranking.unlisted_end - ranking.unlisted_start), task)
    return _group_end(start, ranking), _group_end(stop, ranking)


@kernel
def size_lists(
    tasks: Array, codes: Array, membership: Membership | None, rankings: Rankings, state: ListingState
) -> None:
    """Count the entries that each task will add to each list."""
    for index in prange(len(tasks)):
        _size_lists(tasks[index], codes, membership, rankings, state)


@helper
def _size_lists(
    task: Task, codes: Array, membership: Membership | None, rankings: Rankings, state: ListingState
) -> None:
    start, stop = _whole_groups(task, ranking_of(rankings, task))
    ties = state.ties[task.row]
    clear_ties(ties)
    count_members(codes[task.offset + start : task.offset + stop], membership, ties)
    for c in range(len(ties)):
        state.rooms[task.row, c] = ties[c].count


@kernel
def list_members(
    tasks: Array,
    codes: Array,
    membership: Membership | None,
    rankings: Rankings,
    spacing: _Spacing,
    state: ListingState,
    lists: Lists,
) -> None:
    """Append each cell's entry to the lists of its classes, and account for the ties on the way."""
    for index in prange(len(tasks)):
        _place_cursors(tasks[index], spacing, state, lists.totals)
        _list_members(tasks[index], codes, membership, rankings, spacing.classes, state, lists.entries)


@helper
def _place_cursors(task: Task, spacing: _Spacing, state: ListingState, totals: Array) -> None:
    place = least(task.offset * spacing.per_value, task.slot * spacing.per_column)
    for c in range(spacing.classes):
        if task.part == 0:
            totals[task.slot, c].start = place
        for row in range(task.slot, task.slot + task.parts):
            if row == task.row:
                state.cursors[row, c] = place
            place += state.rooms[row, c]


class _Side(NamedTuple):
    """The listed cells on one side of the unlisted group."""

    codes: Array
    offset: int  # the position of the first
    tie_edges: Array  # of the whole column


@inline
def _list_members(
    task: Task,
    codes: Array,
    membership: Membership | None,
    rankings: Rankings,
    classes: int,
    state: ListingState,
    entries: Array,
) -> None:
    ranking = ranking_of(rankings, task)
    ties = borrowed(state.ties)[task.row][: classes + 1]
    clear_ties(ties)
    start, stop = _whole_groups(task, ranking)
    unlisted = ranking.unlisted_end - ranking.unlisted_start
    gap = ranking.unlisted_start if unlisted else 0
    for first, last, position in ((wide(0), gap, wide(0)), (gap, ranking.cells - unlisted, gap + unlisted)):
        low = greatest(start, first) - first
        high = least(stop, last) - first
        if low < high:
            side = _Side(borrowed(codes)[task.offset + first : task.offset + last], position, ranking.tie_edges)
            _list_cells(side, low, high, membership, ties, borrowed(state.cursors)[task.row], borrowed(entries))


@inline
def _add_ties(side: _Side, edge: int, found: int, membership: Membership | None, ties: Array) -> None:
    """Account for the counted group that starts at `tie_edges[edge]`, with its neighbours."""
    codes, offset, edges = side
    start = wide(edges[np.uint64(edge)])
    end = wide(edges[np.uint64(edge + 1)])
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
    tail = greatest(first, last - REGISTER)
    for i in range(REGISTER):  # of fixed length, so that small groups take no branch
        entries[np.uint64(tail + least(i, last - first - 1))] = entry


@helper
def _list_by_class(entry: int, found: int, ties: Array, cursors: Array, lists: Array) -> None:
    """Append the cells of a counted group, which all have the same entry."""
    for i in range(found):
        c = ties[i].seen
        appended = lists[cursors[c] : cursors[c] + ties[c].count]
        for j in range(len(appended)):
            appended[j] = entry
        cursors[c] += len(appended)


@helper
def _list_cells(
    side: _Side, start: int, stop: int, membership: Membership | None, ties: Array, cursors: Array, lists: Array
) -> None:
    """Append the cells start:stop, which are whole tie groups, to their lists, a block at a time."""
    codes, offset, edges = side
    entries = local_array(_ROOM, np.uint32)
    edge = count_below(edges, start + offset + 1) & -2  # of the next tie group
    if start and edge and edges[edge - 1] == start + offset:
        recall_group(codes[edges[edge - 2] - offset : start], start + offset, membership, ties)
    while start < stop:
        end = least(start + BLOCK, stop)
        is_one_group = False
        for i in range(end - start):
            entries[i] = np.uint32(2 * (start + offset)) + np.uint32(2 * i)
        while edge < len(edges) and edges[np.uint64(edge)] < end + offset:
            first = edges[np.uint64(edge)] - offset
            last = edges[np.uint64(edge + 1)] - offset
            if last > end and first > start:
                end = first  # the next block takes this group
                break
            entry = 2 * (first + offset) + 1
            found = count_group(codes, first, last, membership, ties)
            if last > end:
                end = last
                is_one_group = True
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


@kernel
def add_up_lists(tasks: Array, classes: Classes, rankings: Rankings, state: ListingState, lists: Lists) -> None:
    """Each class's totals, over all parts of its column."""
    for index in prange(len(tasks)):
        _add_up(tasks[index], classes, rankings, state, lists)


@helper
def _add_up(task: Task, classes: Classes, rankings: Rankings, state: ListingState, lists: Lists) -> None:
    ranked = rankings.notes[task.slot]
    for code in classes_of(lists, task):
        totals = lists.totals[task.slot, code]
        totals.end = state.cursors[task.slot + task.parts - 1, code]
        entries = borrowed(lists.entries)[totals.start : totals.end]
        earlier = borrowed(lists.earlier)[totals.start : totals.end + 1]
        listed = wide(earlier[len(entries)]) if len(earlier) else len(entries)
        totals.size = classes.sizes[code]
        totals.entropy = classes.entropies[code]
        totals.unlisted = totals.size - listed
        totals.before_unlisted = totals.cut = 0
        if ranked.unlisted_end > ranked.unlisted_start:
            totals.before_unlisted = count_below(entries, 2 * ranked.unlisted_start)
        # Twice a member's rank, less one, is its group's start plus its end.
        excess = totals.unlisted * (ranked.unlisted_start + ranked.unlisted_end) + listed - totals.size * ranked.cells
        totals.tied_pairs = 0.0
        for row in range(task.slot, task.slot + task.parts):
            excess += state.ties[row, code].excess
            totals.tied_pairs += state.ties[row, code].pairs
        if len(earlier):
            for i in range(len(entries)):
                excess += (entries[i] & 0xFFFFFFFE) * (wide(earlier[i + 1]) - wide(earlier[i]))
        else:
            for i in range(len(entries)):
                excess += entries[i] & 0xFFFFFFFE
        totals.rank_excess = excess
