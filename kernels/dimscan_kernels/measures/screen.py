"""Narrow BMMI's search without logarithms.

The information in a cut is the sum of O log(O / E) over the four counts O of its table, with E what chance would give.
All four differ from E by the same d, and each term, less O - E, lies between 3 d^2 / (2 O + 4 E) and
d^2 / (E + min(O, E)). Near chance those bounds are close, and there the branch and bound is at its slowest.
"""

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import bit_length, greatest, least, local_array
from ..runtime.lanes import WIDTH, Lanes, lanes_less, load, maximum, repeat, store, where_less
from ..tally.members import Members, start_of

SHORT_LIST = 1024
MOST_SURVIVORS = 48
_BOTH_SIDES = 2 * SHORT_LIST
_MARGIN = 1e-4  # far above the rounding of d, which is a difference of counts


@inline
def _sum_of_inverses(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return ((a + b) * (c * d) + (c + d) * (a * b)) / ((a * b) * (c * d))


@inline
def _bounds(held: Lanes, others: Lanes, size: int, cells: int) -> tuple[Lanes, Lanes]:
    """On twice the information in a cut with `held` members and `others` on one side; 0 if that side has no excess."""
    side = held + others
    expected = side * (size / cells)
    d, expected_others = held - expected, side - expected
    beyond, beyond_others = size - expected, (cells - size) - expected_others
    square, third = d * d, d * (1 / 3)
    lower = square * _sum_of_inverses(expected + third, expected_others - third, beyond - third, beyond_others + third)
    half = d * 0.5
    upper = square * _sum_of_inverses(expected, expected_others - half, beyond - half, beyond_others)
    return where_less(_MARGIN**2, d, lower, 0.0), where_less(_MARGIN**2, d, upper, 0.0)


@inline
def may_reach(information: float, held: int, others: int, share: float, cells: int) -> bool:
    """The upper bound without a division: chi-squared over two, widened as for the count that falls most."""
    side = np.float64(held + others)
    beyond, d = cells - side, held - side * share + _MARGIN
    smallest = least(side * (1 - share), beyond * share)
    scale = 2 * (1 - _MARGIN) * share * (1 - share) * side * beyond
    return (smallest <= d) | (d * d * cells * smallest >= information * scale * (smallest - 0.5 * d))  # type: ignore[no-any-return]


@helper
def screen(members: Members, cells: int, survivors: Array) -> int:
    """List each member whose tie group the best cut may border, as i for a cut after it and ~i for one before it.

    Returns their number, or -1 if there are too many.
    """
    entries, size, rows = members.entries, members.size, (len(members.entries) + WIDTH - 1) // WIDTH
    below, others = local_array(SHORT_LIST, np.float64), local_array(SHORT_LIST, np.float64)
    untied, uppers = local_array(SHORT_LIST, np.float64), local_array(_BOTH_SIDES, np.float64)
    if rows:
        for array in (below, others, untied):
            store(array, rows - 1, np.nan)
    for i in range(len(entries)):
        earlier = np.int32(i + (members.in_zeros if i >= members.before_zeros else 0))
        below[i], others[i], untied[i] = (
            earlier,
            np.int32(start_of(entries[i]) - earlier),
            np.int32(1 - (entries[i] & 1)),
        )
    assured = repeat(0.0)
    for row in range(rows):
        # For a tied member these overstate the cut after its group, and understate none, but assure nothing.
        held, passed = load(below, row), maximum(load(others, row), 0.0)
        after = _bounds(held + 1.0, passed, size, cells)
        before = _bounds(size - held, (cells - size) - passed, size, cells)
        assured = maximum(maximum(after[0], before[0]) * load(untied, row), assured)
        store(uppers, 2 * row, after[1])
        store(uppers, 2 * row + 1, before[1])
    store(below, 0, assured)
    least_best = 0.0
    for lane in range(WIDTH):
        least_best = greatest(below[lane], least_best)
    if least_best < _MARGIN:
        return -1
    count = 0
    for row in range(2 * rows):
        found = lanes_less(least_best * (1 - _MARGIN), load(uppers, row))
        while found:
            if count == MOST_SURVIVORS:
                return -1
            i = (row >> 1) * WIDTH + bit_length(found & -found) - 1
            survivors[count], count, found = ~i if row & 1 else i, count + 1, found & (found - 1)
    return count
