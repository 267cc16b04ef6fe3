"""BMMI of one class: branch and bound over its member list.

The best cut borders a tie group that holds a member. The entropy left after a cut is concave in (members below,
others below), so over a stretch of the list it is least at a corner of the stretch's box. Two corners are real cuts.
Stretches are split in batches, so that their logarithms are vectorised, and dropped once they cannot win.
"""

import numpy as np

from ..intrinsics import least, local_array
from ..jit import Array, helper, inline
from .entropy import explained, mixing
from .keys import run_end
from .members import Zeros, end_of, start_of

_BRANCHES = 4
_BATCH = 128  # stretches evaluated together
_SIDES = 8 * _BATCH  # four corners with two sides each
_PENDING = 32 * _BATCH  # a batch at each level of a list of 2^31 members, where ties can double the levels
_EQUAL = 2e-15  # cuts this close, as a share of the whole entropy, differ by rounding alone


@inline
def _put_box(inside: Array, outside: Array, slot: int, low: int, high: int, start: int, end: int, size: int, rest: int) -> None:
    """Store the corners of the stretch with members low:high and positions start:end; the real cuts come first."""
    few, many = float(low), float(high)
    near, far = float(start - low), float(end - high)
    members, others = inside[8 * slot :], outside[8 * slot :]
    members[0], members[1], members[2], members[3] = few, many, few, many
    others[0], others[1], others[2], others[3] = near, far, far, near
    for corner in range(4):
        members[4 + corner] = size - members[corner]
        others[4 + corner] = rest - others[corner]


@helper
def best_cut(members: Array, zeros: Zeros, cells: int, whole: float) -> tuple[float, int]:
    """BMMI and the number of cells below its cut, for a column that is not constant."""
    size = len(members) + zeros.members
    inside, outside = local_array(_SIDES, np.float64), local_array(_SIDES, np.float64)
    lows, highs = local_array(_BATCH, np.int64), local_array(_BATCH, np.int64)
    starts, ends = local_array(_BATCH, np.int64), local_array(_BATCH, np.int64)
    pending_lows, pending_highs = local_array(_PENDING, np.int32), local_array(_PENDING, np.int32)
    pending_bounds = local_array(_PENDING, np.float64)
    slack = _EQUAL * whole
    best, cut = np.inf, cells
    pending_lows[0], pending_highs[0], pending_bounds[0] = 0, zeros.place, 0.0
    pending_lows[1], pending_highs[1], pending_bounds[1] = zeros.place, len(members), 0.0
    pending, batch = 2, 0
    if zeros.members:
        lows[0], highs[0], starts[0], ends[0] = 0, 0, zeros.start, zeros.end
        _put_box(inside, outside, 0, zeros.place, zeros.place + zeros.members, zeros.start, zeros.end, size, cells - size)
        batch = 1
    while pending:
        while pending and batch + _BRANCHES <= _BATCH:
            pending -= 1
            low, stop = np.int64(pending_lows[pending]), np.int64(pending_highs[pending])
            if pending_bounds[pending] > best + slack:
                continue
            step = (stop - low + _BRANCHES - 1) // _BRANCHES
            unlisted = zeros.members if low >= zeros.place else 0
            while low < stop:
                high = low + step
                if high >= stop:
                    high = stop
                elif members[high] == members[high - 1]:
                    high = run_end(members, high)
                    # Peel a tie group that reaches the end off the rest, or the stretch would never shrink.
                    if high == stop and members[low] != members[stop - 1]:
                        high = low + step
                        while members[high - 1] == members[stop - 1]:
                            high -= 1
                start, end = start_of(members[low]), end_of(members[high - 1])
                lows[batch], starts[batch], ends[batch] = low, start, end
                highs[batch] = low if members[low] == members[high - 1] else high  # one group has no inner cuts
                _put_box(inside, outside, batch, low + unlisted, high + unlisted, start, end, size, cells - size)
                batch += 1
                low = high
        mixing(inside, outside, 8 * batch)
        for slot in range(batch):
            sides = inside[8 * slot :]
            for corner in range(2):
                left = sides[corner] + sides[4 + corner]
                if left <= best + slack:
                    position = ends[slot] if corner else starts[slot]
                    if 0 < position < cells and (left < best - slack or position < cut):
                        best, cut = left, position
        for slot in range(batch):
            sides = inside[8 * slot :]
            bound = least(sides[2] + sides[6], sides[3] + sides[7])
            pending_lows[pending], pending_highs[pending], pending_bounds[pending] = lows[slot], highs[slot], bound
            pending += (bound <= best + slack) & (highs[slot] > lows[slot])
        batch = 0
    return explained(best, whole), cut
