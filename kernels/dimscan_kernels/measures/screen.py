"""Narrow BMMI's search without logarithms.

The information in a cut is the sum of O log(O / E) over the four counts O of its table, with E what chance would give.
All four differ from E by the same d, and each term, less O - E, lies between 3 d^2 / (2 O + 4 E) and
d^2 / (E + min(O, E)). Near chance those bounds are close, and there the branch and bound is at its slowest.
"""

import numpy as np

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.lanes import WIDTH, Lanes, lanes_less, load, maximum, minimum, repeat, store, where_less
from ..simd.scalars import bit_length, borrowed, greatest, least, local_array
from ..tally.members import Members, start_of

MOST_SURVIVORS = 48
_LONG_LIST = 1 << 14
_WORTH_SCREENING = 60
_STRETCH = 1024
_BOTH_SIDES = 2 * _STRETCH
_MARGIN = 1e-4  # far above the rounding of d, which is a difference of counts


@inline
def _sum_of_inverses(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return ((a + b) * (c * d) + (c + d) * (a * b)) / ((a * b) * (c * d))


@inline
def _bound(held: Lanes, others: Lanes, size: int, cells: int, rising: float, falling: float) -> Lanes:
    """On twice the information in a cut with `held` members and `others` on one side; 0 if that side has no excess.

    The two counts that exceed chance are taken `rising` of the way there, and the other two `falling` of the way.
    """
    side = held + others
    expected = side * (size / cells)
    d = held - expected
    expected_others = side - expected
    beyond = size - expected
    beyond_others = (cells - size) - expected_others
    up = d * rising
    down = d * falling
    bound = d * d * _sum_of_inverses(expected + up, expected_others - down, beyond - down, beyond_others + up)
    return where_less(_MARGIN**2, d, bound, 0.0)


@inline
def _lower(held: Lanes, others: Lanes, size: int, cells: int) -> Lanes:
    return _bound(held, others, size, cells, 1 / 3, 1 / 3)


@inline
def _upper(held: Lanes, others: Lanes, size: int, cells: int) -> Lanes:
    return _bound(held, others, size, cells, 0.0, 0.5)


@inline
def may_reach(information: float, held: int, others: int, share: float, cells: int) -> bool:
    """The upper bound without a division: chi-squared over two, widened as for the count that falls most."""
    side = np.float64(held + others)
    beyond = cells - side
    d = held - side * share + _MARGIN
    smallest = least(side * (1 - share), beyond * share)
    scale = 2 * (1 - _MARGIN) * share * (1 - share) * side * beyond
    return (smallest <= d) | (d * d * cells * smallest >= information * scale * (smallest - 0.5 * d))  # type: ignore[no-any-return]


@inline
def is_worth_screening(members: Members, cells: int) -> bool:
    """The bounds are looser the further a class is from chance, while the branch and bound gets quicker."""
    count = len(members.entries)
    lead = abs(members.rank_excess) / (members.size * (cells - members.size))
    return (len(members.earlier) == 0) & (count <= _LONG_LIST) & (count * lead * lead <= _WORTH_SCREENING)


@inline
def _bound_stretch(members: Members, first: int, count: int, cells: int, uppers: Array) -> float:
    """Fill in rows of upper bounds, for cuts after and before some members in turn. Returns what the best reaches."""
    entries = members.entries[first : first + count + 1]
    size = members.size
    rows = (count + WIDTH - 1) // WIDTH
    below = local_array(_STRETCH, np.float64)
    others = local_array(_STRETCH, np.float64)
    tied = local_array(_STRETCH, np.float64)  # at most this many more others lie in the member's tie group
    for array in (below, others, tied):
        store(array, rows - 1, np.nan)
    for i in range(count):
        earlier = np.int32(first + i + (members.unlisted if first + i >= members.before_unlisted else 0))
        below[i] = earlier
        others[i] = np.int32(start_of(entries[i]) - earlier)
    tied[count - 1] = cells * (entries[count - 1] & 1)
    for i in range(len(entries) - 1):  # a group ends no later than the next one starts
        gap = np.int32(start_of(entries[i + 1]) - start_of(entries[i]) - 1)
        tied[i] = (gap if gap >= 0 else np.int32(cells)) if entries[i] & 1 else np.int32(0)
    assured = repeat(0.0)
    for row in range(rows):
        # For a tied member these overstate the cut after its group, and understate the one before it.
        held = load(below, row)
        passed = load(others, row)
        surely = _lower(held + 1.0, minimum(passed + load(tied, row), 1.0 * (cells - size)), size, cells)
        passed = maximum(passed, 0.0)
        above = size - held
        others_above = (cells - size) - passed
        assured = maximum(maximum(surely, _lower(above, others_above, size, cells)), assured)
        store(uppers, 2 * row, _upper(held + 1.0, passed, size, cells))
        store(uppers, 2 * row + 1, _upper(above, others_above, size, cells))
    store(below, 0, assured)
    best = 0.0
    for lane in range(WIDTH):
        best = greatest(below[lane], best)
    return best


@helper
def screen(members: Members, cells: int, survivors: Array) -> int:
    """List each member that the best cut may border, as i for a cut after it and ~i for one before it.

    Returns their number, or -1 if there are too many.
    """
    members = borrowed(members)
    uppers = local_array(_BOTH_SIDES, np.float64)
    reaches = local_array(MOST_SURVIVORS, np.float64)
    entries = members.entries
    needed = _MARGIN
    count = 0
    for first in range(0, len(entries), _STRETCH):
        length = least(len(entries) - first, _STRETCH)
        needed = greatest(_bound_stretch(members, first, length, cells, uppers) * (1 - _MARGIN), needed)
        earlier = count
        count = 0
        for i in range(earlier):
            survivors[count] = survivors[i]
            reaches[count] = reaches[i]
            count += reaches[i] > needed
        for row in range(2 * ((length + WIDTH - 1) // WIDTH)):
            found = lanes_less(needed, load(uppers, row))
            while found:
                lane = bit_length(found & -found) - 1
                found = found & (found - 1)
                i = first + (row >> 1) * WIDTH + lane
                beside = i - 1 if row & 1 else i + 1
                if 0 <= beside < len(entries) and entries[beside] == entries[i]:
                    continue
                if count == MOST_SURVIVORS:
                    return -1
                survivors[count] = ~i if row & 1 else i
                reaches[count] = uppers[row * WIDTH + lane]
                count = count + 1
    return count if needed > _MARGIN else -1
