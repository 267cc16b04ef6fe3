"""From a table of value by class to the ranking and condensed member lists.

Every value is a tie group here, even that of one cell, and the commonest is the group that is not listed.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..order.few_values import FewValues
from ..order.keys import value_of
from ..order.ranking import Rankings, SortedKeys, tied_spread
from ..order.sorting import Values, span_of
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import largest_of, least, local_array
from ..runtime.stages import Task, stage
from ..scratch import Scratch
from .members import Classes, Lists, Parts, begin_lists
from .membership import Membership, class_of, links_of
from .ties import add_group

_BLOCK = 1024


class Table(NamedTuple):
    """Per slot."""

    counts: Array  # by value and then class, with one more for the cells that are left out
    totals: Array  # the cells of each value
    earlier: Array  # for the condensed lists; see `Lists`

    @classmethod
    def of(cls, scratch: Scratch, most_values: int, classes: int) -> "Table":
        counts, earlier = (scratch.per_slot(np.uint32, most_values * width) for width in (classes + 1, classes))
        return cls(counts, scratch.per_slot(np.int64, most_values), earlier)


@inline
def _code_at(codes: Array, rows: Array | None, place: int) -> int:
    if rows is not None:
        return codes[rows[np.uint64(place)]]  # type: ignore[no-any-return]
    return codes[np.uint64(place)]  # type: ignore[no-any-return]


@helper
def _count_classes(numbers: Array, codes: Array, rows: Array | None, first: int, width: int, counts: Array) -> None:
    cells = local_array(_BLOCK, np.uint32)
    for start in range(0, len(numbers), _BLOCK):
        own = numbers[start : start + _BLOCK]
        for i in range(len(own)):
            code = least(np.int32(_code_at(codes, rows, first + start + i) & 0x7FFFFFFF), np.int32(width - 1))
            cells[i] = np.int32(own[i]) * np.int32(width) + code
        for i in range(len(own)):
            counts[cells[i]] += 1


@stage
def fill_table(
    task: Task,
    values: Values,
    rows: Array | None,
    few: FewValues,
    numbers: Array,
    codes: Array,
    classes: Classes,
    membership: Membership | None,
    cells: int,
    table: Table,
) -> None:
    span, count, width = span_of(values, task), few.found[task.slot].count, len(classes.sizes) + 1
    own, first = numbers[task.slot][: span.stop - span.start], 0 if rows is None else span.start
    counts, totals = table.counts[task.slot][: count * width], table.totals[task.slot][:count]
    for i in range(len(counts)):
        counts[i] = 0
    for number in range(count):
        totals[number] = 0
    if membership is None:
        _count_classes(own, codes, rows, first, width, counts)
    else:
        for i in range(len(own)):
            code = _code_at(codes, rows, first + i)
            if code != largest_of(codes):
                totals[own[i]] += 1
                for link in links_of(code, membership):
                    counts[np.uint64(own[i] * width) + class_of(link, membership)] += 1
    # Zero has all that no other value has, which takes in the cells that a sparse column does not store.
    totals[0] = cells
    for c in range(width - 1):
        counts[c] = classes.sizes[c]
    for number in range(1, count):
        row, total = counts[number * width : (number + 1) * width - 1], 0
        for c in range(len(row)):
            counts[c] -= row[c]
            total += row[c]
        if membership is None:
            totals[number] = total
        totals[0] -= totals[number]


@stage
def list_table(
    task: Task,
    few: FewValues,
    table: Table,
    classes: Classes,
    sorted_keys: SortedKeys,
    rankings: Rankings,
    parts: Parts,
    room: int,
    lists: Lists,
    not_finite: Array,
) -> None:
    slot, width, (ties, cursors) = task.slot, len(classes.sizes) + 1, begin_lists(task, classes, parts)
    order, totals, commonest = few.order[slot][: few.found[slot].count], table.totals[slot], 0
    for number in range(len(order)):
        commonest = number if totals[number] > totals[commonest] else commonest
    ranked, about = rankings.notes[slot], sorted_keys.notes[slot]
    edges = rankings.storage[rankings.starts[task.column] :]
    ranked.edges, ranked.spread, about.listed, about.flip, start = 0, 0.0, 0, 0, 0
    entries, earlier = lists.entries[slot], lists.earlier[slot]
    for c in range(width - 1):
        earlier[c * room] = 0
    for i in range(len(order)):
        number = order[i]
        key, end = few.keys[slot, number], start + totals[number]
        if start == end:
            continue
        if not math.isfinite(value_of(key, sorted_keys.kind, 0)):
            not_finite[0] = True
        ranked.spread += tied_spread(np.float64(start), np.float64(end))
        if number == commonest:
            ranked.zero_start, ranked.zero_end, about.unlisted_key = start, end, key
        else:
            edges[ranked.edges], edges[ranked.edges + 1], ranked.edges = start, end, ranked.edges + 2
            keys, row, found = sorted_keys.keys[slot][about.listed :], table.counts[slot][number * width :], 0
            for j in range(end - start):
                keys[j] = key
            about.listed += end - start
            for c in range(width - 1):
                ties.counts[c], ties.seen[np.uint64(found)] = row[c], c
                found += row[c] > 0
            for j in range(found):
                own = np.uint64(ties.seen[j])
                cursor = np.uint64(cursors[own])
                place = np.uint64(ties.seen[j] * room + cursors[own] - classes.list_starts[own])
                entries[cursor], earlier[place + np.uint64(1)] = 2 * start + 1, earlier[place] + row[own]
                cursors[own] += 1
            add_group(start, end, found, ties)
        start = end
    ranked.cells = start
