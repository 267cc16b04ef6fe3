"""Member lists: for each class, the tie group of each of its cells, in sorted order.

A tie group that covers sorted positions start <= p < end is one int64, `start << 32 | end`, so lists ascend.
Zeros need not be listed: a column's unlisted cells are one tie group, described by `Zeros`.
"""

from typing import NamedTuple

import numpy as np

from ..intrinsics import WINDOW, bit_length, equal_neighbours, greatest, least, local_array, prefetch
from ..jit import Array, helper, inline
from .keys import run_end

NEXT_CELL = (1 << 32) + 1  # what is added to an untied cell's group to get the next untied cell's
ROW_PADDING = 8  # entries that may be read past the end of a 0/1 matrix's class indices
_BLOCK = 512


class Zeros(NamedTuple):
    """The unlisted tie group, as one class sees it."""

    start: int
    end: int
    members: int  # the class's cells in the group
    place: int  # the listed members that come before it


@inline
def group(start: int, end: int) -> int:
    return (start << 32) | end


@inline
def start_of(tie_group: int) -> int:
    return tie_group >> 32


@inline
def end_of(tie_group: int) -> int:
    return tie_group & 0xFFFFFFFF


@inline
def tie_spread(start: float, end: float) -> float:
    """A tie group's share of N^3 - sum(m^3), in a form that does not cancel when one group is nearly everything."""
    return 3.0 * start * end * (end - start)


@inline
def _untied_spread(start: float, end: float) -> float:
    return (end - start) * (start * start + start * end + end * end - 1.0)


@helper
def tally(codes: Array, row_starts: Array, row_classes: Array, counts: Array) -> None:
    """Count the entries that `list_members` would add to each list."""
    for code in range(len(counts)):
        counts[code] = 0
    if len(row_starts):
        for i in range(len(codes)):
            for entry in range(row_starts[codes[i]], row_starts[codes[i] + 1]):
                counts[row_classes[entry]] += 1
    else:
        for i in range(len(codes)):
            counts[codes[i]] += 1


@helper
def _next_tie(keys: Array, start: int, stop: int) -> int:
    """The first index in start:stop whose key equals the next one, or `stop`."""
    last = least(stop, len(keys) - 1)
    while start + WINDOW <= last:
        ties = equal_neighbours(keys, start)
        if ties:
            return start + int(bit_length(ties & -ties)) - 1
        start += WINDOW
    while start < last and keys[start] != keys[start + 1]:
        start += 1
    return start if start < last else stop


@helper
def _append(codes: Array, groups: Array, cursors: Array, members: Array) -> None:
    places = local_array(_BLOCK, np.uint64)
    for i in range(len(codes)):
        code = codes[i]
        places[i] = cursors[code]
        cursors[code] += 1
    for i in range(len(codes)):
        members[places[i]] = groups[i]


@helper
def _append_rows(rows: Array, groups: Array, row_starts: Array, row_classes: Array, cursors: Array, members: Array) -> None:
    firsts, lasts = local_array(_BLOCK, np.int64), local_array(_BLOCK, np.int64)
    classes, repeated = local_array(_BLOCK, np.uint32), local_array(_BLOCK, np.int64)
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
                repeated[np.uint64(held + lane)] = groups[i]
            held += least(lasts[i] - entry, ROW_PADDING)
            entry += ROW_PADDING
            if held + ROW_PADDING > _BLOCK:
                _append(classes[:held], repeated, cursors, members)
                held = 0
            if entry >= lasts[i]:
                break
    _append(classes[:held], repeated, cursors, members)


@helper
def list_members(
    keys: Array, codes: Array, position: int, row_starts: Array, row_classes: Array, cursors: Array, members: Array
) -> float:
    """Append sorted cells, the first at `position`, to their lists; return their share of N^3 - sum(m^3).

    A code is a class or, where `row_starts` is not empty, a row of a 0/1 matrix in CSR form.
    """
    groups = local_array(_BLOCK, np.int64)
    spread, tie_start, tie_end = 0.0, 0, 0
    for start in range(0, len(keys), _BLOCK):
        stop = least(start + _BLOCK, len(keys))
        first = group(position + start, position + start + 1)
        for i in range(stop - start):
            groups[i] = first + i * NEXT_CELL
        while True:
            for i in range(greatest(tie_start, start), least(tie_end, stop)):
                groups[np.uint64(i - start)] = group(position + tie_start, position + tie_end)
            found = _next_tie(keys, greatest(tie_end, start), stop) if tie_end < stop else stop
            if found == stop:
                break
            spread += _untied_spread(float(position + tie_end), float(position + found))
            tie_start, tie_end = found, run_end(keys, found + 1)
            spread += tie_spread(float(position + tie_start), float(position + tie_end))
        if len(row_starts):
            _append_rows(codes[start:stop], groups, row_starts, row_classes, cursors, members)
        else:
            _append(codes[start:stop], groups, cursors, members)
    return spread + _untied_spread(float(position + tie_end), float(position + len(keys)))
