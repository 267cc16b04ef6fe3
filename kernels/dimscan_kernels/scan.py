"""Put the stages together for a workload, and run them on block after block of columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .measures.measure import Measure
from .measures.smi import smi_from_table
from .order.bins import place_quantile_bins, place_uniform_bins, read_cuts
from .order.ranking import Ranker, Rankings, SortedKeys
from .order.sorting import Cargo, Sorting, Values
from .order.views import BOTH_SIGNS, NEGATIVE, POSITIVE, Field, Selecting, look_up
from .runtime.stages import Call, Schedule
from .scratch import Scratch
from .tally.histogram import Histogram
from .tally.members import Classes, Lister
from .tally.membership import Membership


class LabelColumn(NamedTuple):
    classes: Classes
    cells: int  # that it scores
    membership: Membership | None
    code_type: np.dtype
    field: Field  # where in an item its code lies
    by_row: Array | None  # its codes, where the items are row numbers


class Workload(NamedTuple):
    """What is the same for all blocks of a matrix."""

    cargo: Cargo
    label_columns: Sequence[LabelColumn]
    measures: Sequence[Measure]
    binning: str | None  # None if no measure needs bins
    thresholds: bool
    split_signs: bool

    def needs_own_view(self, column: LabelColumn) -> bool:
        return self.split_signs or column.cells < self.cargo.used

    def extent(self, length: int, most_bins: int, key_type: np.dtype) -> "Extent":
        classes = [column.classes for column in self.label_columns]
        entries, count = max([int(own.list_starts[-1]) for own in classes]), max([len(own.sizes) for own in classes])
        views = any(map(self.needs_own_view, self.label_columns))
        return Extent(length, most_bins, key_type, self.cargo.items.dtype, entries, count, views)


class Extent(NamedTuple):
    """All that the size of the scratch memory depends on."""

    length: int  # the most stored values in a column
    most_bins: int
    key_type: np.dtype
    item_type: np.dtype
    entries: int  # in the member lists of one label column
    classes: int
    has_views: bool


class BlockResult(NamedTuple):
    """One label column's results for a block, each with the axes (column, sign, class) last."""

    scores: Array  # per measure
    rising: Array
    beside_cut: Array  # the bits of the values below and above each cut


class Scanner(ABC):
    """A route from values to scores, with scratch memory that is allocated once."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self._not_finite = np.zeros(1, np.bool_)

    @abstractmethod
    def _calls(
        self, work: Workload, values: Values, rows: Array | None, n_bins: Array, out: list[BlockResult], shared: bool
    ) -> list[Call]:
        """`shared` says that a column will be run in several parts."""

    def scan(
        self,
        work: Workload,
        values: Values,
        rows: Array | None,
        n_bins: Array,
        slots: int,
        sharers: int,
        parts: int,
        threads: int,
    ) -> list[BlockResult] | None:
        """None if a scored cell is not finite. `slots` threads take whole columns, or `sharers` the parts of one."""
        count = len(values.starts) - 1
        shapes = [(count, 1 + work.split_signs, len(own.classes.sizes)) for own in work.label_columns]
        out = [
            BlockResult(
                np.full((len(work.measures), *shape), np.nan),
                np.empty(shape, np.bool_),
                np.zeros((2 * work.thresholds, *shape), values.bits.dtype),
            )
            for shape in shapes
        ]
        # Columns that would leave threads idle are shared instead.
        whole = count if sharers == 1 else count - count % slots if slots > 1 else 0
        if whole:
            Schedule(self._calls(work, values, rows, n_bins, out, shared=False), threads).run(slots, range(whole))
        if whole < count:
            schedule = Schedule(self._calls(work, values, rows, n_bins, out, shared=True), threads)
            for column in range(whole, count):
                schedule.run_shared(sharers, column, parts)
        return None if self._not_finite[0] else out


class SortingScanner(Scanner):
    """Sorts each column once, for all label columns and both signs."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        super().__init__(extent, scratch)
        self._sorting = Sorting(scratch, extent.length, extent.key_type, extent.item_type)
        self._ranker, self._lister = Ranker(scratch, extent.most_bins), Lister(scratch, extent.entries, extent.classes)
        if extent.has_views:
            self._selecting = Selecting(scratch, extent.length, extent.key_type)

    def _calls(
        self, work: Workload, values: Values, rows: Array | None, n_bins: Array, out: list[BlockResult], shared: bool
    ) -> list[Call]:
        ordered, rankings = self._sorting.sorted, self._ranker.rankings(values)
        calls = self._sorting.calls(values, rows, work.cargo, work.split_signs)
        columns = list(zip(work.label_columns, out, strict=True))
        # The label columns that score every sorted cell share one ranking.
        if whole := [(column, own) for column, own in columns if not work.needs_own_view(column)]:
            keys = SortedKeys(ordered.keys, ordered.notes, values.kind)
            calls += self._rank(work, keys, work.cargo.used, n_bins, rankings)
        for column, own in whole:
            codes = ordered.items
            if len(columns) > 1:
                codes = self._sorting.spare_items.view(column.code_type)
                calls.append(look_up(ordered, column.field, column.by_row, codes))
            calls += self._measure(work, column, codes, keys, rankings, own, 0, shared)
        signs = (POSITIVE, NEGATIVE) if work.split_signs else (BOTH_SIGNS,)
        for column, own in [(column, own) for column, own in columns if work.needs_own_view(column)]:
            view = self._selecting.view(self._sorting.spare_items.view(column.code_type))
            keys = SortedKeys(view.keys, view.notes, values.kind)
            for place, sign in enumerate(signs):
                calls += self._selecting.calls(ordered, sign, column.field, column.by_row, view)
                calls += self._rank(work, keys, column.cells, n_bins, rankings)
                calls += self._measure(work, column, view.items, keys, rankings, own, place, shared)
        return calls

    def _rank(self, work: Workload, keys: SortedKeys, cells: int, n_bins: Array, rankings: Rankings) -> list[Call]:
        calls = self._ranker.calls(keys, cells, rankings, self._not_finite)
        if work.binning == "uniform":
            calls.append(place_uniform_bins(keys, n_bins, rankings))
        elif work.binning == "quantile":
            calls.append(place_quantile_bins(n_bins, rankings))
        return calls

    def _measure(
        self,
        work: Workload,
        column: LabelColumn,
        codes: Array,
        keys: SortedKeys,
        rankings: Rankings,
        out: BlockResult,
        sign: int,
        shared: bool,
    ) -> list[Call]:
        classes, lists = column.classes, self._lister.lists
        calls = self._lister.calls(codes, classes, column.membership, rankings, out.rising, sign, shared)
        for measure, scores in zip(work.measures, out.scores, strict=True):
            calls.append(measure(classes, rankings, lists, scores, sign))
        if work.thresholds:
            calls.append(read_cuts(keys, rankings, lists.totals, sign, out.beside_cut))
        return calls


class CountingScanner(Scanner):
    """SMI alone, without directions: it counts cells by class and bin, and needs no sort."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        super().__init__(extent, scratch)
        self._histogram = Histogram(scratch, extent.classes, extent.most_bins)

    def _calls(
        self, work: Workload, values: Values, rows: Array | None, n_bins: Array, out: list[BlockResult], shared: bool
    ) -> list[Call]:
        histogram, (column,) = self._histogram, work.label_columns
        return [
            *histogram.calls(values, work.cargo.items, n_bins, self._not_finite, shared),
            smi_from_table(histogram.tables, n_bins, column.classes.sizes, column.cells, out[0].scores[0]),
        ]
