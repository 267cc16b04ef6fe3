"""Shuffled labels, whose scores give the chance level."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .arrangements import arrangements
from .groups import GroupLabels, Groups
from .resampling import SHUFFLES, CellOrder, group_numbers
from .target import Target, code_type

_MONTE_CARLO_ERROR = 0.003
_MOST_DRAWS = 64  # the error is then an eighth of the score's own spread under shuffling
_COST_OF_A_DRAW = 64  # besides its cells, in cells
_MOST_CELLS_DRAWN = 1 << 19  # of classes that have most cells; their further draws take the other cells instead


def _spread(sizes: Array, cells: int, is_near_zero: bool) -> Array:
    """Bounds on the standard deviation of each class's best score under shuffling, found by simulation.

    A score that `is_near_zero` then varies far less than the others, which err as a mean over the class's cells does.
    """
    sizes = np.maximum(np.minimum(sizes, cells - sizes), 1)
    of_a_mean = 0.5 / np.sqrt(sizes)
    return np.asarray(np.minimum(of_a_mean, np.maximum(1 / sizes, 0.7 / np.sqrt(cells))) if is_near_zero else of_a_mean)


def draws_per_class(sizes: Array, cells: int, is_near_zero: bool) -> Array:
    """Powers of two that keep the error of a mean over classes within its bound, at about the least cost."""
    smaller_sides = np.minimum(sizes, cells - sizes)
    spread = _spread(sizes, cells, is_near_zero)
    root_cost = np.sqrt(smaller_sides + _COST_OF_A_DRAW)
    draws = np.ones(len(sizes))
    for counted in (sizes > 0, sizes > 1):  # SPN has no score for a class of one cell
        alike = 2 if counted.sum() == 2 else 1  # each of two classes may be the other's rest, and err as it does
        allowed = (_MONTE_CARLO_ERROR * counted.sum()) ** 2 / alike
        open_ = counted.copy()
        # Classes for which one draw is more than their share are settled, which leaves more error for the others.
        while open_.any():
            wanted = spread / root_cost * (spread * root_cost)[open_].sum() / allowed
            if not (settled := open_ & (wanted <= 1)).any():
                draws[open_] = np.maximum(draws, wanted)[open_]
                break
            allowed = allowed - (spread[settled] ** 2).sum()
            open_ = open_ & ~settled
    return np.asarray(2 ** np.ceil(np.log2(np.minimum(draws, _MOST_DRAWS))), np.int64)


def _is_mirrored(sizes: Array, cells: int, draws: int) -> Array:
    """Whether each class's draws, once there are so many, are of the cells outside it."""
    has_most = 2 * sizes > cells
    return np.asarray(has_most & (int(sizes[has_most].sum()) * draws > _MOST_CELLS_DRAWN))


def cells_drawn(sizes: Array, cells: int, is_near_zero: bool) -> int:
    """In all draws after the first."""
    draws = draws_per_class(sizes, cells, is_near_zero)
    total = 0
    for level in _levels(draws):
        drawn = sizes[draws >= level]
        total += level // 2 * int(np.where(_is_mirrored(drawn, cells, level), cells - drawn, drawn).sum())
    return total


def _levels(draws: Array) -> list[int]:
    """Each doubles the draws of the classes that need at least so many."""
    return [2**power for power in range(1, int(draws.max()).bit_length())]


@dataclass(frozen=True, eq=False)
class Draws:
    """Shuffles of a target. The first has all classes; a later one may have only those that need more draws."""

    targets: list[Target]
    owners: Array  # the class of each of their classes in turn, in the order of the shuffles
    mirrored: Array  # likewise: whether its shuffle drew the cells outside some class in place of that class
    n_draws: float  # as many shuffles of all classes would give a mean over classes as exactly
    groups: Groups | None = None
    are_between_groups: bool = False  # if so, the first is the real arrangement of the labels


class _Pools:
    """The cells that trade labels: all, or those of each group. A cell is its place in a `CellOrder`."""

    def __init__(self, numbers: Array) -> None:
        self._numbers = numbers
        self._sizes = np.bincount(numbers)
        self._starts = self._sizes.cumsum() - self._sizes
        self._cells = self._by_pool(np.arange(len(numbers), dtype=np.int32))

    def _by_pool(self, cells: Array) -> Array:
        return cells if len(self._sizes) == 1 else cells[np.argsort(self._numbers[cells], kind="stable")]

    def permuted(self, codes: Array, rng: np.random.Generator) -> Array:
        shuffled = np.empty_like(codes)
        shuffled[self._cells] = codes[self._by_pool(rng.permutation(self._cells))]
        return shuffled

    def stand_ins(self, cells: Array, times: int, rng: np.random.Generator) -> Iterator[Array]:
        """So many times, a random cell of its own pool for each of `cells`. Only equal cells get the same."""
        distinct, repeats = np.unique(cells, return_inverse=True)
        pools = self._numbers[distinct]
        places = np.argsort(np.argsort(pools, kind="stable"))[repeats]
        needed = list(zip(*np.unique(pools, return_counts=True), strict=True))
        for _ in range(times):
            drawn = [self._starts[pool] + rng.choice(self._sizes[pool], count, replace=False) for pool, count in needed]
            yield self._cells[np.concatenate(drawn)[places]]


def _members(target: Target, codes: Array, classes: Array) -> dict[int, Array]:
    from scipy import sparse

    membership = target.membership
    if membership is None:
        membership = sparse.eye_array(target.n_codes, dtype=bool, format="csr")
    by_class = membership[:, classes][codes].tocsc()
    return dict(zip(classes.tolist(), np.split(by_class.indices, by_class.indptr[1:-1]), strict=True))


def _all_but(cells: Array, count: int) -> Array:
    is_other = np.ones(count, bool)
    is_other[cells] = False
    return np.flatnonzero(is_other)


def shuffle(target: Target, order: CellOrder, seed: int, groups: Groups | None, is_near_zero: bool) -> Draws:
    """Between groups if the labels belong to those, else within them. If they are the groups, neither would do."""
    rng = np.random.default_rng([seed, SHUFFLES])
    if groups and groups.count > 1:
        numbers = group_numbers(groups, order)
        labels = GroupLabels.of(target.codes[order.rows], numbers, groups.count)
        if labels is None:
            return replace(_among_cells(target, order, _Pools(numbers), is_near_zero, rng), groups=groups)
        if labels.has_replicates:
            targets = arrangements(target, order, numbers, labels, rng)
            owners = np.tile(np.arange(len(target.classes)), len(targets))
            return Draws(targets, owners, np.zeros(len(owners), bool), len(targets), groups, are_between_groups=True)
    return _among_cells(target, order, _Pools(np.zeros(order.count, np.uint8)), is_near_zero, rng)


def _among_cells(
    target: Target, order: CellOrder, pools: _Pools, is_near_zero: bool, rng: np.random.Generator
) -> Draws:
    sizes = target.sizes[:-1]
    draws = draws_per_class(sizes, target.n_cells, is_near_zero)
    codes = target.codes[order.rows]
    shuffled = target.codes.copy()
    shuffled[order.rows] = pools.permuted(codes, rng)
    first = replace(target, codes=shuffled, halves=None, shuffled_classes=len(sizes))
    owners = [np.arange(len(sizes))]
    mirrors = [np.zeros(len(sizes), bool)]
    if draws.max() == 1:
        return Draws([first], owners[0], mirrors[0], 1)
    members = _members(target, codes, np.flatnonzero(draws > 1))
    rows = []
    columns = []
    made = 0
    for level in _levels(draws):
        classes = np.flatnonzero(draws >= level)
        mirrored = _is_mirrored(sizes[classes], target.n_cells, level)
        cells = [members[code] for code in classes.tolist()]
        for place in np.flatnonzero(mirrored):
            cells[place] = _all_but(cells[place], order.count)
        places = np.arange(len(classes)).repeat(list(map(len, cells)))
        for drawn in pools.stand_ins(np.concatenate(cells), level // 2, rng):
            rows.append(order.take(drawn))
            columns.append(made + places)
            owners.append(classes)
            mirrors.append(np.full(len(classes), mirrored.any()))
            made += len(classes)
    variances = _spread(sizes, target.n_cells, is_near_zero) ** 2
    n_draws = float(variances.sum() / (variances / draws).sum())
    more = _overlapping(first, np.concatenate(rows), np.concatenate(columns), made)
    return Draws([first, more], np.concatenate(owners), np.concatenate(mirrors), n_draws)


def _overlapping(first: Target, rows: Array, columns: Array, count: int) -> Target:
    """Classes that have these cells. All the cells in none of them share the code 0."""
    from scipy import sparse

    touched, places = np.unique(rows, return_inverse=True)
    membership = sparse.csr_array((np.ones(len(rows), bool), (places + 1, columns)), (len(touched) + 1, count))
    codes = np.zeros(len(first.codes), code_type(len(touched) + 1))
    codes[touched] = np.arange(1, len(touched) + 1)
    if first.n_cells < len(codes):
        codes[~first.scored] = np.iinfo(codes.dtype).max
    sizes = np.bincount(columns, minlength=count + 1)
    return replace(first, classes=pd.RangeIndex(count), sizes=sizes, codes=codes, membership=membership)
