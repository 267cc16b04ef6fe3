"""Between positions and values: where a sorted column's bins end, and the values beside a cut."""

import math

import numpy as np

from ..arrays import Array
from ..batches import ColumnBatch, Task
from ..compiling import helper, inline, kernel, prange
from ..simd.scalars import greatest
from .keys import FLOAT32, bits_of, value_of
from .ranking import Ranking, Rankings, SortedKeys, group_around, key_at, ranking_of

_CROWDED = 0.99


@helper
def uniform_edge(low: float, high: float, index: int, n_bins: int, kind: int) -> float:
    """`np.linspace(low, high, n_bins + 1)[index]` to the last bit, in float32 for float32 keys."""
    if kind == FLOAT32:
        width = np.float32(high) - np.float32(low)
        if math.isfinite(width):
            count = np.float32(n_bins)
            i = np.float32(index)
            step = width / count
            return np.float64((i * step if step else i / count * width) + np.float32(low))
    scale = 1.0 if math.isfinite(high - low) else 2.0  # halving is exact at sizes that overflow
    span = high / scale - low / scale
    stride = span / n_bins
    return ((index * stride if stride else index / n_bins * span) + low / scale) * scale


@inline
def value_at(keys: SortedKeys, task: Task, ranking: Ranking, position: int) -> float:
    key = key_at(keys, task, ranking.unlisted_start, ranking.unlisted_end, position)
    return value_of(key, keys.kind, keys.notes[task.slot].flip)


@inline
def _add_bin(ranking: Ranking, filled: int, end: int) -> int:
    """Keep a bin unless it is empty or the last, and return how many are kept."""
    if (ranking.bin_ends[filled - 1] if filled else 0) < end < ranking.cells:
        ranking.bin_ends[filled] = end
        filled += 1
    ranking.bin_ends[filled] = ranking.cells
    return filled


def place_bins(batch: ColumnBatch, binning: str | None, keys: SortedKeys, n_bins: Array, rankings: Rankings) -> None:
    if binning == "uniform":
        place_uniform_bins(batch.columns, keys, n_bins, rankings)
    elif binning:
        place_quantile_bins(batch.columns, n_bins, rankings)


@kernel
def place_uniform_bins(columns: Array, keys: SortedKeys, n_bins: Array, rankings: Rankings) -> None:
    """It also notes whether a column is `crowded`: not constant, but with nearly all its cells in one bin."""
    for index in prange(len(columns)):
        _place_uniform_bins(columns[index], keys, n_bins, rankings)


@helper
def _place_uniform_bins(task: Task, keys: SortedKeys, n_bins: Array, rankings: Rankings) -> None:
    ranking = ranking_of(rankings, task)
    count = n_bins[task.column]
    lowest = value_at(keys, task, ranking, 0)
    highest = value_at(keys, task, ranking, ranking.cells - 1)
    filled = start = fullest = 0
    for index in range(1, count):
        edge = uniform_edge(lowest, highest, index, count, keys.kind)
        low = 0
        high = ranking.cells
        while low < high:
            middle = (low + high) >> 1
            if value_at(keys, task, ranking, middle) < edge:
                low = middle + 1
            else:
                high = middle
        filled = _add_bin(ranking, filled, low)
        fullest = greatest(low - start, fullest)
        start = greatest(low, start)
    fullest = greatest(ranking.cells - start, fullest)
    rankings.notes[task.slot].crowded = (fullest > _CROWDED * ranking.cells) & (ranking.spread > 0)


@kernel
def place_quantile_bins(columns: Array, n_bins: Array, rankings: Rankings) -> None:
    """A tie group goes whole into the bin that holds its middle."""
    for index in prange(len(columns)):
        _place_quantile_bins(columns[index], n_bins, rankings)


@helper
def _place_quantile_bins(task: Task, n_bins: Array, rankings: Rankings) -> None:
    ranking = ranking_of(rankings, task)
    count = n_bins[task.column]
    filled = 0
    for index in range(1, count):
        start, end = group_around(index * ranking.cells // count, ranking)
        filled = _add_bin(ranking, filled, start if (start + end) * count >= 2 * index * ranking.cells else end)


@kernel
def read_cuts(columns: Array, keys: SortedKeys, rankings: Rankings, codes: Array, totals: Array, beside: Array) -> None:
    """Fill `beside[side, column, class]` with the bits of the values below and above each of these classes' cuts."""
    for index in prange(len(columns)):
        _read_cuts(columns[index], keys, rankings, codes, totals, beside)


@helper
def _read_cuts(task: Task, keys: SortedKeys, rankings: Rankings, codes: Array, totals: Array, beside: Array) -> None:
    ranked = rankings.notes[task.slot]
    for code in codes:
        cut = totals[task.slot, code].cut
        for side in range(2 if 0 < cut < ranked.cells else 0):
            key = key_at(keys, task, ranked.unlisted_start, ranked.unlisted_end, cut - 1 + side)
            beside[side, task.column, code] = bits_of(key ^ keys.notes[task.slot].flip, keys.kind)
