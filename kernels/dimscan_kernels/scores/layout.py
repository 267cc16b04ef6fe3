"""The arrays that the scoring kernels read and write."""

from typing import NamedTuple

import numpy as np

from ..jit import Array
from .partition import MAX_BUCKETS, cell_count

# Planes of `Results.scores`.
METRICS = ("SMI", "SPN", "BMMI", "ASC", "AUROC")
SMI, SPN, BMMI, ASC, AUROC = range(5)
_PADDING = 32  # keeps small per-thread rows on cache lines of their own


class Columns(NamedTuple):
    """A block of columns, end to end. The kernels overwrite `bits`."""

    bits: Array  # int32 or int64 view of the values
    starts: Array  # column j is bits[starts[j]:starts[j + 1]]
    rows: Array  # uint32 row of each value; empty for dense columns
    n_bins: Array  # per column
    kind: int  # see `keys`


class Targets(NamedTuple):
    """One or more label columns. The largest value of `items` or `codes` means that a cell is left out."""

    items: Array  # per cell, what travels with its key: its class, or its row
    codes: Array  # (label columns, cells) classes by row; no columns where `items` needs no look-up
    row_starts: Array  # a 0/1 matrix in CSR form; empty for labels
    row_classes: Array
    cells: Array  # per label column, the cells scored
    class_starts: Array  # label column t owns classes class_starts[t]:class_starts[t + 1]
    sizes: Array  # per class
    list_starts: Array  # per class, where its member list begins
    used: int  # cells that at least one label column scores


class Request(NamedTuple):
    """What to compute. The rank sums are always computed."""

    smi: bool
    spn: bool
    bmmi: bool
    quantile: bool
    signs: int  # 2 to score the positive and the negative part of each column, else 1


class Results(NamedTuple):
    scores: Array  # (metrics, columns x signs, classes)
    beside_cut: Array  # (2, columns x signs, classes) bits of the values below and above BMMI's cut
    not_finite: Array  # (columns, label columns)


class Scratch(NamedTuple):
    """Working memory: a slot for each column in flight, and within it a row for each part of the column."""

    keys: Array
    items: Array
    spare_items: Array
    members: Array
    grid: Array
    histograms: Array
    bucket_of: Array
    bucket_cursors: Array
    bucket_bounds: Array
    kept: Array
    selected: Array
    counts: Array
    cursors: Array
    spreads: Array
    bin_ends: Array


def scratch_shapes(
    slots: int, parts: int, length: int, key_type: np.dtype, targets: Targets, n_bins: int
) -> list[tuple[tuple[int, ...], np.dtype]]:
    """The shape and type of each field of `Scratch`, for columns of up to `length` stored values."""
    cells = cell_count(length) + _PADDING
    classes = int(np.diff(targets.class_starts).max()) + _PADDING
    entries = int((targets.list_starts + targets.sizes).max())
    u16, u32, i64 = np.dtype(np.uint16), np.dtype(np.uint32), np.dtype(np.int64)
    return [
        ((slots, length), key_type),
        ((slots, length), targets.items.dtype),
        ((slots, length), targets.items.dtype),
        ((slots, entries), i64),
        ((slots, _PADDING), i64),
        ((slots, parts, cells), u32),
        ((slots, cells), u16),
        ((slots, parts, MAX_BUCKETS + _PADDING), u32),
        ((slots, MAX_BUCKETS), i64),
        ((slots, parts), i64),
        ((slots, parts), i64),
        ((slots, parts, classes), i64),
        ((slots, parts, classes), i64),
        ((slots, parts), np.dtype(np.float64)),
        ((slots, n_bins + _PADDING), i64),
    ]
