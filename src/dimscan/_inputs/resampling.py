"""The order in which cells are shuffled and split, and the half-splits.

Shuffles and splits depend on the seed, the labels and the cells' names, never on an embedding.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.order.halves import SPLITS_PER_WORD
from dimscan_kernels.splitting import count_second_halves, deal_halves

from .._messages import InputError
from .groups import LEAST_GROUPS, GroupLabels, Groups, cross_table
from .keys import Key
from .target import Halves, Target, class_counts

SHUFFLES, _SPLITS = range(2)  # independent streams from one seed


@dataclass(frozen=True, eq=False)
class CellOrder:
    """The scored cells in an order that does not depend on that of the rows, where they have names."""

    rows: Array | slice
    count: int
    digest: bytes  # of which cells they are
    hash_total: Array | None = None  # of their names

    def take(self, places: Array) -> Array:
        return places if isinstance(self.rows, slice) else self.rows[places]


def cell_order(target: Target, names: Key | None) -> CellOrder:
    cells = len(target.codes)
    everything = target.n_cells == len(target.codes)
    if names is None and everything:
        return CellOrder(slice(None), cells, str(cells).encode())
    rows = np.flatnonzero(target.scored).astype(np.int32)
    if names is None:
        return CellOrder(rows, len(rows), hashlib.sha256(rows.data).digest())
    hashes = np.concatenate(list(names.hashes()))[rows]
    by_hash = np.argsort(hashes)
    ordered = hashes[by_hash]
    if (ordered[1:] == ordered[:-1]).any():  # only repeated names need the stable sort, which is far slower
        by_hash = np.argsort(hashes, kind="stable")
    return CellOrder(rows[by_hash], len(rows), hashlib.sha256(ordered.data).digest(), hashes.sum(keepdims=True))


def group_numbers(groups: Groups, order: CellOrder) -> Array:
    """For each cell in `order`, numbered by first appearance, so that neither the rows' order nor names matter."""
    return np.asarray(pd.factorize(groups.numbers[order.rows])[0], groups.numbers.dtype)


def split(target: Target, order: CellOrder, n_splits: int, seed: int, groups: Groups | None) -> Halves:
    """Cells are dealt into halves class by class. So are groups, if the labels belong to those."""
    if groups and groups.count < LEAST_GROUPS:
        raise InputError(f"error bars by group need at least {LEAST_GROUPS} groups, but there are {groups.count}")
    rng = np.random.default_rng([seed, _SPLITS])
    codes = target.codes[order.rows]
    strata = codes
    numbers: Array | slice = slice(None)
    if groups:
        numbers = group_numbers(groups, order)
        labels = GroupLabels.of(codes, numbers, groups.count)
        strata = np.zeros(groups.count, codes.dtype)
        if labels:
            strata[labels.is_pure] = 1 + labels.codes[labels.is_pure]
    words = np.zeros((-(-n_splits // SPLITS_PER_WORD), len(target.codes)), np.uint32)
    per_code = []
    digest = hashlib.sha256(order.digest)
    for row in words:
        seeds = rng.integers(2**32, size=SPLITS_PER_WORD, dtype=np.uint32)
        word = deal_halves(strata, target.n_codes + 1, seeds)[numbers]
        row[order.rows] = word
        digest.update(word.data)
        per_code.append(count_second_halves(codes, target.n_codes, word))
    in_second = np.hstack(per_code)[:, :n_splits].astype(np.int64)
    second = np.vstack([class_counts(target, in_second), in_second.sum(axis=0)]).T
    digest.update(np.sort(second).tobytes())  # whatever the order of the classes
    counts = np.stack([np.append(target.sizes, target.n_cells) - second, second], axis=1)
    _refuse_if_no_class_is_split(counts[..., : len(target.classes)], counts[..., -1:], groups)
    return Halves(
        words=words,
        sizes=np.ascontiguousarray(counts[..., :-1]),
        n_cells=counts[..., -1],
        n_units=_effective_groups(target, groups) if groups else target.sizes[:-1],
        freedom=1 / (1 / n_splits + 1 / (groups.count - 1)) if groups else float(n_splits),
        digest=digest.hexdigest()[:16],
    )


def _refuse_if_no_class_is_split(sizes: Array, cells: Array, groups: Groups | None) -> None:
    """`sizes` and `cells` are splits x 2 x classes."""
    if not ((sizes > 0) & (sizes < cells)).all(axis=1).any():
        reason = "as when a class has one cell"
        if groups:
            column = f" of {groups.name!r}" if groups.name else ""
            reason = f"as when a class lies in one group{column}. groups=False (--no-groups) splits single cells"
        raise InputError(f"there can be no error bars, since no class has cells in both halves of a split, {reason}")


def _effective_groups(target: Target, groups: Groups) -> Array:
    """For each class: 1 if it lies in one group, and as many as it lies in if it has equally many cells in each."""
    scored = target.scored
    cells = cross_table(target.codes[scored], groups.numbers[scored], (target.n_codes, groups.count))
    cells = cells[:-1] if target.membership is None else target.membership.T.astype(float) @ cells
    return np.asarray(cells.sum(axis=1) ** 2 / np.maximum(cells.power(2).sum(axis=1), 1))
