"""Between positions and values: where a sorted column's bins end, and the values beside a cut."""

import math

import numpy as np

from ..arrays import Array
from ..runtime.compiler import helper, inline
from ..runtime.intrinsics import greatest
from ..runtime.stages import Call, Task, stage
from ..scratch import share
from .keys import FLOAT32, bits_of, value_of
from .ranking import Ranking, Rankings, SortedKeys, group_around, key_at, ranking_of

_CROWDED = 0.99


@helper
def uniform_edge(low: float, high: float, index: int, n_bins: int, kind: int) -> float:
    """`np.linspace(low, high, n_bins + 1)[index]` to the last bit, in float32 for float32 keys."""
    if kind == FLOAT32:
        width = np.float32(high) - np.float32(low)
        if math.isfinite(width):
            count, i = np.float32(n_bins), np.float32(index)
            step = width / count
            return np.float64((i * step if step else i / count * width) + np.float32(low))
    scale = 1.0 if math.isfinite(high - low) else 2.0  # halving is exact at sizes that overflow
    span = high / scale - low / scale
    stride = span / n_bins
    return ((index * stride if stride else index / n_bins * span) + low / scale) * scale


@helper
def value_at(keys: SortedKeys, slot: int, ranking: Ranking, position: int) -> float:
    return value_of(
        key_at(keys, slot, ranking.zero_start, ranking.zero_end, position), keys.kind, keys.notes[slot].flip
    )


@inline
def _add_bin(ranking: Ranking, filled: int, end: int) -> int:
    """Keep a bin unless it is empty or the last, and return how many are kept."""
    if (ranking.bin_ends[filled - 1] if filled else 0) < end < ranking.cells:
        ranking.bin_ends[filled] = end
        filled += 1
    ranking.bin_ends[filled] = ranking.cells
    return filled


@stage
def _place_uniform_bins(task: Task, keys: SortedKeys, n_bins: Array, rankings: Rankings) -> None:
    if task.part == 0:
        ranking, count, filled = ranking_of(rankings, task), n_bins[task.column], 0
        lowest, highest = value_at(keys, task.slot, ranking, 0), value_at(keys, task.slot, ranking, ranking.cells - 1)
        for index in range(1, count):
            edge, low, high = uniform_edge(lowest, highest, index, count, keys.kind), 0, ranking.cells
            while low < high:
                middle = (low + high) >> 1
                if value_at(keys, task.slot, ranking, middle) < edge:
                    low = middle + 1
                else:
                    high = middle
            filled = _add_bin(ranking, filled, low)


@stage
def _place_quantile_bins(task: Task, n_bins: Array, rankings: Rankings) -> None:
    """A tie group goes whole into the bin that holds its middle."""
    if task.part == 0:
        ranking, count, filled = ranking_of(rankings, task), n_bins[task.column], 0
        for index in range(1, count):
            start, end = group_around(index * ranking.cells // count, ranking)
            filled = _add_bin(ranking, filled, start if (start + end) * count >= 2 * index * ranking.cells else end)


def place_bins(binning: str | None, keys: SortedKeys, n_bins: Array, rankings: Rankings) -> list[Call]:
    if binning == "uniform":
        return [_place_uniform_bins(keys, n_bins, rankings)]
    return [_place_quantile_bins(n_bins, rankings)] if binning else []


@stage
def note_crowding(task: Task, rankings: Rankings, sign: int, crowded: Array) -> None:
    """Set `crowded[column, sign]` to whether one bin holds nearly all the cells of a column that is not constant."""
    if task.part == 0:
        ranking, start, fullest, index = ranking_of(rankings, task), 0, 0, 0
        while start < ranking.cells:
            fullest = greatest(ranking.bin_ends[index] - start, fullest)
            start = ranking.bin_ends[index]
            index = index + 1
        crowded[task.column, sign] = (fullest > _CROWDED * ranking.cells) & (ranking.spread > 0)


@stage
def read_cuts(task: Task, keys: SortedKeys, rankings: Rankings, totals: Array, sign: int, beside: Array) -> None:
    """Fill `beside[side, column, sign, class]` with the bits of the values below and above each class's cut."""
    zeros, flip = rankings.notes[task.slot], keys.notes[task.slot].flip
    start, stop = share(beside.shape[3], task)
    for code in range(start, stop):
        cut = totals[task.slot, code].cut
        for side in range(2 if 0 < cut < zeros.cells else 0):
            key = key_at(keys, task.slot, zeros.zero_start, zeros.zero_end, cut - 1 + side)
            beside[side, task.column, sign, code] = bits_of(key ^ flip, keys.kind)
