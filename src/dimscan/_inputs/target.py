"""Which cells and classes of a label column are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.codes import count_codes, renumber

from .._core.options import Selection
from .._messages import InputError
from .labels import Labels, is_among


class NothingToSeparate(InputError):
    pass


class NoCellsLeft(NothingToSeparate):
    pass


@dataclass(frozen=True, eq=False)
class Halves:
    """Splits of a target's cells into two."""

    words: Array  # rows x cells, with a bit for each split that is set in its second half
    sizes: Array  # splits x 2 x the target's sizes
    n_cells: Array  # splits x 2
    n_units: Array  # for each class, the independent cells or equally large groups that it is worth
    freedom: float  # the degrees of freedom of an error from these splits
    digest: str  # equal where the same cells are split in the same ways


@dataclass(frozen=True, eq=False)
class Target:
    """A label column, lined up with the matrix."""

    classes: pd.Index  # those that are reported
    sizes: Array  # one for each of them, then one for the cells in none of them
    codes: Array  # per cell: its class, or its row of `membership`; the type's largest value if it is left out
    n_cells: int
    n_unlabelled: int
    membership: Any = None  # CSR, where a cell can be in several classes
    halves: Halves | None = None  # that are to be scored too
    shuffled_classes: int = 0  # if its classes are random draws: how many real ones they stand for
    recoding: Array | None = None  # if `codes` only number the cells' groups: each group's code

    @property
    def n_codes(self) -> int:
        return len(self.sizes) if self.membership is None else int(self.membership.shape[0])

    @property
    def scored(self) -> Array:
        return np.asarray(self.codes != np.iinfo(self.codes.dtype).max)

    @property
    def nbytes(self) -> int:
        if self.recoding is not None:  # the rest is shared with other targets
            return self.recoding.nbytes
        rows = self.membership
        return self.codes.nbytes + (0 if rows is None else 5 * rows.nnz + 8 * rows.shape[0])

    @property
    def identity(self) -> tuple[Any, ...]:
        words = self.halves and self.halves.words
        return self.codes, self.sizes, self.membership, words, self.shuffled_classes, self.recoding

    def members(self, code: int) -> Array:
        """Which of the scored cells are in a class."""
        codes = self.codes[self.scored]
        return np.asarray(
            codes == code if self.membership is None else self.membership[:, [code]].toarray()[codes, 0] != 0
        )


def class_counts(target: Target, per_code: Array) -> Array:
    """From counts with a row for each code, those with a row for each of `target.sizes`."""
    if target.membership is None:
        return per_code
    return np.concatenate([target.membership.T.astype(np.int64) @ per_code, 0 * per_code[:1]])


def sharing_codes(targets: Sequence[Target]) -> dict[int, Target]:
    """One of the targets for each array of codes, by its id. The shuffles of whole groups all have the same."""
    return {id(target.codes): target for target in targets}


@dataclass(frozen=True)
class Scope:
    """Which of a label column's cells and classes count."""

    rows: Array | None  # each cell's row among the labels, or -1; None where they line up
    mask: Array | None
    selection: Selection
    keep_unused: bool  # report declared classes that have no cells


def make_target(labels: Labels, scope: Scope, threads: int) -> Target:
    ignored = labels.missing | is_among(labels.classes, scope.selection.ignore_labels)
    rows = scope.rows
    if labels.codes is not None:
        codes = labels.codes
    else:
        counts = np.diff(labels.membership.indptr)
        if counts.max(initial=0) > 1:
            return _overlapping(labels, ignored, scope)
        codes = np.full(len(counts), len(labels.classes), np.int32)
        codes[counts == 1] = labels.membership.indices
    if rows is not None:
        codes = codes.astype(np.int64 if labels.first - 1 < np.iinfo(codes.dtype).min else codes.dtype, copy=False)[
            rows
        ]
        codes[rows < 0] = labels.first - 1
    return _exclusive(labels, codes, ignored, scope, threads)


def code_type(count: int) -> np.dtype:
    return np.dtype(np.uint16 if count < 1 << 16 else np.uint32)


def _reported(labels: Labels, sizes: Array, ignored: Array, n_cells: int, scope: Scope) -> Array:
    if not n_cells:
        raise NoCellsLeft("no cells are left to score: all are unlabelled, ignored or masked out")
    least = scope.selection.min_cells
    reported = ~ignored & (sizes >= (0 if scope.keep_unused and labels.declared else least))
    if not ((sizes > 0) & (sizes < n_cells))[reported].any():
        large = f" of at least {least} cells" if least > 1 else ""
        raise NothingToSeparate(f"no class{large} has both members and non-members, so there is nothing to separate")
    return np.asarray(reported)


def _exclusive(labels: Labels, codes: Array, ignored: Array, scope: Scope, threads: int) -> Target:
    mask = scope.mask
    # Counted: the missing, each class, and the cells of a 0/1 matrix that are in no class.
    counts = count_codes(codes if mask is None else codes[mask], labels.first - 1, len(labels.classes) + 2, threads)
    sizes = np.where(ignored, 0, counts[1:-1])
    n_cells = int(sizes.sum() + counts[-1])
    reported = _reported(labels, sizes, ignored, n_cells, scope)
    rest = int(np.count_nonzero(reported))
    dtype = code_type(rest + 1)
    left_out = (1 << 8 * dtype.itemsize) - 1
    table = np.full(len(counts), rest, dtype)
    table[0] = left_out
    table[1:-1][ignored] = left_out
    table[1:-1][reported] = np.arange(rest)
    codes = renumber(codes, labels.first - 1, table, threads)
    if mask is not None:
        codes[~mask] = left_out
    kept = sizes[reported].tolist()
    classes = labels.classes if rest == len(reported) else labels.classes[reported]
    return Target(classes, np.array([*kept, n_cells - sum(kept)]), codes, n_cells, int(counts.sum()) - n_cells)


def _overlapping(labels: Labels, ignored: Array, scope: Scope) -> Target:
    membership = labels.membership if scope.rows is None else labels.membership[scope.rows]
    scored = np.ones(membership.shape[0], bool) if scope.mask is None else scope.mask.copy()
    chosen = int(scored.sum())
    if scope.rows is not None:
        scored &= scope.rows >= 0
    if ignored.any():
        scored &= np.diff(membership[:, ignored].indptr) == 0
    n_cells = int(scored.sum())
    sizes = np.bincount((membership if scored.all() else membership[scored]).indices, minlength=len(labels.classes))
    reported = _reported(labels, sizes, ignored, n_cells, scope)
    codes, membership = _distinct_rows(membership if reported.all() else membership[:, reported])
    codes = codes.astype(code_type(membership.shape[0]))
    codes[~scored] = np.iinfo(codes.dtype).max
    return Target(labels.classes[reported], np.append(sizes[reported], 0), codes, n_cells, chosen - n_cells, membership)


def _distinct_rows(membership: Any) -> tuple[Array, Any]:
    """Each cell's row in a matrix without repeats, which stays in cache.

    A row's fingerprint has a bit for each of the first 64 classes, and adds a random number for each further one.
    """
    weights = np.random.default_rng(0).integers(2**64, size=membership.shape[1], dtype=np.uint64)
    weights[:64] = 1 << np.arange(len(weights[:64]), dtype=np.uint64)
    codes, patterns = pd.factorize(membership.astype(np.uint64) @ weights)
    examples = np.empty(len(patterns), np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, membership[examples]
