"""SPN, ASC and AUROC of one class, from its member list."""

import math

from ..intrinsics import greatest, least
from ..jit import Array, helper, inline
from .keys import run_end
from .members import NEXT_CELL, Zeros, end_of, start_of

_SCAN = 32


@inline
def _size(tie_group: int) -> int:
    return end_of(tie_group) - start_of(tie_group)


@helper
def _share_ending_at(members: Array, last: int) -> float:
    """The class's share of the tie group whose last listed member is `last`."""
    first = last
    while first and members[first - 1] == members[last]:
        first -= 1
    return (last + 1 - first) / _size(members[last])


@helper
def _share_starting_at(members: Array, first: int) -> float:
    return (run_end(members, first) - first) / _size(members[first])


@helper
def _adjacent_pairs(members: Array, zeros: Zeros) -> float:
    """The mean number of neighbouring members, over all orders within the tie groups."""
    plain, tied, i = 0, 0.0, 0
    while i + 1 < len(members):
        if i + _SCAN < len(members):
            window, neighbours, touching = members[i:], 0, 0
            for j in range(_SCAN):
                neighbours += window[j + 1] - window[j] == NEXT_CELL
                touching += start_of(window[j + 1]) <= end_of(window[j])
            if touching == neighbours:
                plain += neighbours
                i += _SCAN
                continue
        stop = least(i + _SCAN, len(members) - 1)
        while i < stop:
            here, after, step = members[i], members[i + 1], 1
            neighbours = after - here == NEXT_CELL
            plain += neighbours
            if (start_of(after) <= end_of(here)) != neighbours:
                if after == here:
                    step = run_end(members, i) - i - 1
                    tied += step * (step + 1.0) / _size(here)
                else:
                    tied += _share_ending_at(members, i) * _share_starting_at(members, i + 1)
            i += step
    if zeros.members:
        beside = zeros.members - 1.0
        if zeros.place and end_of(members[zeros.place - 1]) == zeros.start:
            beside += _share_ending_at(members, zeros.place - 1)
        if zeros.place < len(members) and start_of(members[zeros.place]) == zeros.end:
            beside += _share_starting_at(members, zeros.place)
        tied += beside * zeros.members / (zeros.end - zeros.start)
    return plain + tied


@helper
def neighbour_score(members: Array, zeros: Zeros, cells: int) -> float:
    """SPN, for a class of two cells or more."""
    size = len(members) + zeros.members
    excess = _adjacent_pairs(members, zeros) / (size - 1) * cells - size
    return float(least(greatest(excess, 0.0) / (cells - size), 1.0))


@helper
def rank_sum_scores(members: Array, zeros: Zeros, cells: int, spread: float) -> tuple[float, float]:
    """ASC and AUROC. `spread` is N^3 - sum(m^3), and is positive."""
    size = len(members) + zeros.members
    excess = zeros.members * (zeros.start + zeros.end) - size * cells  # 2 R - n (N + 1), exact
    for i in range(len(members)):
        excess += start_of(members[i]) + end_of(members[i])
    pairs = float(size * (cells - size))
    return least(abs(excess) / math.sqrt(pairs / cells * spread / 3.0), 1.0), 0.5 + 0.5 * excess / pairs
