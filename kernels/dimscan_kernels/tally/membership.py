"""From a cell's code to its classes. A code is a class or, for a 0/1 matrix, a row of that matrix."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.dealing import deal
from ..simd.scalars import least, local_array, prefetch
from ..simd.windows import REGISTER, copy_register

ROW_PADDING = REGISTER  # entries that may be read past the end of a 0/1 matrix's class indices
BLOCK = 1024
_EXPANDED = 4 * BLOCK


class Membership(NamedTuple):
    """A 0/1 matrix in CSR form. In its place, None says that codes are classes."""

    row_starts: Array
    row_classes: Array


@inline
def links_of(code: int, membership: Membership | None) -> range:
    """One link for each class of a code."""
    first = np.uint64(code)
    last = first + np.uint64(1)
    if membership is not None:
        first = np.uint64(membership.row_starts[first])
        last = np.uint64(membership.row_starts[last])
    return range(first, last)


@inline
def class_of(link: int, membership: Membership | None) -> np.uint64:
    if membership is not None:
        return np.uint64(membership.row_classes[link])
    return np.uint64(link)


@helper
def count_members(codes: Array, membership: Membership | None, classes: Array) -> None:
    """Add the members of each class to the `count` in its record."""
    for i in range(len(codes)):
        for link in links_of(codes[i], membership):
            classes[class_of(link, membership)].count += 1


@helper
def deal_rows(rows: Array, entries: Array, membership: Membership, cursors: Array, members: Array) -> None:
    """Append the entry of each of up to `BLOCK` rows to the lists of all its classes."""
    row_starts = membership.row_starts
    row_classes = membership.row_classes
    firsts = local_array(BLOCK, np.int64)
    counts = local_array(BLOCK, np.int64)
    classes = local_array(_EXPANDED, np.uint32)
    repeated = local_array(_EXPANDED, np.uint32)
    for i in range(len(rows)):
        firsts[i] = row_starts[rows[i]]
        counts[i] = row_starts[rows[i] + 1] - row_starts[rows[i]]
        prefetch(row_classes, firsts[i])
    held = 0
    for i in range(len(rows)):
        link = firsts[i]
        left = counts[i]
        entry = entries[i]
        while True:
            # A fixed number of copies, of which only some count, spares a mispredicted branch for most rows.
            copy_register(row_classes, link, classes, held)
            copy_register(entry, 0, repeated, held)
            held = held + least(left, ROW_PADDING)
            link = link + ROW_PADDING
            left = left - ROW_PADDING
            if held + ROW_PADDING > _EXPANDED:
                deal(classes[:held], None, cursors, (repeated,), (members,), rows)
                held = 0
            if left <= 0:
                break
    deal(classes[:held], None, cursors, (repeated,), (members,), rows)
