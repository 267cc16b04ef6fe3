"""A sorted column against whole factors: a table of bin by level, sums by level, and sums of products.

A *level* is a class of a discrete factor or a bin of a continuous one. Values and ranks are summed as distances from
an origin: the unlisted group if it has cells, which then add nothing and need no visit, and else the median. Squares
are always taken about the median, which is within a standard deviation of the mean, so nothing cancels far from zero.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..batches import Task, share_of
from ..compiling import helper, inline, kernel, prange
from ..order.bins import value_at
from ..order.keys import value_of
from ..order.ranking import Ranking, Rankings, SortedKeys, ranking_of
from ..order.ranks import STRETCH, read_ranks, stretch_from
from ..simd.scalars import greatest, least, local_array, prefetch, wide

VALUE, RANK = range(2)  # the last axis of `sums` and `products`
_AHEAD = 64
_LINE_WORDS = 16
_HUGE = 2.0**400
_SHRINK = 2.0**-600
_NOTES = np.dtype(
    [("unlisted_bin", np.int64)]
    + [(name, np.float64) for name in ("origin_rank", "spread", "scale", "max_abs", "total", "squares")],
    align=True,
)


class Covariates(NamedTuple):
    """Factors that are known in the same cells. Each cell has one record, since sorted cells are fetched at random."""

    words: Array  # int32, a row for each cell of the matrix
    values: Array  # the same memory as float64, in which a row begins with each continuous factor's centred value
    first_rank: int  # the word at which their centred, doubled ranks follow
    first_level: int  # and then every factor's level, numbered through all of them
    factors: int

    @staticmethod
    def record_words(factors: int, continuous: int) -> int:
        """Rounded up, so that a record does not straddle cache lines needlessly."""
        words = 3 * continuous + factors
        return max(1 << (words - 1).bit_length(), 2) if words < _LINE_WORDS else words + -words % (_LINE_WORDS // 2)

    @classmethod
    def blank(cls, cells: int, factors: int, continuous: int) -> "Covariates":
        width = cls.record_words(factors, continuous)
        memory = np.empty(cells * width + _LINE_WORDS, np.int32)
        words = memory[-memory.ctypes.data // 4 % _LINE_WORDS :][: cells * width].reshape(cells, width)
        return cls(words, words.view(np.float64), 2 * continuous, 3 * continuous, factors)

    @property
    def continuous(self) -> int:
        return self.first_level - self.first_rank


class Moments(NamedTuple):
    """The first axes of each are (column, sign, part), and the parts add up."""

    counts: Array  # bins x levels, of the listed cells
    sums: Array  # levels x 2
    products: Array  # continuous factors x 2
    notes: Array  # values are multiplied by `scale`; `total` and `squares` are about the median

    @classmethod
    def blank(cls, shape: tuple[int, int, int], bins: int, levels: int, continuous: int) -> "Moments":
        return cls(
            np.zeros((*shape, bins, levels), np.uint32),
            np.zeros((*shape, levels, 2)),
            np.zeros((*shape, continuous, 2)),
            np.zeros(shape, _NOTES),
        )


@inline
def _bin_from(index: int, position: int, ranking: Ranking) -> int:
    while ranking.bin_ends[index] <= position:
        index += 1
    return index


@helper
def _add_cells(
    rows: Array, values: Array, ranks: Array, covariates: Covariates, counts: Array, sums: Array, products: Array
) -> None:
    """`rows` goes on past the stretch, so that what its cells hold can be fetched in time."""
    words, numbers, first_rank, first_level, factors = covariates
    width = words.shape[1]
    for i in range(len(values)):
        row = rows[i]
        value = values[i]
        rank = ranks[i]
        later = np.int64(rows[least(i + _AHEAD, len(rows) - 1)])
        for word in range(0, width, _LINE_WORDS):
            prefetch(words, later * width + word)
        for factor in range(factors):
            level = np.uint32(words[row, np.uint64(first_level + factor)])
            counts[level] += 1
            sums[level, VALUE] += value
            sums[level, RANK] += rank
    for factor in range(len(products)):  # the records are in cache now
        with_value = 0.0
        with_rank = 0.0
        rank_word = np.uint64(first_rank + factor)
        for i in range(len(values)):
            with_value += values[i] * numbers[rows[i], factor]
            with_rank += ranks[i] * words[rows[i], rank_word]
        products[factor, VALUE] += with_value
        products[factor, RANK] += with_rank


@kernel
def add_moments(
    tasks: Array, keys: SortedKeys, rows: Array, rankings: Rankings, covariates: Covariates, sign: int, out: Moments
) -> None:
    for index in prange(len(tasks)):
        _add_moments(tasks[index], keys, rows, rankings, covariates, sign, out)


@helper
def _add_moments(
    task: Task, keys: SortedKeys, rows: Array, rankings: Rankings, covariates: Covariates, sign: int, out: Moments
) -> None:
    ranking = ranking_of(rankings, task)
    place = task.column, sign, task.part
    about = out.notes[place]
    unlisted = ranking.unlisted_end - ranking.unlisted_start
    flip = keys.notes[task.slot].flip
    largest = greatest(abs(value_at(keys, task, ranking, 0)), abs(value_at(keys, task, ranking, ranking.cells - 1)))
    scale = _SHRINK if largest > _HUGE else 1 / _SHRINK if largest < 1 / _HUGE else 1.0  # so that squares exist
    median = value_at(keys, task, ranking, ranking.cells >> 1) * scale
    origin = value_at(keys, task, ranking, ranking.unlisted_start) * scale if unlisted else median
    origin_rank = ranking.unlisted_start + ranking.unlisted_end if unlisted else ranking.cells
    about.scale = scale
    about.max_abs = largest
    about.spread = ranking.spread
    about.origin_rank = origin_rank
    if unlisted and task.part == 0:
        about.unlisted_bin = _bin_from(0, ranking.unlisted_start, ranking)
        about.total = unlisted * (origin - median)
        about.squares = unlisted * (origin - median) * (origin - median)
    values = local_array(STRETCH, np.float64)
    ranks = local_array(STRETCH, np.float64)
    index = 0
    listed, stop = share_of(ranking.cells - unlisted, task)
    while listed < stop:
        position, count = stretch_from(listed, stop, ranking)
        index = _bin_from(index, position, ranking)
        count = least(count, ranking.bin_ends[index] - position)
        total = 0.0
        squares = 0.0
        read_ranks(ranking, position, ranks[:count])
        stretch = keys.keys[task.offset + listed :]
        for i in range(count):
            value = value_of(wide(stretch[i]), keys.kind, flip) * scale
            total = total + (value - median)
            squares = squares + (value - median) * (value - median)
            values[i] = value - origin
            ranks[i] = ranks[i] - origin_rank
        about.total += total
        about.squares += squares
        tables = out.counts[place][index], out.sums[place], out.products[place]
        _add_cells(rows[task.offset + listed : task.offset + stop], values[:count], ranks, covariates, *tables)
        listed += count
