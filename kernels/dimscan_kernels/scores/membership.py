"""From a cell's code to its classes. A code is a class or, for a 0/1 matrix, a row of that matrix."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..dealing import deal
from ..intrinsics import least, local_array, prefetch
from ..jit import helper, inline
from .windows import REGISTER, copy_register, shift_right

ROW_PADDING = REGISTER  # entries that may be read past the end of a 0/1 matrix's class indices
BLOCK = 1024
_EXPANDED = 4 * BLOCK


class Membership(NamedTuple):
    """A 0/1 matrix in CSR form, empty where codes are classes; and the bit field of an item that is its code."""

    shift: int
    mask: int  # -1 where the item is the code
    row_starts: Array
    row_classes: Array


@inline
def code_of(item: int, membership: Membership) -> np.uint64:
    return np.uint64(shift_right(item, membership.shift) & membership.mask)


@inline
def links_of(item: int, membership: Membership) -> range:
    """One link for each class of an item."""
    first = code_of(item, membership)
    last = first + np.uint64(1)
    if len(membership.row_starts):
        first, last = np.uint64(membership.row_starts[first]), np.uint64(membership.row_starts[last])
    return range(first, last)


@inline
def class_of(link: int, membership: Membership) -> np.uint64:
    return np.uint64(membership.row_classes[link]) if len(membership.row_starts) else np.uint64(link)


@helper
def tally(codes: Array, membership: Membership, counts: Array) -> None:
    """Add up the members of each class."""
    if len(membership.row_starts):
        for i in range(len(codes)):
            for link in links_of(codes[i], membership):
                counts[class_of(link, membership)] += 1
    else:
        for i in range(len(codes)):
            counts[code_of(codes[i], membership)] += 1


@helper
def deal_rows(rows: Array, entries: Array, membership: Membership, cursors: Array, members: Array) -> None:
    """Append the entry of each of up to `BLOCK` rows to the lists of all its classes."""
    row_starts, row_classes = membership.row_starts, membership.row_classes
    firsts, counts = local_array(BLOCK, np.int64), local_array(BLOCK, np.int64)
    classes, repeated = local_array(_EXPANDED, np.uint32), local_array(_EXPANDED, np.uint32)
    for i in range(len(rows)):
        firsts[i], counts[i] = row_starts[rows[i]], row_starts[rows[i] + 1] - row_starts[rows[i]]
        prefetch(row_classes, firsts[i])
    held = 0
    for i in range(len(rows)):
        link, left, entry = firsts[i], counts[i], entries[i]
        while True:
            # A fixed number of copies, of which only some count, spares a mispredicted branch for most rows.
            copy_register(row_classes, link, classes, held)
            copy_register(entry, 0, repeated, held)
            held, link, left = held + least(left, ROW_PADDING), link + ROW_PADDING, left - ROW_PADDING
            if held + ROW_PADDING > _EXPANDED:
                deal(classes[:held], None, cursors, (repeated,), (members,), rows)
                held = 0
            if left <= 0:
                break
    deal(classes[:held], None, cursors, (repeated,), (members,), rows)
