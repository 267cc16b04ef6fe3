"""SPN, ASC and AUROC of one class, from its member list."""

import math

import numpy as np

from ..intrinsics import bit_length, greatest, least
from ..jit import Array, helper
from .keys import run_end
from .members import Column, Zeros, end_of, start_of
from .windows import WINDOW, neighbour_masks


@helper
def _share(members: Array, index: int, column: Column) -> float:
    """The class's share of the tie group of one of its members."""
    entry, first = members[index], index
    if not entry & 1:
        return 1.0
    while first and members[first - 1] == entry:
        first -= 1
    return (run_end(members, index) - first) / (end_of(entry, column) - start_of(entry))


@helper
def _adjacent_pairs(members: Array, zeros: Zeros, column: Column, widest: int) -> float:
    """The mean number of neighbouring members, over all orders within tie groups of at most `widest` cells."""
    plain, tied, start = 0, 0.0, 0
    while start + 1 < len(members):
        stop = least(start + WINDOW, len(members) - 1)
        if start + WINDOW < len(members):
            neighbours, doubtful = neighbour_masks(members, start, 2 * widest + 1)
            plain += neighbours
        else:
            doubtful = 0
            for i in range(start, stop):
                gap, any_tied = members[i + 1] - members[i], (members[i] | members[i + 1]) & 1
                plain += (gap == 2) & (any_tied == 0)
                doubtful |= np.int64(any_tied & (gap <= 2 * widest + 1)) << (i - start)
        while doubtful:
            i = start + bit_length(doubtful & -doubtful) - 1
            end = end_of(members[i], column)
            if members[i + 1] == members[i]:
                last = run_end(members, i) - 1
                tied += (last - i) * (last - i + 1.0) / (end - start_of(members[i]))
                stop = greatest(stop, last)
                doubtful &= -1 << least(last - start, WINDOW)
            else:
                if start_of(members[i + 1]) == end:
                    tied += _share(members, i, column) * _share(members, i + 1, column)
                doubtful &= doubtful - 1
        start = stop
    if zeros.members:
        beside = zeros.members - 1.0
        if zeros.place and end_of(members[zeros.place - 1], column) == column.zero_start:
            beside += _share(members, zeros.place - 1, column)
        if zeros.place < len(members) and start_of(members[zeros.place]) == column.zero_end:
            beside += _share(members, zeros.place, column)
        tied += beside * zeros.members / (column.zero_end - column.zero_start)
    return plain + tied


@helper
def neighbour_score(members: Array, zeros: Zeros, column: Column, widest: int) -> float:
    """SPN, for a class of two cells or more."""
    size = len(members) + zeros.members
    excess = _adjacent_pairs(members, zeros, column, widest) / (size - 1) * column.cells - size
    return float(least(greatest(excess, 0.0) / (column.cells - size), 1.0))


@helper
def rank_sum_scores(members: Array, zeros: Zeros, column: Column, tie_excess: int, spread: float) -> tuple[float, float]:
    """ASC and AUROC. `spread` is N^3 - sum(m^3), and is positive."""
    size, cells = len(members) + zeros.members, column.cells
    # 2 R - n (N + 1), exactly: twice a member's rank, less one, is its group's start plus its end.
    excess = zeros.members * (column.zero_start + column.zero_end) + len(members) + tie_excess - size * cells
    for i in range(len(members)):
        excess += members[i] & 0xFFFFFFFE
    pairs = float(size * (cells - size))
    return least(abs(excess) / math.sqrt(pairs / cells * spread / 3.0), 1.0), 0.5 + 0.5 * excess / pairs
