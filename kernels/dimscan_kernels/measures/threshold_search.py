"""BMMI, the threshold search: the share of a class's entropy that the best single threshold removes.

It is a branch and bound over the members. Plot each cut as (members below, others below). The entropy that a cut leaves
falls with its distance from the diagonal, where both sides have the class's overall share. So the best cut with an
excess of members below it comes right after a tie group that holds a member, and over a stretch of the list none beats
the corner of the stretch's box that has all its members but none of its others. Cuts with a shortage below them are the
mirror image. Stretches are split in batches, so that their logarithms are vectorised, and dropped once their corner
cannot win.
"""

import numpy as np

from ..arrays import Array
from ..compiling import inline, kernel, prange
from ..order.keys import run_end
from ..order.ranking import Ranking, Rankings, ranking_of
from ..simd.scalars import local_array, wide
from ..tally.members import Lists, Members, classes_of, end_of, listed_before, members_of, note_cut, start_of
from .entropy import explained, mixing
from .screen import is_worth_screening, may_reach, screen

_BRANCHES = 4
_BATCH = 128  # stretches evaluated together
_SIDES = 4 * _BATCH  # a cut and a corner, with two sides each
_PENDING = 32 * _BATCH  # a batch at each level of a list of 2^31 members, where ties can double the levels
_EQUAL = 2e-15  # cuts this close, as a share of the whole entropy, differ by rounding alone


@kernel
def threshold_search(tasks: Array, rankings: Rankings, lists: Lists, scores: Array) -> None:
    for index in prange(len(tasks)):
        task = tasks[index]
        for code in classes_of(lists, task):
            score, cut = _best_cut(members_of(lists, task, code), ranking_of(rankings, task))
            scores[task.column, code] = score
            note_cut(lists, task, code, cut)


@inline
def _put(
    inside: Array, outside: Array, slot: int, members: int, at_cut: int, at_corner: int, size: int, rest: int
) -> None:
    """Store both sides of a stretch's cut and corner, from the members and others on the side with the excess."""
    first = np.uint64(4 * slot)
    for place, others in ((first, wide(at_cut)), (first + np.uint64(2), wide(at_corner))):
        inside[place] = members
        outside[place] = others
        inside[place + np.uint64(1)] = size - members
        outside[place + np.uint64(1)] = rest - others


@inline
def _split_point(entries: Array, low: int, high: int, stop: int) -> int:
    """Move a split at `high`, which falls inside a tie group, to that group's end."""
    end = run_end(entries, high)
    if end < stop or entries[low] == entries[high]:
        return end
    while entries[high - 1] == entries[stop - 1]:  # or to its start, if the stretch would otherwise never shrink
        high -= 1
    return high


@inline
def _best_cut(members: Members, ranking: Ranking) -> tuple[float, int]:
    """Its score, and the number of cells below it."""
    if ranking.spread == 0:
        return 0.0, 0
    entries = members.entries
    size = members.size
    entropy = members.entropy
    cells = ranking.cells
    unlisted = members.unlisted
    before_unlisted = members.before_unlisted
    rest = cells - size
    share = size / cells
    inside = local_array(_SIDES, np.float64)
    outside = local_array(_SIDES, np.float64)
    # A stretch is (low, high) for cuts with the excess below them, and (high, low) for those with it above.
    firsts = local_array(_BATCH, np.int32)
    seconds = local_array(_BATCH, np.int32)
    cuts = local_array(_BATCH, np.int64)
    pending_firsts = local_array(_PENDING, np.int32)
    pending_seconds = local_array(_PENDING, np.int32)
    pending_bounds = local_array(_PENDING, np.float64)
    slack = _EQUAL * entropy
    best = np.inf
    cut = cells
    pending = 0
    n_stretches = 0
    screened = screen(members, cells, cuts) if is_worth_screening(members, cells) else -1
    for i in range(4 if screened < 0 else screened):
        if screened < 0:
            mirrored = i & 1 == 1
            low, stop = (0, before_unlisted) if i < 2 else (before_unlisted, len(entries))
        else:
            mirrored = cuts[i] < 0
            low = ~cuts[i] if cuts[i] < 0 else cuts[i]
            stop = low + 1
        pending_firsts[i], pending_seconds[i] = (stop, low) if mirrored else (low, stop)
        pending_bounds[i] = 0.0
        pending = i + 1
    if unlisted:
        below = listed_before(before_unlisted, members) + unlisted
        above = size - below + unlisted
        _put(inside, outside, 0, below, ranking.unlisted_end - below, 0, size, rest)
        _put(inside, outside, 1, above, cells - ranking.unlisted_start - above, 0, size, rest)
        firsts[0] = seconds[0] = firsts[1] = seconds[1] = 0
        cuts[0] = ranking.unlisted_end
        cuts[1] = ranking.unlisted_start
        n_stretches = 2
    while pending:
        to_beat = entropy - best - 4 * slack
        while pending and n_stretches + _BRANCHES <= _BATCH:
            pending -= 1
            if pending_bounds[pending] > best + slack:
                continue
            low = wide(pending_firsts[pending])
            stop = wide(pending_seconds[pending])
            mirrored = low > stop
            low, stop = (stop, low) if mirrored else (low, stop)
            step = (stop - low + _BRANCHES - 1) // _BRANCHES
            passed = unlisted if low >= before_unlisted else 0
            while low < stop:
                high = low + step if low + step < stop else stop
                if high < stop and entries[np.uint64(high)] == entries[np.uint64(high - 1)]:
                    high = _split_point(entries, low, high, stop)
                lowest = entries[np.uint64(low)]
                highest = entries[np.uint64(high - 1)]
                end = end_of(highest, ranking)
                below = listed_before(low, members) + passed
                up_to = listed_before(high, members) + passed
                others_before = start_of(lowest) - below
                others_through = end - up_to
                inner = high if lowest != highest else low  # one tie group has no cuts inside it
                if mirrored:
                    held = size - below
                    at_cut = rest - others_before
                    at_corner = rest - others_through
                    firsts[n_stretches] = inner
                    seconds[n_stretches] = low
                    cuts[n_stretches] = start_of(lowest)
                else:
                    held = up_to
                    at_cut = others_through
                    at_corner = others_before
                    firsts[n_stretches] = low
                    seconds[n_stretches] = inner
                    cuts[n_stretches] = end
                _put(inside, outside, n_stretches, held, at_cut, at_corner, size, rest)
                # Not if the whole stretch is on the diagonal's other side, or plainly too near it.
                n_stretches += (held * rest >= at_corner * size) & may_reach(to_beat, held, at_corner, share, cells)
                low = high
        mixing(inside, outside, 4 * n_stretches)
        for slot in range(n_stretches):
            left = inside[4 * slot] + inside[4 * slot + 1]
            if left <= best + slack and 0 < cuts[slot] < cells and (left < best - slack or cuts[slot] < cut):
                best = left
                cut = cuts[slot]
        for slot in range(n_stretches):
            bound = inside[4 * slot + 2] + inside[4 * slot + 3]
            pending_firsts[pending] = firsts[slot]
            pending_seconds[pending] = seconds[slot]
            pending_bounds[pending] = bound
            pending += (bound <= best + slack) & (firsts[slot] != seconds[slot])
        n_stretches = 0
    return explained(best, entropy), cut
