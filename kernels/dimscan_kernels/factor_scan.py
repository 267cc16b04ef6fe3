"""Hold each column against whole factors, by calling one kernel after another on each batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .batches import ColumnBatch
from .order.sorting import SortPayload
from .order.views import CodeSource, signs_of
from .scanner import Ordering, Scan, Scanner
from .scratch import ScratchMemory
from .tally.moments import Covariates, Moments, add_moments
from .workload import Extent

LEFT_OUT = 2**32 - 1


class Group(NamedTuple):
    """Factors that are known in the same cells, and so share a ranking."""

    covariates: Covariates
    levels: int
    cells: int
    rows: Array  # per cell its own number, or `LEFT_OUT`


class FactorWorkload(NamedTuple):
    payload: SortPayload  # of row numbers
    groups: Sequence[Group]
    binning: str
    most_bins: int  # that can hold cells
    split_signs: bool

    def needs_view(self, group: Group) -> bool:
        return self.split_signs or group.cells < self.payload.used

    def extent(self, length: int, key_type: np.dtype) -> Extent:
        return Extent(
            length, self.most_bins, key_type, self.payload.items.dtype, any(map(self.needs_view, self.groups))
        )


class FactorScanner(Scanner[FactorWorkload, Moments]):
    """Sorts each column once for all factors."""

    def __init__(self, extent: Extent, scratch: ScratchMemory) -> None:
        super().__init__(extent, scratch)
        self._ordering = Ordering(extent, scratch)

    def _blank(self, work: FactorWorkload, count: int) -> list[Moments]:
        shape = count, 1 + work.split_signs, self._capacity.parts
        return [
            Moments.blank(shape, work.most_bins, group.levels, group.covariates.continuous) for group in work.groups
        ]

    def _scan_batch(self, scan: Scan[FactorWorkload, Moments], batch: ColumnBatch) -> None:
        work = scan.work
        ordering = self._ordering
        ordered = ordering.sorter.sort(batch, scan.values, work.payload, work.split_signs)
        for group, out in zip(work.groups, scan.out, strict=True):
            for place, sign in enumerate(signs_of(work.split_signs)):
                view = ordered
                if work.needs_view(group):
                    source = CodeSource.of_rows(group.rows)
                    view = ordering.selector.select(batch, ordered, sign, source, ordering.sorter.spare_items)
                rankings = ordering.rank(scan, batch, view, group.cells)
                add_moments(batch.tasks, scan.keys_of(view), view.items, rankings, group.covariates, place, out)
