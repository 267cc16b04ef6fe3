"""The arrays that the scoring kernels read and write."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .partition import MAX_BUCKETS, MAX_CELLS, VALUES_PER_CELL

# Planes of `Results.scores`.
METRICS = ("SMI", "SPN", "BMMI", "ASC", "AUROC")
SMI, SPN, BMMI, ASC, AUROC = range(5)
# Rows of `Scratch.class_integers` and `Scratch.class_reals`.
TALLIES, CURSORS, EXCESS, ENDS, COUNTS, SEEN = range(6)
PAIRS, SHARES = range(2)
SLOT_FIELDS = 4  # the first fields of `Scratch`, which are large and do not depend on the parts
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

    items: Array  # per cell, what travels with its key: its classes as bit fields, or its row
    codes: Array  # (label columns, cells) classes by row; no columns where the items are fields
    fields: Array  # per label column, (shift, mask); a field of all ones means that the cell is left out
    row_starts: Array  # a 0/1 matrix in CSR form; empty for labels
    row_classes: Array
    cells: Array  # per label column, the cells scored
    class_starts: Array  # label column t owns classes class_starts[t]:class_starts[t + 1]
    sizes: Array  # per class
    list_starts: Array  # per class, where its member list begins
    used: int  # cells that at least one label column scores
    item_bits: int  # that the items of those cells need


class Request(NamedTuple):
    """What to compute. Sorting always gives the rank sums too."""

    smi: bool
    spn: bool
    bmmi: bool
    quantile: bool
    sort: bool  # False for SMI alone, from a histogram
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
    notes: Array
    histograms: Array
    bucket_of: Array
    bucket_cursors: Array
    bucket_bounds: Array
    bucket_regions: Array
    kept: Array
    selected: Array
    class_integers: Array
    class_reals: Array
    spreads: Array
    bin_ends: Array


def scratch_shapes(
    slots: int, parts: int, length: int, key_type: np.dtype, targets: Targets, request: Request, n_bins: int
) -> list[tuple[tuple[int, ...], np.dtype]]:
    """The shape and type of each field of `Scratch`, for columns of up to `length` stored values."""
    cells = min(length // VALUES_PER_CELL, MAX_CELLS) + 2 * _PADDING
    classes = max(stop - start for start, stop in pairwise(targets.class_starts.tolist())) + _PADDING
    entries = int((targets.list_starts + targets.sizes).max())
    if not request.sort:
        length, entries, cells = 0, 0, (len(targets.sizes) + 1) * n_bins + _PADDING
    u16, u32, i64 = np.dtype(np.uint16), np.dtype(np.uint32), np.dtype(np.int64)
    return [
        ((slots, length), key_type),
        ((slots, length), targets.items.dtype),
        ((slots, length), targets.items.dtype),
        ((slots, entries), u32),
        ((slots, _PADDING), i64),
        ((slots, parts, cells), u32),
        ((slots, cells), u16),
        ((slots, parts, MAX_BUCKETS + _PADDING), u32),
        ((slots, MAX_BUCKETS), i64),
        ((slots, MAX_BUCKETS), i64),
        ((slots, parts), i64),
        ((slots, parts), i64),
        ((slots, parts, 6, classes), i64),
        ((slots, parts, 2, classes), np.dtype(np.float64)),
        ((slots, parts), np.dtype(np.float64)),
        ((slots, n_bins + _PADDING), i64),
    ]
