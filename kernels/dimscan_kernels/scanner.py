"""What every route shares: running its stages on block after block of columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .arrays import Array
from .order.bins import place_bins
from .order.ranking import Ranker, Rankings, SortedKeys
from .order.sorting import Sorted, Sorting, Values
from .order.views import Selecting
from .runtime.stages import Call, Schedule
from .scratch import Scratch
from .workload import Extent

Work = TypeVar("Work")
Out = TypeVar("Out")


class Sharing(NamedTuple):
    """How threads divide the work."""

    slots: int  # threads that each take whole columns
    sharers: int  # threads that share a column which is scored alone
    parts: int  # of such a column
    threads: int  # that the call has, and as many processes may compile


@dataclass(slots=True)
class Block(Generic[Work, Out]):
    work: Work
    values: Values
    rows: Array | None
    n_bins: Array
    out: list[Out]
    not_finite: Array  # its one value is set if a scored cell is not finite
    shared: bool = False  # whether a column will be run in several parts


class Scanner(ABC, Generic[Work, Out]):
    """A route from values to results, with scratch memory that is allocated once."""

    @abstractmethod
    def __init__(self, extent: Extent, scratch: Scratch) -> None: ...

    @abstractmethod
    def _blank(self, work: Work, count: int, parts: int, key_type: np.dtype) -> list[Out]: ...

    @abstractmethod
    def _calls(self, block: Block[Work, Out]) -> list[Call]: ...

    def _run_whole(self, block: Block[Work, Out], slots: int, columns: range, threads: int) -> None:
        Schedule(self._calls(block), threads).run(slots, columns)

    def scan(self, work: Work, values: Values, rows: Array | None, n_bins: Array, sharing: Sharing) -> list[Out] | None:
        """None if a scored cell is not finite."""
        count, (slots, sharers, parts, threads) = len(values.starts) - 1, sharing
        out = self._blank(work, count, parts, values.bits.dtype)
        block = Block(work, values, rows, n_bins, out, np.zeros(1, np.bool_))
        # Columns that would leave threads idle are shared instead.
        whole = count if sharers == 1 else count - count % slots if slots > 1 else 0
        if whole:
            self._run_whole(block, slots, range(whole), threads)
        if whole < count:
            schedule = Schedule(self._calls(replace(block, shared=True)), threads)
            for column in range(whole, count):
                schedule.run_shared(sharers, column, parts)
        return None if block.not_finite[0] else out


class Ordering:
    """The scratch to sort a column, to take views of it, and to rank those."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self.sorting = Sorting(scratch, extent.length, extent.key_type, extent.item_type)
        self.ranker = Ranker(scratch, extent.most_bins)
        if extent.has_views:
            self.selecting = Selecting(scratch, extent.length, extent.key_type)

    def rank(
        self, block: Block[Any, Any], view: Sorted, cells: int, binning: str | None, rankings: Rankings
    ) -> list[Call]:
        keys = SortedKeys(view.keys, view.notes, block.values.kind)
        ranking = self.ranker.calls(keys, cells, rankings, block.not_finite)
        return ranking + place_bins(binning, keys, block.n_bins, rankings)
