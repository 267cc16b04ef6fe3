"""The fast route, factor by factor. It divides each leaf out of its factor, with one exponential for both sides.

A leaf's *surprise* is log2 of one over its likelihood. A factor whose share is negligible even without its most
surprising leaf is passed over, and so is a row in which every factor of one side is. A row in which any other factor
has too surprising a leaf is left to the careful route.
"""

import math

import numpy as np

from ..compiling import helper, inline
from ..simd.lanes import Lanes, lanes_less, load, maximum, minimum, multiply_add, repeat, store, where_less
from ..simd.scalars import borrowed
from ..simd.vector_math import LN2, LOWEST, exp, log_ratio, scaled_exp2
from .layout import CORRECTED, FAST_GAIN, FAST_HIGH, FAST_LOW, HIGHEST, NEEDS_CARE, Correction, Program, Work
from .leaves import evaluate_leaves
from .odds import corrected

_NEGLIGIBLE = -34.0  # in nats, as a share of a root


@inline
def _surprise(program: Program, work: Work, leaf: int) -> Lanes:
    """NaN or 0 where the value is missing."""
    place = np.uint64(leaf)
    members = program.members
    if members[place, 1] >= 0:
        return load(work.leaves, members[place, 1]) * (-1 / LN2)
    z = multiply_add(load(work.centred, members[place, 0]), program.shapes[place, 0], program.shapes[place, 1])
    return multiply_add(z, z, program.shapes[place, 2])


@helper
def multiply_fast(program: Program, work: Work) -> None:
    """Compute every factor and its worst surprise, and mark the rows that this route cannot take."""
    program, work = borrowed((program, work))
    columns = len(program.centres)
    highest = repeat(program.peak)
    worst_of_all = repeat(0.0)
    for j in range(columns + 1):
        if j < columns and not np.isnan(program.centres[j]):
            store(work.centred, j, load(work.evidence, j) - program.centres[j])
            continue
        start = program.leaf_starts[j]
        stop = program.leaf_starts[j + 1]
        kinds = program.kinds[start:stop]
        parameters = program.parameters[start:stop]
        evaluate_leaves(work.evidence[j], kinds, parameters, program.tables, work.leaves[start:])
        for leaf in range(start, stop):
            if j < columns:
                highest = maximum(load(work.leaves, leaf), highest)
            else:
                store(work.values, program.factors[leaf], load(work.leaves, leaf))
    for factor in range(len(program.derivatives)):
        total = repeat(0.0)
        worst = repeat(0.0)
        for leaf in range(program.member_starts[factor], program.member_starts[factor + 1]):
            surprise = _surprise(program, work, leaf)
            total = where_less(surprise, np.inf, total + surprise, total)
            worst = maximum(surprise, worst)
        store(work.values, factor, total * -LN2)
        store(work.flows, factor, worst * LN2)
        worst_of_all = maximum(worst * LN2, worst_of_all)
    store(work.odds, HIGHEST, highest)
    store(work.odds, NEEDS_CARE, where_less(-FAST_LOW, worst_of_all, 1.0, where_less(FAST_HIGH, highest, 1.0, 0.0)))


@inline
def _add_factor(program: Program, work: Work, factor: int, yes: Lanes, no: Lanes) -> None:
    """To each of its columns' two sums, its share of that side without its leaf there."""
    for leaf in range(program.member_starts[factor], program.member_starts[factor + 1]):
        term = scaled_exp2(minimum(_surprise(program, work, leaf), FAST_GAIN / LN2))
        row = 2 * program.members[np.uint64(leaf), 0]
        store(work.sums, row, multiply_add(term, yes, load(work.sums, row)))
        store(work.sums, row + 1, multiply_add(term, no, load(work.sums, row + 1)))


@inline
def _shares(program: Program, work: Work, factor: int, whole_yes: Lanes, whole_no: Lanes) -> tuple[Lanes, Lanes]:
    """The logarithms of a factor's share in each side."""
    values = work.values
    likelihood = load(work.values, factor)
    yes = load(values, program.derivatives[factor, 0])
    no = load(values, program.derivatives[factor, 1])
    return yes + likelihood - whole_yes, no + likelihood - whole_no


@inline
def _floor(program: Program, correction: Correction, work: Work, whole_yes: Lanes, whole_no: Lanes) -> Lanes:
    """Below this a share is negligible. Infinity in a *settled* row, whose corrected odds no column can move."""
    # Leaving a column out lowers no root by more than the highest leaf.
    floor = _NEGLIGIBLE - math.log(correction.n + 1) - load(work.odds, HIGHEST)
    if not correction.n:
        return floor
    top_yes = top_no = repeat(-np.inf)
    for factor in range(len(program.derivatives)):
        yes, no = _shares(program, work, factor, whole_yes, whole_no)
        worst = load(work.flows, factor)
        top_yes = maximum(yes + worst, top_yes)
        top_no = maximum(no + worst, top_no)
    return where_less(floor, minimum(top_yes, top_no), floor, np.inf)


@helper
def leave_out_fast(program: Program, correction: Correction, work: Work) -> None:
    program, work = borrowed((program, work))
    values = work.values
    columns = len(program.centres)
    root_yes = load(values, program.roots[0])
    root_no = load(values, program.roots[1])
    # What a factor's flow is a share of. With the correction, only its share of both sides together counts.
    whole_yes = maximum(root_yes, LOWEST)
    whole_no = maximum(root_no, LOWEST)
    if correction.n:
        whole_yes = whole_no = maximum(whole_yes, whole_no)
    floor = _floor(program, correction, work, whole_yes, whole_no)
    needs_care = load(work.odds, NEEDS_CARE)
    for row in range(2 * columns):
        store(work.sums, row, 0.0)
    for factor in range(len(program.derivatives)):
        yes, no = _shares(program, work, factor, whole_yes, whole_no)
        worst = load(work.flows, factor)
        reach = maximum(yes, no) + worst
        if lanes_less(floor, reach):
            needs_care = where_less(floor, reach, where_less(FAST_GAIN, worst, 1.0, needs_care), needs_care)
            # Zero in each row in which it is negligible, so that no row's result depends on its neighbours.
            yes = where_less(floor, reach, exp(yes), 0.0)
            no = where_less(floor, reach, exp(no), 0.0)
            _add_factor(program, work, factor, yes, no)
    all_settled = not lanes_less(floor, np.inf)
    for j in range(columns):
        yes = load(work.sums, 2 * j)
        no = load(work.sums, 2 * j + 1)
        if all_settled or program.leaf_starts[j] == program.leaf_starts[j + 1]:
            weight = repeat(0.0)
        elif correction.n:
            weight = where_less(floor, np.inf, load(work.odds, CORRECTED) - corrected(yes, no, correction), 0.0)
        else:
            weight = log_ratio(no, yes)
        store(work.evidence, j, where_less(load(work.evidence, j), np.inf, weight, np.nan))
    store(work.odds, NEEDS_CARE, needs_care)
