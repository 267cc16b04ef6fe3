"""Shuffled labels and half-splits. They depend on the seed, the labels and the cells' names, never on an embedding."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.order.halves import SPLITS_PER_WORD
from dimscan_kernels.splitting import count_second_halves, deal_halves

from .._memory import Budget
from .._messages import InputError, listing, spelt, warn
from .keys import Key
from .labels import Labels
from .target import Halves, Target, code_type

_MONTE_CARLO_ERROR = 0.003
_SPREAD = 0.5  # under shuffling, a class's best score has a standard deviation below this over the root of its size
_COST_OF_A_DRAW = 64  # besides its cells, in cells
_LEAST_GROUPS = 4
_SHUFFLES, _SPLITS = range(2)  # independent streams from one seed


@dataclass(frozen=True, eq=False)
class Canon:
    """The scored cells in an order that does not depend on that of the rows, where they have names."""

    rows: Array | slice
    count: int
    digest: bytes  # of which cells they are
    hash_total: Array | None = None  # of their names

    def take(self, places: Array) -> Array:
        return places if isinstance(self.rows, slice) else self.rows[places]


def canon_of(target: Target, names: Key | None, budget: Budget) -> Canon:
    cells = len(target.codes)
    everything = target.n_cells == len(target.codes)
    if names is None and everything:
        return Canon(slice(None), cells, str(cells).encode())
    budget.hold(4 * cells, "putting the cells in order", meanwhile=(9 if names is None else 36) * cells)
    rows = np.flatnonzero(target.scored).astype(np.int32)
    if names is None:
        return Canon(rows, len(rows), hashlib.sha256(rows.data).digest())
    hashes = np.concatenate(list(names.hashes()))[rows]
    order = np.argsort(hashes)
    ordered = hashes[order]
    if (ordered[1:] == ordered[:-1]).any():  # only repeated names need the stable sort, which is far slower
        order = np.argsort(hashes, kind="stable")
    return Canon(rows[order], len(rows), hashlib.sha256(ordered.data).digest(), hashes.sum(keepdims=True))


def draws_per_class(sizes: Array, cells: int) -> Array:
    """Powers of two that keep the error of a mean over classes within its bound, at about the least cost."""
    spread = _SPREAD / np.sqrt(np.maximum(np.minimum(sizes, cells - sizes), 1))
    root_cost = np.sqrt(sizes + _COST_OF_A_DRAW)
    draws = np.ones(len(sizes))
    for counted in (sizes > 0, sizes > 1):  # SPN has no score for a class of one cell
        alike = 2 if counted.sum() == 2 else 1  # each of two classes may be the other's rest, and err as it does
        allowed = (_MONTE_CARLO_ERROR * counted.sum()) ** 2 / alike
        open_ = counted.copy()
        # Classes for which one draw is more than their share are settled, which leaves more error for the others.
        while open_.any():
            needed = spread / root_cost * (spread * root_cost)[open_].sum() / allowed
            if not (settled := open_ & (needed <= 1)).any():
                draws[open_] = np.maximum(draws, needed)[open_]
                break
            allowed = allowed - (spread[settled] ** 2).sum()
            open_ = open_ & ~settled
    return np.asarray(2 ** np.ceil(np.log2(draws)), np.int64)


@dataclass(frozen=True, eq=False)
class Draws:
    """Shuffles of a target. The first has all classes; each later one has only those that need more draws."""

    targets: list[Target]
    owners: Array  # the class of each of their classes in turn, in the order of the shuffles


def _members(target: Target, codes: Array, classes: Array) -> tuple[Array, Array, int]:
    """(cell, place among `classes`) for each membership, with the cells numbered anew; and how many those are."""
    if target.membership is None:
        count = int(target.sizes[classes].sum())
        return np.arange(count), np.arange(len(classes)).repeat(target.sizes[classes]), count
    cells, places = target.membership[:, classes][codes].nonzero()
    distinct, cells = np.unique(cells, return_inverse=True)
    return cells, places, len(distinct)


def shuffle(target: Target, canon: Canon, seed: int, budget: Budget) -> Draws:
    rng = np.random.default_rng([seed, _SHUFFLES])
    sizes = target.sizes[:-1]
    draws = draws_per_class(sizes, target.n_cells)
    cells = len(target.codes)
    entries = int(((draws - 1) * sizes).sum())
    budget.hold(
        2 * target.codes.nbytes + 16 * entries, "shuffling the labels", 10 * cells * bool(entries) + 56 * entries
    )
    codes = target.codes[canon.rows]
    shuffled = target.codes.copy()
    shuffled[canon.rows] = rng.permutation(codes)
    first = replace(target, codes=shuffled, halves=None, shuffled_classes=len(sizes))
    owners = [np.arange(len(sizes))]
    rows = []
    columns = []
    made = 0
    for level in 2 ** np.arange(1, int(draws.max()).bit_length()):
        classes = np.flatnonzero(draws >= level)
        members, places, count = _members(target, codes, classes)
        for _ in range(level // 2):
            rows.append(canon.take(rng.choice(canon.count, count, replace=False)[members]))
            columns.append(made + places)
            owners.append(classes)
            made += len(classes)
    if not made:
        return Draws([first], owners[0])
    more = _overlapping(first, np.concatenate(rows), np.concatenate(columns), made)
    return Draws([first, more], np.concatenate(owners))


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


def _group_numbers(groups: Labels, rows: Array | None, canon: Canon) -> tuple[Array, int]:
    """Each scored cell's group, numbered by first appearance; and how many groups those are."""
    assert groups.codes is not None
    codes = groups.codes.astype(np.int32) - groups.first if abs(groups.first) < 2**30 else groups.codes - groups.first
    codes = (codes if rows is None else np.append(codes, -1)[rows])[canon.rows]
    if (without := np.append(groups.missing, True)[codes]).any():
        raise InputError(f"{without.sum():,} of the scored cells have no group: give each one, or leave them out")
    numbers, found = pd.factorize(codes)
    if len(found) < _LEAST_GROUPS:
        raise InputError(f"error bars by group need at least {_LEAST_GROUPS} groups, but there are {len(found)}")
    return numbers.astype(np.uint32), len(found)


def split(
    target: Target, canon: Canon, n_splits: int, seed: int, groups: tuple[Labels, Array | None] | None, budget: Budget
) -> Halves:
    """`groups` are labels that are not to be divided, with each cell's row among them."""
    rng = np.random.default_rng([seed, _SPLITS])
    n_words = -(-n_splits // SPLITS_PER_WORD)
    cells = len(target.codes)
    strata = len(target.sizes) if target.membership is None else target.membership.shape[0]
    budget.hold(4 * cells * n_words, "splitting the cells", meanwhile=24 * cells + 16 * SPLITS_PER_WORD * strata)
    codes = target.codes[canon.rows]
    numbers, n_groups = (None, 0) if groups is None else _group_numbers(*groups, canon)
    words = np.zeros((n_words, cells), np.uint32)
    seconds = []
    digest = hashlib.sha256(canon.digest)
    for row in words:
        seeds = rng.integers(2**32, size=SPLITS_PER_WORD, dtype=np.uint32)
        dealt = (
            deal_halves(codes, strata, seeds)
            if numbers is None
            else deal_halves(np.zeros(n_groups, np.uint16), 1, seeds)[numbers]
        )
        row[canon.rows] = dealt
        digest.update(dealt.data)
        seconds.append(_per_class(target, count_second_halves(codes, strata, dealt)))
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
