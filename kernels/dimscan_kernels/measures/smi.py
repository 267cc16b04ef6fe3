"""SMI: the share of a class's entropy that the bins remove."""

import numpy as np

from ..arrays import Array
from ..order.ranking import Ranking
from ..runtime.compiler import helper
from ..runtime.intrinsics import local_array
from ..runtime.stages import Task, stage
from ..tally.histogram import MOST_BINS
from ..tally.members import Classes, Members, members_below
from .entropy import explained, mixing
from .measure import measure


@helper
def _entropy_left(inside: Array, outside: Array, bins: int) -> float:
    """In bins that have these members and others. Both arrays are overwritten."""
    mixing(inside, outside, bins)
    left = 0.0
    for i in range(bins):
        left += inside[i]
    return left


@measure
def smi(members: Members, ranking: Ranking) -> float:
    inside, outside = local_array(MOST_BINS, np.float64), local_array(MOST_BINS, np.float64)
    left, start, before, index = 0.0, 0, 0, 0
    while start < ranking.cells:
        batch = 0
        while start < ranking.cells and batch < MOST_BINS:
            end = ranking.bin_ends[index + batch]
            through = members_below(end, members, ranking)
            inside[batch], outside[batch] = through - before, end - start - (through - before)
            start, before, batch = end, through, batch + 1
        left += _entropy_left(inside, outside, batch)
        index += batch
    return explained(left, members.entropy) if index > 1 else 0.0


@stage
def smi_from_table(task: Task, tables: Array, n_bins: Array, classes: Classes, cells: int, scores: Array) -> None:
    """The same from a histogram's counts by class and bin."""
    if task.part:
        return
    table, bins, sizes, filled = tables[task.slot], n_bins[task.column], classes.sizes, 0
    inside, outside = local_array(MOST_BINS, np.float64), local_array(MOST_BINS, np.float64)
    totals = local_array(MOST_BINS, np.int64)
    for b in range(bins):
        totals[b] = 0
        for c in range(len(sizes)):
            totals[b] += table[c * bins + b]
        filled += totals[b] > 0
    for c in range(len(sizes)):
        if 0 < sizes[c] < cells:
            for b in range(bins):
                inside[b], outside[b] = table[c * bins + b], totals[b] - table[c * bins + b]
            left = _entropy_left(inside, outside, bins)
            scores[task.column, 0, c] = explained(left, classes.entropies[c]) if filled > 1 else 0.0
