"""Which cells and classes of a label column are scored."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.codes import count_codes, renumber
from dimscan_kernels.jit import Array

from .labels import Labels


@dataclass(frozen=True)
class Selection:
    ignore_labels: Sequence[Hashable] = ()
    min_cells: int = 1
    keep_unused: bool = False


@dataclass(frozen=True)
class Target:
    """A label column, lined up with the matrix."""

    classes: pd.Index  # those that are reported
    sizes: Array  # one for each of them, then one for the cells in none of them
    codes: Array  # per cell: its class, or its row of `membership`; the type's largest value if it is left out
    n_cells: int
    n_unlabelled: int
    membership: Any = None  # CSR, where a cell can be in several classes

    @property
    def scored(self) -> Array:
        return np.asarray(self.codes != np.iinfo(self.codes.dtype).max)

    def members(self, code: int) -> Array:
        """Which of the scored cells are in a class."""
        codes = self.codes[self.scored]
        return np.asarray(
            codes == code if self.membership is None else self.membership[:, [code]].toarray()[codes, 0] != 0
        )


def is_among(classes: pd.Index, labels: Sequence[Hashable]) -> Array:
    """Also by their text, since a command line cannot tell 3 or 3.0 from "3"."""
    if not labels:
        return np.zeros(len(classes), bool)
    texts = [str(label) for label in labels]
    found = np.asarray(classes.isin(labels) | classes.astype(str).isin(texts))
    return (
        np.asarray(found | classes.isin(pd.to_numeric(texts, errors="coerce"))) if classes.dtype.kind == "f" else found
    )


def make_target(labels: Labels, rows: Array | None, mask: Array | None, selection: Selection, threads: int) -> Target:
    """`rows` puts the labels in the matrix's order; `mask` picks cells."""
    ignored = is_among(labels.classes, selection.ignore_labels)
    if labels.codes is None:
        membership = labels.membership if rows is None else labels.membership[rows]
        if np.diff(membership.indptr).max(initial=0) > 1:
            return _overlapping(labels, membership, ignored, mask, selection)
        codes = np.full(membership.shape[0], len(labels.classes), np.int32)
        codes[np.diff(membership.indptr) == 1] = membership.indices
        return _exclusive(replace(labels, codes=codes), codes, ignored, mask, selection, threads)
    return _exclusive(labels, labels.codes if rows is None else labels.codes[rows], ignored, mask, selection, threads)


def _code_type(count: int) -> np.dtype:
    return np.dtype(np.uint16 if count <= np.iinfo(np.uint16).max else np.uint32)


def _reported(labels: Labels, sizes: Array, n_cells: int, selection: Selection) -> Array:
    if not n_cells:
        raise ValueError("no cells are left to score: all are unlabelled, ignored or masked out")
    reported = sizes >= (0 if selection.keep_unused and labels.declared else selection.min_cells)
    if not ((sizes > 0) & (sizes < n_cells))[reported].any():
        large = f" of at least {selection.min_cells} cells" if selection.min_cells > 1 else ""
        raise ValueError(f"no class{large} has both members and non-members, so there is nothing to separate")
    return np.asarray(reported)


def _exclusive(
    labels: Labels, codes: Array, ignored: Array, mask: Array | None, selection: Selection, threads: int
) -> Target:
    # Counted: the missing, each class, and the cells of a 0/1 matrix that are in no class.
    counts = count_codes(codes if mask is None else codes[mask], labels.first - 1, len(labels.classes) + 2, threads)
    sizes = np.where(ignored, 0, counts[1:-1])
    n_cells = int(sizes.sum() + counts[-1])
    reported = _reported(labels, sizes, n_cells, selection)
    rest = int(reported.sum())
    dtype = _code_type(rest + 1)
    left_out = np.iinfo(dtype).max
    table = np.where(ignored, left_out, np.where(reported, reported.cumsum() - 1, rest))
    codes = renumber(codes, labels.first - 1, np.concatenate([[left_out], table, [rest]]).astype(dtype), threads)
    if mask is not None:
        codes[~mask] = left_out
    sizes = np.append(sizes[reported], n_cells - sizes[reported].sum())
    return Target(labels.classes[reported], sizes, codes, n_cells, int(counts.sum()) - n_cells)


def _overlapping(labels: Labels, membership: Any, ignored: Array, mask: Array | None, selection: Selection) -> Target:
    scored = np.ones(membership.shape[0], bool) if mask is None else mask.copy()
    chosen = int(scored.sum())
    if ignored.any():
        scored &= np.diff(membership[:, ignored].indptr) == 0
    n_cells = int(scored.sum())
    sizes = np.bincount((membership if scored.all() else membership[scored]).indices, minlength=len(labels.classes))
    reported = _reported(labels, sizes, n_cells, selection)
    codes, membership = _distinct_rows(membership if reported.all() else membership[:, reported])
    codes = codes.astype(_code_type(membership.shape[0]))
    codes[~scored] = np.iinfo(codes.dtype).max
    return Target(labels.classes[reported], np.append(sizes[reported], 0), codes, n_cells, chosen - n_cells, membership)


def _distinct_rows(membership: Any) -> tuple[Array, Any]:
    """Each cell's row in a matrix without repeats, which stays in cache. Rows are told apart by their bits."""
    if membership.shape[1] > 64:
        return np.arange(membership.shape[0]), membership
    codes, patterns = pd.factorize(
        membership.astype(np.uint64) @ (1 << np.arange(membership.shape[1], dtype=np.uint64))
    )
    examples = np.empty(len(patterns), np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, membership[examples]
