"""One upward and one downward pass over a block of rows.

The root is linear in each column's leaves, so the root without column j is the sum, over j's leaves, of the derivative
of the leaf's factor times the factor's other leaves. The `fast` route gets those by dividing the leaf out, which is
safe while leaves are moderate. Other rows take the careful route, which is here. It
stays in logarithms and never subtracts a leaf, so that it holds in the far tails and at probability zero.
"""

import numpy as np

from ..arrays import Array
from ..compiling import helper
from ..simd.lanes import WIDTH, lanes_less, load, maximum, repeat, store, where_less
from ..simd.scalars import borrowed
from ..simd.vector_math import LOWEST, exp
from .fast import leave_out_fast, multiply_fast
from .layout import CORRECTED, LOG_ODDS, NEEDS_CARE, Correction, Program, Work
from .leaves import evaluate_leaves
from .odds import corrected, shares
from .tape import log_sum, run_tape

_EVERY_LANE = (1 << WIDTH) - 1


@helper
def _multiply_carefully(program: Program, work: Work) -> None:
    values = work.values
    leaves = work.leaves
    columns = len(program.centres)
    for factor in range(program.n_factors):
        store(values, factor, 0.0)
    for j in range(columns + 1):
        start = program.leaf_starts[j]
        stop = program.leaf_starts[j + 1]
        kinds = program.kinds[start:stop]
        parameters = program.parameters[start:stop]
        evaluate_leaves(work.evidence[j], kinds, parameters, program.tables, leaves[start:])
        # A scale shared by a column's leaves cancels. Taking it out keeps one huge term from swamping the others.
        scale = repeat(LOWEST if j < columns else 0.0)
        for leaf in range(start, stop if j < columns else start):
            scale = maximum(load(leaves, leaf), scale)
        for leaf in range(start, stop):
            density = load(leaves, leaf) - scale
            so_far = load(values, program.factors[leaf])
            store(leaves, leaf, density)
            store(work.before, leaf, so_far)
            store(values, program.factors[leaf], so_far + density)
    store(work.odds, NEEDS_CARE, 0.0)


@helper
def _log_sum_of(terms: Array, start: int, stop: int) -> None:
    """Leaves the result in `terms[start]`."""
    top = repeat(LOWEST)
    total = repeat(0.0)
    for i in range(start, stop):
        top = maximum(load(terms, i), top)
    for i in range(start, stop):
        total = total + exp(load(terms, i) - top)
    store(terms, start, log_sum(total, top))


@helper
def _leave_out_carefully(program: Program, correction: Correction, work: Work) -> None:
    values = work.values
    after = work.flows
    leaves = work.leaves
    before = work.before
    for factor in range(len(program.derivatives)):
        for side in range(2):
            store(after, 2 * factor + side, load(values, program.derivatives[factor, side]))
    for j in range(len(program.centres) - 1, -1, -1):
        start = program.leaf_starts[j]
        stop = program.leaf_starts[j + 1]
        weight = repeat(0.0)
        if start < stop:
            # The two rows of each leaf are not needed again, and take its terms for the two sides.
            for leaf in range(start, stop):
                row = 2 * program.factors[leaf]
                density = load(leaves, leaf)
                earlier = load(before, leaf)
                yes = load(after, row)
                no = load(after, row + 1)
                store(leaves, leaf, earlier + yes)
                store(before, leaf, earlier + no)
                store(after, row, yes + density)
                store(after, row + 1, no + density)
            _log_sum_of(leaves, start, stop)
            _log_sum_of(before, start, stop)
            yes = load(leaves, start)
            no = load(before, start)
            if correction.n:
                yes, no = shares(yes, no)
                weight = load(work.odds, CORRECTED) - corrected(yes, no, correction)
            else:
                weight = load(work.odds, LOG_ODDS) - (yes - no)
        store(work.evidence, j, where_less(load(work.evidence, j), np.inf, weight, np.nan))


@helper
def run_block(careful: bool, leave_one_out: bool, program: Program, correction: Correction, work: Work) -> None:
    program, work = borrowed((program, work))
    if careful:
        _multiply_carefully(program, work)
    else:
        multiply_fast(program, work)
    if lanes_less(0.0, load(work.odds, NEEDS_CARE)) == _EVERY_LANE:
        return
    run_tape(program.tape[: program.downward], program.weights, program.log_weights, work.values, work.inputs)
    yes = load(work.values, program.roots[0])
    no = load(work.values, program.roots[1])
    store(work.odds, LOG_ODDS, yes - no)  # NaN where the evidence has probability zero
    yes, no = shares(yes, no)
    store(work.odds, CORRECTED, where_less(0.0, yes + no, corrected(yes, no, correction), np.nan))
    if leave_one_out:
        run_tape(program.tape[program.downward :], program.weights, program.log_weights, work.values, work.inputs)
        if careful:
            _leave_out_carefully(program, correction, work)
        else:
            leave_out_fast(program, correction, work)
