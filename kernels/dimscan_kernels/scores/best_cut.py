"""BMMI of one class: branch and bound over its member list.

Plot each cut as (members below, others below). The entropy that a cut leaves falls with its distance from the diagonal,
where both sides have the class's overall share. So the best cut with an excess of members below it comes right after a
tie group that holds a member, and over a stretch of the list none beats the corner of the stretch's box that has all
its members but none of its others. Cuts with a shortage below them are the mirror image. Stretches are split in
batches, so that their logarithms are vectorised, and dropped once their corner cannot win.
"""

import numpy as np

from ..arrays import Array
from ..intrinsics import local_array, wide
from ..jit import helper, inline
from .entropy import explained, mixing
from .keys import count_below, run_end
from .members import Column, Zeros, end_of, start_of
from .screen import SHORT_LIST, may_reach, screen

_BRANCHES = 4
_BATCH = 128  # stretches evaluated together
_SIDES = 4 * _BATCH  # a cut and a corner, with two sides each
_PENDING = 32 * _BATCH  # a batch at each level of a list of 2^31 members, where ties can double the levels
_EQUAL = 2e-15  # cuts this close, as a share of the whole entropy, differ by rounding alone


@inline
def _put(
    inside: Array, outside: Array, slot: int, members: int, at_cut: int, at_corner: int, size: int, rest: int
) -> None:
    """Store both sides of a stretch's cut and corner, from the members and others on the side with the excess."""
    place = np.uint64(4 * slot)
    inside, outside = inside[place:], outside[place:]
    inside[0] = inside[2] = members
    inside[1] = inside[3] = size - members
    outside[0], outside[1], outside[2], outside[3] = at_cut, rest - at_cut, at_corner, rest - at_corner


@helper
def _split_point(members: Array, low: int, high: int, stop: int) -> int:
    """Move a split at `high`, which falls inside a tie group, to that group's end."""
    end = run_end(members, high)
    if end < stop or members[low] == members[high]:
        return end
    while members[high - 1] == members[stop - 1]:  # or to its start, if the stretch would otherwise never shrink
        high -= 1
    return high


@helper
def best_cut(members: Array, zeros: Zeros, column: Column, whole: float) -> tuple[float, int]:
    """BMMI and the number of cells below its cut, for a column that is not constant."""
    size, cells = len(members) + zeros.members, column.cells
    rest, share = cells - size, size / cells
    inside, outside = local_array(_SIDES, np.float64), local_array(_SIDES, np.float64)
    # A stretch is (low, high) for cuts with the excess below them, and (high, low) for those with it above.
    firsts, seconds, cuts = local_array(_BATCH, np.int32), local_array(_BATCH, np.int32), local_array(_BATCH, np.int64)
    pending_firsts, pending_seconds = local_array(_PENDING, np.int32), local_array(_PENDING, np.int32)
    pending_bounds = local_array(_PENDING, np.float64)
    slack, best, cut, pending, batch = _EQUAL * whole, np.inf, cells, wide(0), wide(0)
    screened = screen(members, zeros, cells, cuts) if len(members) <= SHORT_LIST else -1
    for i in range(4 if screened < 0 else screened):
        if screened < 0:
            mirrored, (low, stop) = i & 1 == 1, (0, zeros.place) if i < 2 else (zeros.place, len(members))
        else:
            mirrored, low = cuts[i] < 0, ~cuts[i] if cuts[i] < 0 else cuts[i]
            stop = low + 1
            if members[low] & 1:
                low, stop = count_below(members, np.int64(members[low])), run_end(members, low)
        pending_firsts[i], pending_seconds[i] = (stop, low) if mirrored else (low, stop)
        pending_bounds[i], pending = 0.0, i + 1
    if zeros.members:
        below, above = zeros.place + zeros.members, size - zeros.place
        _put(inside, outside, wide(0), below, column.zero_end - below, wide(0), size, rest)
        _put(inside, outside, wide(1), above, cells - column.zero_start - above, wide(0), size, rest)
        firsts[0] = seconds[0] = firsts[1] = seconds[1] = 0
        cuts[0], cuts[1], batch = column.zero_end, column.zero_start, 2
    while pending:
        to_beat = whole - best - 4 * slack
        while pending and batch + _BRANCHES <= _BATCH:
            pending -= 1
            if pending_bounds[pending] > best + slack:
                continue
            low, stop = wide(pending_firsts[pending]), wide(pending_seconds[pending])
            mirrored = low > stop
            low, stop = (stop, low) if mirrored else (low, stop)
            step = (stop - low + _BRANCHES - 1) // _BRANCHES
            unlisted = zeros.members if low >= zeros.place else 0
            while low < stop:
                high = low + step if low + step < stop else stop
                if high < stop and members[np.uint64(high)] == members[np.uint64(high - 1)]:
                    high = _split_point(members, low, high, stop)
                lowest, highest = members[np.uint64(low)], members[np.uint64(high - 1)]
                end = end_of(highest, column)
                before, through = start_of(lowest) - low - unlisted, end - high - unlisted  # others
                inner = high if lowest != highest else low  # one tie group has no cuts inside it
                if mirrored:
                    held, at_cut, at_corner = size - low - unlisted, rest - before, rest - through
                    firsts[batch], seconds[batch], cuts[batch] = inner, low, start_of(lowest)
                else:
                    held, at_cut, at_corner = high + unlisted, through, before
                    firsts[batch], seconds[batch], cuts[batch] = low, inner, end
                _put(inside, outside, batch, held, at_cut, at_corner, size, rest)
                # Not if the whole stretch is on the diagonal's other side, or plainly too near it.
                batch += (held * rest >= at_corner * size) & may_reach(to_beat, held, at_corner, share, cells)
                low = high
        mixing(inside, outside, 4 * batch)
        for slot in range(batch):
            left = inside[4 * slot] + inside[4 * slot + 1]
            if left <= best + slack and 0 < cuts[slot] < cells and (left < best - slack or cuts[slot] < cut):
                best, cut = left, cuts[slot]
        for slot in range(batch):
            bound = inside[4 * slot + 2] + inside[4 * slot + 3]
            pending_firsts[pending], pending_seconds[pending], pending_bounds[pending] = (
                firsts[slot],
                seconds[slot],
                bound,
            )
            pending += (bound <= best + slack) & (firsts[slot] != seconds[slot])
        batch = 0
    return explained(best, whole), cut
