"""Shuffled labels, whose scores give the chance level."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .resampling import SHUFFLES, CellOrder
from .target import Target, code_type

_MONTE_CARLO_ERROR = 0.003
_MOST_DRAWS = 64  # the error is then an eighth of the score's own spread under shuffling
_SPREAD = 0.5  # under shuffling, a class's best score has a standard deviation below this over the root of its size
_COST_OF_A_DRAW = 64  # besides its cells, in cells
_MOST_CELLS_DRAWN = 1 << 19  # of classes that have most cells; their further draws take the other cells instead


def draws_per_class(sizes: Array, cells: int) -> Array:
    """Powers of two that keep the error of a mean over classes within its bound, at about the least cost."""
    smaller_sides = np.minimum(sizes, cells - sizes)
    spread = _SPREAD / np.sqrt(np.maximum(smaller_sides, 1))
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


def cells_drawn(sizes: Array, cells: int) -> int:
    """In all draws after the first."""
    draws = draws_per_class(sizes, cells)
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
    """Shuffles of a target. The first has all classes; each later one has only those that need more draws."""

    targets: list[Target]
    owners: Array  # the class of each of their classes in turn, in the order of the shuffles
    mirrored: Array  # likewise: whether its shuffle drew the cells outside some class in place of that class
    n_draws: float  # as many shuffles of all classes would give a mean over classes as exactly


def _members(target: Target, codes: Array, classes: Array, mirrored: Array) -> tuple[Array, Array, int]:
    """(cell, place among `classes`) for each membership, with the cells numbered anew; and how many those are."""
    if target.membership is None:
        sizes = np.where(mirrored, target.n_cells - target.sizes[classes], target.sizes[classes])
        # The cells outside the one class that can be mirrored include those of all others.
        starts = np.where(mirrored, 0, np.where(mirrored, 0, sizes).cumsum() - sizes)
        cells = np.concatenate([np.arange(start, start + size) for start, size in zip(starts, sizes, strict=True)])
        return cells, np.arange(len(classes)).repeat(sizes), int((starts + sizes).max())
    membership = target.membership[:, classes][codes].tocsc()
    members = np.split(membership.indices, membership.indptr[1:-1])
    for place in np.flatnonzero(mirrored):
        members[place] = np.setdiff1d(np.arange(len(codes)), members[place], assume_unique=True)
    distinct, cells = np.unique(np.concatenate(members), return_inverse=True)
    return cells, np.arange(len(classes)).repeat(list(map(len, members))), len(distinct)


def _in_order_of_appearance(target: Target, codes: Array) -> Array:
    """The classes, in an order that depends neither on their names nor on that of the categories."""
    seen = pd.unique(codes).astype(np.intp)
    if target.membership is not None:
        by_class = target.membership[seen].tocsc()
        members = [rows.tobytes() for rows in np.split(by_class.indices, by_class.indptr[1:-1])]
        return np.array(sorted(range(len(members)), key=members.__getitem__))
    seen = seen[seen < len(target.classes)]
    return np.append(seen, np.setdiff1d(np.arange(len(target.classes)), seen))


def shuffle(target: Target, order: CellOrder, seed: int) -> Draws:
    rng = np.random.default_rng([seed, SHUFFLES])
    sizes = target.sizes[:-1]
    draws = draws_per_class(sizes, target.n_cells)
    codes = target.codes[order.rows]
    shuffled = target.codes.copy()
    shuffled[order.rows] = rng.permutation(codes)
    first = replace(target, codes=shuffled, halves=None, shuffled_classes=len(sizes))
    owners = [np.arange(len(sizes))]
    mirrors = [np.zeros(len(sizes), bool)]
    rows = []
    columns = []
    made = 0
    class_order = _in_order_of_appearance(target, codes) if draws.max() > 1 else owners[0]
    for level in _levels(draws):
        classes = class_order[draws[class_order] >= level]
        mirrored = _is_mirrored(sizes[classes], target.n_cells, level)
        members, places, count = _members(target, codes, classes, mirrored)
        for _ in range(level // 2):
            rows.append(order.take(rng.choice(order.count, count, replace=False)[members]))
            columns.append(made + places)
            owners.append(classes)
            mirrors.append(np.full(len(classes), mirrored.any()))
            made += len(classes)
    if not made:
        return Draws([first], owners[0], mirrors[0], 1)
    variances = 1 / np.maximum(np.minimum(sizes, target.n_cells - sizes), 1)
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
