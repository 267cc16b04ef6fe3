"""The order in which cells are shuffled and split, and the half-splits.

Shuffles and splits depend on the seed, the labels and the cells' names, never on an embedding.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.order.halves import SPLITS_PER_WORD
from dimscan_kernels.splitting import count_second_halves, deal_halves

from .._messages import InputError, listing, spelt, warn
from .groups import LEAST_GROUPS, Groups
from .keys import Key
from .target import Halves, Target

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
    rng = np.random.default_rng([seed, _SPLITS])
    n_words = -(-n_splits // SPLITS_PER_WORD)
    cells = len(target.codes)
    strata = len(target.sizes) if target.membership is None else target.membership.shape[0]
    codes = target.codes[order.rows]
    numbers, n_groups = (None, 0) if groups is None else (group_numbers(groups, order), groups.count)
    if groups and n_groups < LEAST_GROUPS:
        raise InputError(f"error bars by group need at least {LEAST_GROUPS} groups, but there are {n_groups}")
    words = np.zeros((n_words, cells), np.uint32)
    seconds = []
    digest = hashlib.sha256(order.digest)
    for row in words:
        seeds = rng.integers(2**32, size=SPLITS_PER_WORD, dtype=np.uint32)
        word = (
            deal_halves(codes, strata, seeds)
            if numbers is None
            else deal_halves(np.zeros(n_groups, np.uint16), 1, seeds)[numbers]
        )
        row[order.rows] = word
        digest.update(word.data)
        seconds.append(_per_class(target, count_second_halves(codes, strata, word)))
    second = np.hstack(seconds)[:, :n_splits].T
    whole = np.append(target.sizes, target.n_cells)
    digest.update(np.sort(second).tobytes())  # whatever the order of the classes
    counts = np.stack([whole - second, second], axis=1)
    _check_classes(target, counts, by_group=groups is not None)
    freedom = n_splits if groups is None else 1 / (1 / n_splits + 1 / (n_groups - 1))
    return Halves(
        words, np.ascontiguousarray(counts[..., :-1]), counts[..., -1], float(freedom), digest.hexdigest()[:16]
    )


def _check_classes(target: Target, counts: Array, *, by_group: bool) -> None:
    """A class that no split has in both halves is in a summary's value, but not in its error."""
    sizes = counts[..., : len(target.classes)]
    tested = ((sizes > 0) & (sizes < counts[..., -1:])).all(axis=1).any(axis=0)
    reason = "as when a class lies in one group" if by_group else "as when a class has one cell"
    if not tested.any():
        raise InputError(f"there can be no error bars, since no class has cells in both halves of a split, {reason}")
    if not tested.all():
        warn(
            f"the error bars and held-out summaries leave out {listing(target.classes[~tested])}, which no split has "
            f"in both halves, {reason}. Use {spelt('ignore_labels')} to leave them out of the values too"
        )


def _per_class(target: Target, per_code: Array) -> Array:
    """Counts for each of `target.sizes`, and then for all cells."""
    total: Any = per_code.sum(axis=0, dtype=np.int64)
    if target.membership is None:
        return np.vstack([per_code, total])
    return np.vstack([target.membership.T.astype(np.int64) @ per_code, 0 * total, total])
