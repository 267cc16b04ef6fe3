"""What a scan is asked to do, and what it gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .order.ranking import Rankings
from .order.sorting import SortPayload
from .order.views import CodeSource
from .tally.members import Classes, Lists
from .tally.membership import Membership

_WORTH_TABLES = 1 << 17
Measure = Callable[[Array, Rankings, Lists, Array], None]  # a kernel in `measures/`


class Population(NamedTuple):
    """Cells that are scored together: all that a label column has, or half of them."""

    classes: Classes
    cells: int


class LabelColumn(NamedTuple):
    whole: Population
    membership: Membership | None
    classes_per_cell: int  # at most
    codes: Array  # by row
    source: CodeSource
    with_directions: bool  # whether it also gets AUROC, thresholds and a check of its bins
    halves: Sequence[tuple[Population, Population]]  # of each split, which needs the items to be row numbers
    half_words: Sequence[Array]  # by row, a bit for each split that is set in its second half
    recoding: CodeSource | None  # if `codes` and `source` only give a cell's group: from that to its code


class Extent(NamedTuple):
    """All that the size of the scratch memory depends on, besides the capacity of a batch."""

    length: int  # the most stored values in a column
    most_bins: int
    key_type: np.dtype
    item_type: np.dtype
    has_views: bool
    has_halves: bool = False
    has_tables: bool = False  # columns of few values may be counted instead of sorted
    entries: int = 0  # in the member lists of one label column
    classes: int = 0
    classes_per_cell: int = 0


class Workload(NamedTuple):
    """What is the same for all blocks of a matrix."""

    payload: SortPayload
    label_columns: Sequence[LabelColumn]
    measures: Sequence[Measure]
    binning: str | None  # None if no measure needs bins
    thresholds: bool
    split_signs: bool

    def needs_view(self, column: LabelColumn) -> bool:
        return self.split_signs or column.whole.cells < self.payload.used

    def extent(self, length: int, most_bins: int, key_type: np.dtype, values: int) -> Extent:
        """Of a matrix that stores so many `values`."""
        columns = self.label_columns
        has_halves = any(column.halves for column in columns)
        is_recoded = any(column.recoding for column in columns)
        return Extent(
            length,
            most_bins,
            key_type,
            self.payload.items.dtype,
            has_views=any(map(self.needs_view, columns)),
            has_halves=has_halves,
            has_tables=values >= _WORTH_TABLES and not (has_halves or is_recoded or self.split_signs),
            entries=max(int(column.whole.classes.sizes.sum()) for column in columns),
            classes=max(len(column.whole.classes.sizes) for column in columns),
            classes_per_cell=max(column.classes_per_cell for column in columns),
        )


class BlockResult(NamedTuple):
    """One label column's results for a block."""

    scores: Array  # (sign, measure, column, class), with AUROC as one more measure if in detail
    halves: Array  # (split, half, sign, measure, column, class)
    beside_cut: Array  # (sign, 2, column, class): the bits of the values below and above each cut; empty if not wanted
    crowded: Array  # (sign, column): whether one bin of equal width holds nearly all cells

    @classmethod
    def blank(cls, work: Workload, column: LabelColumn, count: int, key_type: np.dtype) -> "BlockResult":
        signs = 1 + work.split_signs
        measures = len(work.measures)
        classes = len(column.whole.classes.sizes)
        return cls(
            np.full((signs, measures + column.with_directions, count, classes), np.nan),
            np.full((len(column.halves), 2, signs, measures, count, classes), np.nan),
            np.zeros((signs * (work.thresholds and column.with_directions), 2, count, classes), key_type),
            np.zeros((signs, count), np.bool_),
        )
