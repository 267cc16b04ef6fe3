"""One upward and one downward pass over a block of rows.

The root is linear in each column's leaves, so the root without column j is the sum, over j's leaves, of the derivative
of the leaf's factor times the factor's other leaves. The fast route gets those by dividing the leaf out, with one
exponential for both Y = y and Y != y. That is safe while leaves are moderate. Other rows take the careful route, which
stays in logarithms and never subtracts a leaf, so that it holds in the far tails and at probability zero.
"""

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import least, local_array
from ..runtime.lanes import WIDTH, Lanes, lanes_less, load, maximum, minimum, multiply_add, repeat, store, where_less
from ..runtime.stages import Task, stage
from ..vector_math import LEAST_OCTAVES, LN2, LOWEST, exp, log_ratio, scaled_exp2
from .layout import FAST_GAIN, FAST_HIGH, FAST_LOW, Correction, Program, Work
from .leaves import evaluate_leaves, log_normal_density
from .tape import log_sum, run_tape

LOG_ODDS, CORRECTED, NEEDS_CARE = range(3)
_TERMS = 64
_TERM_VALUES = _TERMS * WIDTH
_EVERY_LANE = (1 << WIDTH) - 1


@inline
def _corrected(yes: Lanes, no: Lanes, correction: Correction) -> Lanes:
    """The corrected and clamped log-odds, from numbers in proportion to p and 1 - p."""
    total = yes + no
    top = multiply_add(yes, correction.n, total)
    bottom = multiply_add(no, correction.n, total * (correction.k - 1.0))
    return log_ratio(maximum(top, bottom * correction.least_odds), maximum(bottom, top * correction.least_odds))


@inline
def _shares(yes: Lanes, no: Lanes) -> tuple[Lanes, Lanes]:
    """Numbers in proportion to the two exponentials, of which the greater is 1; both 0 if both are -inf."""
    top = maximum(maximum(yes, no), LOWEST)
    lesser, greater = exp(minimum(yes, no) - top), where_less(LOWEST, top, 1.0, 0.0)
    return where_less(yes, no, lesser, greater), where_less(yes, no, greater, lesser)


@helper
def _add_normal_leaves(
    column: Array, low: float, high: float, parameters: Array, factors: Array, values: Array
) -> None:
    x = load(column, 0)
    present = where_less(x, np.inf, 1.0, 0.0)
    x = minimum(maximum(x, low), high)
    for leaf in range(len(factors)):
        density = log_normal_density(x, parameters[leaf, 0], parameters[leaf, 1], parameters[leaf, 2])
        store(values, factors[leaf], multiply_add(density, present, load(values, factors[leaf])))


@helper
def _multiply_leaves(program: Program, work: Work, careful: bool) -> None:
    """Compute every factor, and mark the rows that the fast route cannot take."""
    values, leaves, columns = work.values, work.leaves, len(program.fast_ranges)
    needs_care = repeat(0.0)
    for factor in range(program.n_factors):
        store(values, factor, 0.0)
    for j in range(columns + 1):
        start, stop = program.leaf_starts[j], program.leaf_starts[j + 1]
        parameters, factors = program.parameters[start:stop], program.factors[start:stop]
        if j < columns and not careful and not np.isnan(program.fast_ranges[j, 0]):
            x, low, high = load(work.evidence, j), program.fast_ranges[j, 0], program.fast_ranges[j, 1]
            needs_care = where_less(x, low, 1.0, where_less(high, x, 1.0, needs_care))
            _add_normal_leaves(work.evidence[j], low, high, parameters, factors, values)
            continue
        evaluate_leaves(work.evidence[j], program.kinds[start:stop], parameters, program.tables, leaves[start:])
        top, bottom = repeat(LOWEST), repeat(0.0)
        if j < columns:
            for leaf in range(start, stop):
                top, bottom = maximum(load(leaves, leaf), top), minimum(load(leaves, leaf), bottom)
            needs_care = where_less(bottom, FAST_LOW, 1.0, where_less(FAST_HIGH, top, 1.0, needs_care))
        # A scale shared by a column's leaves cancels. Taking it out keeps one huge term from swamping the others.
        scale = top if careful and j < columns else repeat(0.0)
        for i in range(stop - start):
            density, so_far = load(leaves, start + i) - scale, load(values, factors[i])
            if careful:
                store(leaves, start + i, density)
                store(work.before, start + i, so_far)
            store(values, factors[i], so_far + density)
    store(work.odds, NEEDS_CARE, repeat(0.0) if careful else needs_care)


@helper
def _leave_out_fast(program: Program, correction: Correction, work: Work) -> None:
    values, flows, parameters, factors = work.values, work.flows, program.inverses, program.factors
    root_yes, root_no = load(values, program.roots[0]), load(values, program.roots[1])
    share_yes, share_no = _shares(root_yes, root_no)
    root_yes, root_no = maximum(root_yes, LOWEST), maximum(root_no, LOWEST)
    for factor in range(len(program.derivatives)):
        # The factor's share of each root: the greater in octaves, then both relative to that.
        yes = load(values, program.derivatives[factor, 0]) + load(values, factor) - root_yes
        no = load(values, program.derivatives[factor, 1]) + load(values, factor) - root_no
        store(flows, 3 * factor, maximum(yes, no) * (1 / LN2))
        yes, no = _shares(yes, no)
        store(flows, 3 * factor + 1, yes)
        store(flows, 3 * factor + 2, no)
    gain, terms = repeat(0.0), local_array(_TERM_VALUES, np.float64)
    for j in range(len(program.fast_ranges)):
        x, low = load(work.evidence, j), program.fast_ranges[j, 0]
        yes, no = repeat(0.0), repeat(0.0)
        start, stop = program.leaf_starts[j], program.leaf_starts[j + 1]
        # Three short loops, which keep their operands in registers: a third faster than one long one.
        for first in range(start, stop, _TERMS):
            own, shapes = factors[first : least(first + _TERMS, stop)], parameters[first:]
            for i in range(len(own)):
                if np.isnan(low):
                    octaves = multiply_add(load(work.leaves, first + i), -1 / LN2, load(flows, 3 * own[i]))
                else:
                    octaves = log_normal_density(x, shapes[i, 0], shapes[i, 1], load(flows, 3 * own[i]) + shapes[i, 2])
                gain = maximum(octaves, gain)
                store(terms, i, maximum(octaves, LEAST_OCTAVES))
            for i in range(len(own)):
                store(terms, i, scaled_exp2(load(terms, i)))
            for i in range(len(own)):
                yes = multiply_add(load(terms, i), load(flows, 3 * own[i] + 1), yes)
                no = multiply_add(load(terms, i), load(flows, 3 * own[i] + 2), no)
        store(work.sums, 2 * j, yes)
        store(work.sums, 2 * j + 1, no)
    for j in range(len(program.fast_ranges)):
        x, yes, no = load(work.evidence, j), load(work.sums, 2 * j), load(work.sums, 2 * j + 1)
        if program.leaf_starts[j] == program.leaf_starts[j + 1]:
            weight = repeat(0.0)
        elif correction.n:
            weight = load(work.odds, CORRECTED) - _corrected(yes * share_yes, no * share_no, correction)
        else:
            weight = log_ratio(no, yes)
        store(work.evidence, j, where_less(x, np.inf, weight, np.nan))
    store(work.odds, NEEDS_CARE, where_less(FAST_GAIN / LN2, gain, 1.0, load(work.odds, NEEDS_CARE)))


@helper
def _log_sum_of(terms: Array, start: int, stop: int) -> None:
    """Leaves the result in `terms[start]`."""
    top, total = repeat(LOWEST), repeat(0.0)
    for i in range(start, stop):
        top = maximum(load(terms, i), top)
    for i in range(start, stop):
        total = total + exp(load(terms, i) - top)
    store(terms, start, log_sum(total, top))


@helper
def _leave_out_carefully(program: Program, correction: Correction, work: Work) -> None:
    values, after, leaves, before = work.values, work.flows, work.leaves, work.before
    for factor in range(len(program.derivatives)):
        for side in range(2):
            store(after, 2 * factor + side, load(values, program.derivatives[factor, side]))
    for j in range(len(program.fast_ranges) - 1, -1, -1):
        start, stop = program.leaf_starts[j], program.leaf_starts[j + 1]
        weight = repeat(0.0)
        if start < stop:
            # The two rows of each leaf are not needed again, and take its terms for the two sides.
            for leaf in range(start, stop):
                row, density, earlier = 2 * program.factors[leaf], load(leaves, leaf), load(before, leaf)
                yes, no = load(after, row), load(after, row + 1)
                store(leaves, leaf, earlier + yes)
                store(before, leaf, earlier + no)
                store(after, row, yes + density)
                store(after, row + 1, no + density)
            _log_sum_of(leaves, start, stop)
            _log_sum_of(before, start, stop)
            yes, no = load(leaves, start), load(before, start)
            if correction.n:
                yes, no = _shares(yes, no)
                weight = load(work.odds, CORRECTED) - _corrected(yes, no, correction)
            else:
                weight = load(work.odds, LOG_ODDS) - (yes - no)
        store(work.evidence, j, where_less(load(work.evidence, j), np.inf, weight, np.nan))


@stage
def run_block(
    task: Task, careful: bool, leave_one_out: bool, program: Program, correction: Correction, memory: Work
) -> None:
    evidence, odds, values, leaves, before, flows, sums, inputs = memory
    slot = task.slot
    work = Work(
        evidence[slot], odds[slot], values[slot], leaves[slot], before[slot], flows[slot], sums[slot], inputs[slot]
    )
    _multiply_leaves(program, work, careful)
    if lanes_less(0.0, load(work.odds, NEEDS_CARE)) == _EVERY_LANE:
        return
    run_tape(program.tape[: program.downward], program.weights, program.log_weights, work.values, work.inputs)
    yes, no = load(work.values, program.roots[0]), load(work.values, program.roots[1])
    store(work.odds, LOG_ODDS, yes - no)  # NaN where the evidence has probability zero
    yes, no = _shares(yes, no)
    store(work.odds, CORRECTED, where_less(0.0, yes + no, _corrected(yes, no, correction), np.nan))
    if leave_one_out:
        run_tape(program.tape[program.downward :], program.weights, program.log_weights, work.values, work.inputs)
        if careful:
            _leave_out_carefully(program, correction, work)
        else:
            _leave_out_fast(program, correction, work)
