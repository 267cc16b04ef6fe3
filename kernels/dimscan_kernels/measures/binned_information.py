"""SMI: the share of a class's entropy that the bins remove."""

import numpy as np

from ..arrays import Array
from ..batches import Task
from ..compiling import helper, inline, kernel, prange
from ..order.ranking import Ranking, Rankings, ranking_of
from ..simd.scalars import local_array
from ..tally.histogram import MOST_BINS
from ..tally.members import Classes, Lists, Members, classes_of, members_below, members_of
from .entropy import explained, mixing


@kernel
def binned_information(tasks: Array, rankings: Rankings, lists: Lists, scores: Array) -> None:
    for index in prange(len(tasks)):
        task = tasks[index]
        for code in classes_of(lists, task):
            scores[task.column, code] = _information(members_of(lists, task, code), ranking_of(rankings, task))


@inline
def _entropy_left(inside: Array, outside: Array, bins: int) -> float:
    """In bins that have these members and others. Both arrays are overwritten."""
    mixing(inside, outside, bins)
    left = 0.0
    for i in range(bins):
        left += inside[i]
    return left


@inline
def _information(members: Members, ranking: Ranking) -> float:
    inside = local_array(MOST_BINS, np.float64)
    outside = local_array(MOST_BINS, np.float64)
    left = 0.0
    start = 0
    before = 0
    index = 0
    while start < ranking.cells:
        batch = 0
        while start < ranking.cells and batch < MOST_BINS:
            end = ranking.bin_ends[index + batch]
            through = members_below(end, members, ranking)
            inside[batch] = through - before
            outside[batch] = end - start - (through - before)
            start = end
            before = through
            batch = batch + 1
        left += _entropy_left(inside, outside, batch)
        index += batch
    return explained(left, members.entropy) if index > 1 else 0.0


@kernel
def information_in_histogram(columns: Array, tables: Array, n_bins: Array, classes: Classes, scores: Array) -> None:
    """The same from counts by class and bin."""
    for index in prange(len(columns)):
        _information_in_histogram(columns[index], tables, n_bins, classes, scores)


@helper
def _information_in_histogram(task: Task, tables: Array, n_bins: Array, classes: Classes, scores: Array) -> None:
    table = tables[task.slot]
    bins = n_bins[task.column]
    for row in range(task.slot + 1, task.slot + task.parts):
        for i in range(len(classes.sizes) * bins):
            table[i] += tables[row, i]
    inside = local_array(MOST_BINS, np.float64)
    outside = local_array(MOST_BINS, np.float64)
    totals = local_array(MOST_BINS, np.int64)
    filled = 0
    for b in range(bins):
        totals[b] = 0
        for code in range(len(classes.sizes)):
            totals[b] += table[code * bins + b]
        filled += totals[b] > 0
    for code in classes.measured:
        for b in range(bins):
            inside[b] = table[code * bins + b]
            outside[b] = totals[b] - table[code * bins + b]
        left = _entropy_left(inside, outside, bins)
        scores[task.column, code] = explained(left, classes.entropies[code]) if filled > 1 else 0.0
