"""From a table of value by class to the ranking and condensed member lists.

Every value is a tie group here, even that of one cell, and the commonest is the unlisted group.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import Task
from ..compiling import helper, kernel, prange
from ..order.few_values import FewValues
from ..order.keys import value_of
from ..order.ranking import Rankings, SortedKeys, room_for_edges, tied_spread
from ..order.sorting import Values, row_of
from ..scratch import ScratchMemory
from ..simd.scalars import largest_of, least, local_array
from .listing import ListingState
from .members import Lists
from .membership import Membership, class_of, links_of
from .ties import add_group, clear_ties

_BLOCK = 1024


class Table(NamedTuple):
    """A row for each of the `FewValues` of a batch."""

    counts: Array  # by class, with one more for the cells that are left out; flat, since label columns differ in width
    totals: Array  # the cells that have the value


class Tables(NamedTuple):
    """The scratch for columns of few values."""

    few: FewValues
    table: Table
    entries: Array  # of the condensed lists
    earlier: Array

    @classmethod
    def of(cls, scratch: ScratchMemory, length: int, classes: int) -> "Tables":
        rows = FewValues.room(scratch.capacity, length, classes)
        table = Table(scratch.array(np.uint32, rows * (classes + 1)), scratch.array(np.int64, rows))
        entries = scratch.array(np.uint32, rows * classes)
        return cls(FewValues.of(scratch, rows), table, entries, scratch.array(np.uint32, rows * classes))


class CellClasses(NamedTuple):
    """What a table needs of a label column."""

    codes: Array  # by row
    sizes: Array
    cells: int


@kernel
def fill_table(
    columns: Array,
    values: Values,
    found: Array,
    numbers: Array,
    labels: CellClasses,
    membership: Membership | None,
    table: Table,
) -> None:
    """Count the cells of each value by class."""
    for index in prange(len(columns)):
        _fill_table(columns[index], values, found, numbers, labels, membership, table)


@helper
def _count_classes(task: Task, values: Values, numbers: Array, codes: Array, width: int, counts: Array) -> None:
    places = local_array(_BLOCK, np.uint32)
    for start in range(0, len(numbers), _BLOCK):
        block = numbers[start : start + _BLOCK]
        for i in range(len(block)):
            code = least(np.int32(codes[row_of(values, task, start + i)] & 0x7FFFFFFF), np.int32(width - 1))
            places[i] = np.int32(block[i]) * np.int32(width) + code
        for i in range(len(block)):
            counts[places[i]] += 1


@helper
def _fill_table(
    task: Task,
    values: Values,
    found: Array,
    numbers: Array,
    labels: CellClasses,
    membership: Membership | None,
    table: Table,
) -> None:
    first = found[task.slot].first
    count = found[task.slot].count
    width = len(labels.sizes) + 1
    numbers = numbers[task.offset : task.offset + task.length]
    counts = table.counts[first * width : (first + count) * width]
    totals = table.totals[first : first + count]
    for i in range(len(counts)):
        counts[i] = 0
    for number in range(count):
        totals[number] = 0
    if membership is None:
        _count_classes(task, values, numbers, labels.codes, width, counts)
    else:
        for i in range(len(numbers)):
            code = labels.codes[row_of(values, task, i)]
            if code != largest_of(labels.codes):
                totals[numbers[i]] += 1
                for link in links_of(code, membership):
                    counts[np.uint64(numbers[i] * width) + class_of(link, membership)] += 1
    # Zero has all that no other value has, which takes in the cells that a sparse column does not store.
    totals[0] = labels.cells
    for c in range(width - 1):
        counts[c] = labels.sizes[c]
    for number in range(1, count):
        row = counts[number * width : (number + 1) * width - 1]
        total = 0
        for c in range(len(row)):
            counts[c] -= row[c]
            total += row[c]
        if membership is None:
            totals[number] = total
        totals[0] -= totals[number]


@kernel
def rank_table(
    columns: Array, few: FewValues, totals: Array, keys: SortedKeys, rankings: Rankings, not_finite: Array
) -> None:
    """Make the sorted keys and the ranking that a sort would have given."""
    for index in prange(len(columns)):
        _rank_table(columns[index], few, totals, keys, rankings, not_finite)


@helper
def _rank_table(
    task: Task, few: FewValues, totals: Array, sorted_keys: SortedKeys, rankings: Rankings, not_finite: Array
) -> None:
    found = few.found[task.slot]
    totals = totals[found.first : found.first + found.count]
    commonest = 0
    for number in range(len(totals)):
        commonest = number if totals[number] > totals[commonest] else commonest
    ranked = rankings.notes[task.slot]
    about = sorted_keys.notes[task.slot]
    edges = room_for_edges(rankings, task)
    ranked.edges = about.listed = about.flip = start = 0
    ranked.spread = 0.0
    for number in few.order[found.first : found.first + found.count]:
        key = few.keys[found.first + number]
        end = start + totals[number]
        if start == end:
            continue
        if not math.isfinite(value_of(key, sorted_keys.kind, 0)):
            not_finite[0] = True
        ranked.spread += tied_spread(np.float64(start), np.float64(end))
        if number == commonest:
            ranked.unlisted_start = start
            ranked.unlisted_end = end
            about.unlisted_key = key
        else:
            edges[ranked.edges] = start
            edges[ranked.edges + 1] = end
            ranked.edges += 2
            keys = sorted_keys.keys[task.offset + about.listed :]
            for i in range(end - start):
                keys[i] = key
            about.listed += end - start
        start = end
    ranked.cells = start


@kernel
def list_table(
    columns: Array, few: FewValues, table: Table, classes: int, ranking_notes: Array, state: ListingState, lists: Lists
) -> None:
    """Make each class's condensed list, and account for the ties on the way."""
    for index in prange(len(columns)):
        _list_table(columns[index], few, table, classes, ranking_notes, state, lists)


@helper
def _list_table(
    task: Task, few: FewValues, table: Table, classes: int, ranking_notes: Array, state: ListingState, lists: Lists
) -> None:
    found = few.found[task.slot]
    cursors = state.cursors[task.row]
    ties = state.ties[task.row][: classes + 1]
    clear_ties(ties)
    for c in range(classes):
        lists.totals[task.slot, c].start = cursors[c] = found.first * classes + c * found.count
        lists.earlier[cursors[c]] = 0
    start = 0
    for number in few.order[found.first : found.first + found.count]:
        end = start + table.totals[found.first + number]
        if start < end and start != ranking_notes[task.slot].unlisted_start:
            row = table.counts[(found.first + number) * (classes + 1) :]
            seen = 0
            for c in range(classes):
                ties[c].count = row[c]
                ties[np.uint64(seen)].seen = c
                seen += row[c] > 0
            for i in range(seen):
                code = ties[i].seen
                cursor = np.uint64(cursors[code])
                lists.entries[cursor] = 2 * start + 1
                lists.earlier[cursor + np.uint64(1)] = lists.earlier[cursor] + row[code]
                cursors[code] += 1
            add_group(start, end, seen, ties)
        start = end
