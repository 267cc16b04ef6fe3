"""Member lists: for each class, where each of its cells lies in the sorted column.

An entry is twice the position at which the cell's tie group starts, plus one if the group has other cells. So lists
ascend, and cells of one group have equal entries. Zeros need not be listed: unlisted cells are one tie group.
"""

from typing import NamedTuple

import numpy as np

from ..intrinsics import bit_length, greatest, least, local_array, prefetch
from ..jit import Array, helper, inline
from .dealing import deal
from .keys import run_end
from .windows import WINDOW, equals_next

ROW_PADDING = 8  # entries that may be read past the end of a 0/1 matrix's class indices
_BLOCK = 1024
_EDGES = _BLOCK + 4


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


@inline
def add_to_classes(code: int, amount: int, row_starts: Array, row_classes: Array, totals: Array) -> None:
    """A code is a class or, where `row_starts` is not empty, a row of a 0/1 matrix in CSR form."""
    if len(row_starts):
        for entry in range(np.uint64(row_starts[code]), np.uint64(row_starts[code + 1])):
            totals[row_classes[entry]] += amount
    else:
        totals[code] += amount


@helper
def tally(codes: Array, row_starts: Array, row_classes: Array, counts: Array) -> None:
    """Count the entries that `list_members` would add to each list."""
    for code in range(len(counts)):
        counts[code] = 0
    for i in range(len(codes)):
        add_to_classes(codes[i], 1, row_starts, row_classes, counts)


@helper
def _append_rows(rows: Array, entries: Array, row_starts: Array, row_classes: Array, cursors: Array, members: Array) -> None:
    firsts, lasts = local_array(_BLOCK, np.int64), local_array(_BLOCK, np.int64)
    classes, repeated = local_array(_BLOCK, np.uint32), local_array(_BLOCK, np.uint32)
    for i in range(len(rows)):
        firsts[i], lasts[i] = row_starts[rows[i]], row_starts[rows[i] + 1]
        prefetch(row_classes, firsts[i])
    held = 0
    for i in range(len(rows)):
        entry = firsts[i]
        while True:
            # A fixed number of copies, of which only some count, spares a mispredicted branch for each row.
            for lane in range(ROW_PADDING):
                classes[np.uint64(held + lane)] = row_classes[np.uint64(entry + lane)]
                repeated[np.uint64(held + lane)] = entries[i]
            held += least(lasts[i] - entry, ROW_PADDING)
            entry += ROW_PADDING
            if held + ROW_PADDING > _BLOCK:
                deal(classes[:held], None, cursors, (repeated,), (members,), None)
                held = 0
            if entry >= lasts[i]:
                break
    deal(classes[:held], None, cursors, (repeated,), (members,), None)


@helper
def _find_ties(keys: Array, edges: Array) -> int:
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
        # Writes that may not count spare most windows a mispredicted branch.
        while True:
            for _ in range(4):
                edges[np.uint64(count)] = start + bit_length(changes & -changes) - 1
                count += changes != 0
                changes &= changes - 1
            if not changes:
                break
    return count


@helper
def list_members(
    keys: Array, codes: Array, position: int, row_starts: Array, row_classes: Array, cursors: Array, tie_excess: Array, members: Array
) -> tuple[float, int]:
    """Append sorted cells, the first at `position`, to their lists; return their share of N^3 - sum(m^3), and
    the size of their largest tie group.

    For each member, the number of other cells in its tie group is added to its class's `tie_excess`.
    """
    entries, edges = local_array(_BLOCK, np.uint32), local_array(_EDGES, np.uint32)
    spread, widest, tie_start, tie_end = 0.0, 1, 0, 0
    for start in range(0, len(keys), _BLOCK):
        stop = least(start + _BLOCK, len(keys))
        for i in range(stop - start):
            entries[i] = np.uint32(2 * (position + start)) + np.uint32(2 * i)
        searched = greatest(tie_end, start)  # a group may reach in from the block before
        count, edge = _find_ties(keys[searched : stop + 1], edges), 0
        while True:
            entry, others = 2 * (position + tie_start) + 1, tie_end - tie_start - 1
            i, last = greatest(tie_start, start), least(tie_end, stop)
            while i < last:
                entries[np.uint64(i - start)] = entry
                add_to_classes(codes[np.uint64(i)], others, row_starts, row_classes, tie_excess)
                i += 1
            if edge == count:
                break
            found = searched + edges[np.uint64(edge)]
            spread += _untied_spread(float(position + tie_end), float(position + found))
            tie_start, tie_end = found, searched + edges[np.uint64(edge + 1)] + 1
            if tie_end > stop:
                tie_end = run_end(keys, stop)
            spread += tie_spread(float(position + tie_start), float(position + tie_end))
            widest, edge = greatest(widest, tie_end - tie_start), edge + 2
        if len(row_starts):
            _append_rows(codes[start:stop], entries, row_starts, row_classes, cursors, members)
        else:
            deal(codes[start:stop], None, cursors, (entries,), (members,), keys[stop:])
    return spread + _untied_spread(float(position + tie_end), float(position + len(keys))), widest
