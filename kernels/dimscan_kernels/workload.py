"""What a scan is asked to do, and what it gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .measures.measure import Measure
from .order.sorting import Cargo
from .order.views import Field
from .tally.members import Classes
from .tally.membership import Membership

_WORTH_TABLES = 1 << 17


class Population(NamedTuple):
    """Cells that are scored together: all that a label column has, or half of them."""

    classes: Classes
    cells: int


class LabelColumn(NamedTuple):
    whole: Population
    membership: Membership | None
    codes: Array  # by row
    field: Field  # where in an item its code lies
    by_row: Array | None  # its codes, where the items are row numbers
    in_detail: bool  # whether it also gets AUROC, thresholds and a check of its bins
    halves: Sequence[tuple[Population, Population]]  # of each split, which needs the items to be row numbers
    half_words: Sequence[Array]  # by row, a bit for each split that is set in its second half


class Extent(NamedTuple):
    """All that the size of the scratch memory depends on."""

    length: int  # the most stored values in a column
    most_bins: int
    key_type: np.dtype
    item_type: np.dtype
    entries: int  # in the member lists of one label column
    classes: int
    has_views: bool
    has_halves: bool
    has_tables: bool = False  # columns of few values may be counted instead of sorted


class Workload(NamedTuple):
    """What is the same for all blocks of a matrix."""

    cargo: Cargo
    label_columns: Sequence[LabelColumn]
    measures: Sequence[Measure]
    binning: str | None  # None if no measure needs bins
    thresholds: bool
    split_signs: bool

    def needs_own_view(self, column: LabelColumn) -> bool:
        return self.split_signs or column.whole.cells < self.cargo.used

    def extent(self, length: int, most_bins: int, key_type: np.dtype, values: int) -> Extent:
        """Of a matrix that stores so many `values`."""
        entries, classes, views, halves = 0, 0, False, False
        for column in self.label_columns:
            sizes, list_starts, _ = column.whole.classes
            entries, classes = max(entries, int(list_starts[-1])), max(classes, len(sizes))
            views, halves = views or self.needs_own_view(column), halves or bool(column.halves)
        tables = values >= _WORTH_TABLES and not (halves or self.split_signs)
        return Extent(length, most_bins, key_type, self.cargo.items.dtype, entries, classes, views, halves, tables)


class BlockResult(NamedTuple):
    """One label column's results for a block, each with the axes (column, sign, class) last."""

    scores: Array  # per measure, and then AUROC if in detail
    halves: Array  # per split, half and measure
    beside_cut: Array  # the bits of the values below and above each cut
    crowded: Array  # without the axis of the class: whether one bin of equal width holds nearly all cells

    @classmethod
    def blank(cls, work: Workload, column: LabelColumn, count: int, key_type: np.dtype) -> "BlockResult":
        shape, measures = (count, 1 + work.split_signs, len(column.whole.classes.sizes)), len(work.measures)
        rows = np.full((measures + column.in_detail + 2 * len(column.halves) * measures, *shape), np.nan)
        return cls(
            rows[: measures + column.in_detail],
            rows[measures + column.in_detail :].reshape(-1, 2, measures, *shape),
            np.zeros((2 * (work.thresholds and column.in_detail), *shape), key_type),
            np.zeros(shape[:2], np.bool_),
        )
