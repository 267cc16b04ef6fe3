"""The stages that hold each column against whole factors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .order.ranking import SortedKeys
from .order.sorting import Cargo
from .order.views import Field, signs_of
from .runtime.stages import Call
from .scanner import Block, Ordering, Scanner
from .scratch import Scratch
from .tally.moments import Covariates, Moments, add_moments
from .workload import Extent

LEFT_OUT = 2**32 - 1
_WHOLE_ITEM = Field(0, LEFT_OUT)


class Group(NamedTuple):
    """Factors that are known in the same cells, and so share a ranking."""

    covariates: Covariates
    levels: int
    cells: int
    rows: Array  # per cell its own number, or `LEFT_OUT`


class FactorWorkload(NamedTuple):
    cargo: Cargo  # of row numbers
    groups: Sequence[Group]
    binning: str
    most_bins: int  # that can hold cells
    split_signs: bool

    def needs_own_view(self, group: Group) -> bool:
        return self.split_signs or group.cells < self.cargo.used

    def extent(self, length: int, key_type: np.dtype) -> Extent:
        has_views = any(map(self.needs_own_view, self.groups))
        return Extent(length, self.most_bins, key_type, self.cargo.items.dtype, 0, 0, has_views, False)


class FactorScanner(Scanner[FactorWorkload, Moments]):
    """Sorts each column once for all factors."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self._ordering = Ordering(extent, scratch)

    def _blank(self, work: FactorWorkload, count: int, parts: int, key_type: np.dtype) -> list[Moments]:
        shape = count, 1 + work.split_signs, parts
        return [Moments.blank(shape, work.most_bins, own.levels, own.covariates.continuous) for own in work.groups]

    def _calls(self, block: Block[FactorWorkload, Moments]) -> list[Call]:
        work, ordering, ordered = block.work, self._ordering, self._ordering.sorting.sorted
        calls = ordering.sorting.calls(block.values, block.rows, work.cargo, work.split_signs)
        rankings = ordering.ranker.rankings(block.values)
        for group, out in zip(work.groups, block.out, strict=True):
            for place, sign in enumerate(signs_of(work.split_signs)):
                view = ordered
                if work.needs_own_view(group):
                    view = ordering.selecting.view(ordering.sorting.spare_items)
                    calls += ordering.selecting.calls(ordered, sign, _WHOLE_ITEM, group.rows, view)
                calls += ordering.rank(block, view, group.cells, work.binning, rankings)
                keys = SortedKeys(view.keys, view.notes, block.values.kind)
                calls.append(add_moments(keys, view.items, rankings, group.covariates, place, out))
        return calls
