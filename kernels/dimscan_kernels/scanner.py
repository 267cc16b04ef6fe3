"""What every route shares: running its kernels on batch after batch of a block of columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from .arrays import Array
from .batches import ColumnBatch, Sharing, batches
from .order.bins import place_bins
from .order.few_values import may_have_few
from .order.ranking import Ranker, Rankings, SortedKeys
from .order.sorting import Sorted, Sorter, Values
from .order.views import Selector
from .scratch import ScratchMemory
from .threads import using_threads
from .workload import Extent

Work = TypeVar("Work")
Out = TypeVar("Out")


@dataclass
class Scan(Generic[Work, Out]):
    """One block of columns, what is to be done with it, and where the results go."""

    work: Work
    values: Values
    n_bins: Array  # per column
    out: list[Out]
    not_finite: Array  # its one value is set if a scored cell is not finite
    tries_tables: bool  # whether columns may be counted instead of sorted

    def keys_of(self, view: Sorted) -> SortedKeys:
        return SortedKeys(view.keys, view.notes, self.values.kind)


class Scanner(ABC, Generic[Work, Out]):
    """A route from values to results, with scratch memory that is allocated once."""

    def __init__(self, extent: Extent, scratch: ScratchMemory) -> None:
        self._extent = extent
        self._capacity = scratch.capacity

    @abstractmethod
    def _blank(self, work: Work, count: int) -> list[Out]:
        """Room for the results of so many columns."""

    @abstractmethod
    def _scan_batch(self, scan: Scan[Work, Out], batch: ColumnBatch) -> None: ...

    def scan(self, work: Work, values: Values, starts: Array, n_bins: Array, sharing: Sharing) -> list[Out] | None:
        """Column j has the values from `starts[j]` to `starts[j + 1]`. None if a scored cell is not finite."""
        tries_tables = self._extent.has_tables and may_have_few(values.bits, starts)
        scan = Scan(work, values, n_bins, self._blank(work, len(starts) - 1), np.zeros(1, np.bool_), tries_tables)
        with using_threads(max(sharing)):
            for batch in batches(starts, self._capacity, sharing):
                self._scan_batch(scan, batch)
        return None if scan.not_finite[0] else scan.out


class Ordering:
    """The scratch to sort a column, to take views of it, and to rank those."""

    def __init__(self, extent: Extent, scratch: ScratchMemory) -> None:
        self.sorter = Sorter(scratch, extent.length, extent.key_type, extent.item_type)
        self.ranker = Ranker(scratch, extent.most_bins)
        if extent.has_views:
            self.selector = Selector(scratch, extent.key_type)

    def rank(self, scan: Scan[Any, Any], batch: ColumnBatch, view: Sorted, cells: int) -> Rankings:
        """With the bins that the work asks for."""
        keys = scan.keys_of(view)
        rankings = self.ranker.rank(batch, scan.values, keys, cells, scan.not_finite)
        place_bins(batch, scan.work.binning, keys, scan.n_bins, rankings)
        return rankings
