"""SPN, ASC and AUROC of one class, from its member list."""

import math

import numpy as np

from ..arrays import Array
from ..intrinsics import greatest, least
from ..jit import helper
from .keys import count_below, run_end
from .members import Column, Zeros, end_of, start_of


@helper
def _share(members: Array, index: int, column: Column) -> float:
    """The class's share of the tie group of one of its members."""
    entry = members[index]
    return float(
        (run_end(members, index) - count_below(members, np.int64(entry))) / (end_of(entry, column) - start_of(entry))
    )


@helper
def neighbour_score(members: Array, zeros: Zeros, column: Column, tied_pairs: float) -> float:
    """SPN, for a class of two cells or more."""
    size, plain = len(members) + zeros.members, np.uint32(0)
    for i in range(len(members) - 1):  # untied neighbours have even entries, 2 apart
        plain = np.uint32(plain + ((np.uint32(members[i + 1] - members[i]) | members[i] & 1) == 2))
    pairs = plain + tied_pairs
    if zeros.members:
        beside = zeros.members - 1.0
        if zeros.place and end_of(members[zeros.place - 1], column) == column.zero_start:
            beside += _share(members, zeros.place - 1, column)
        if zeros.place < len(members) and start_of(members[zeros.place]) == column.zero_end:
            beside += _share(members, zeros.place, column)
        pairs += beside * zeros.members / (column.zero_end - column.zero_start)
    return float(least(greatest(pairs / (size - 1) * column.cells - size, 0.0) / (column.cells - size), 1.0))


@helper
def rank_sum_scores(
    members: Array, zeros: Zeros, column: Column, tie_excess: int, spread: float
) -> tuple[float, float]:
    """ASC and AUROC. `spread` is N^3 - sum(m^3), and is positive."""
    size, cells = len(members) + zeros.members, column.cells
    # 2 R - n (N + 1), exactly: twice a member's rank, less one, is its group's start plus its end.
    excess = zeros.members * (column.zero_start + column.zero_end) + len(members) + tie_excess - size * cells
    for i in range(len(members)):
        excess += members[i] & 0xFFFFFFFE
    pairs = float(size * (cells - size))
    return least(abs(excess) / math.sqrt(pairs / cells * spread / 3.0), 1.0), 0.5 + 0.5 * excess / pairs
