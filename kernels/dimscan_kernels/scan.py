"""Put the stages together for a workload, and run them on block after block of columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .arrays import Array
from .measures.auroc import auroc
from .measures.measure import Measure
from .measures.smi import smi_from_table
from .order.bins import note_crowding, place_bins, read_cuts
from .order.few_values import FewValues, may_have_few, most_values, number_values
from .order.halves import SPLITS_PER_WORD, Halving
from .order.ranking import Ranker, Rankings, SortedKeys
from .order.sorting import Sorted, Sorting, Values
from .order.views import Selecting, look_up, signs_of
from .runtime.driver import run_steps
from .runtime.intrinsics import fail_if
from .runtime.stages import Call, Schedule, Steps, Task, stage
from .scratch import Scratch
from .tally.histogram import Histogram
from .tally.members import Lister, add_up
from .tally.table import Table, fill_table, list_table
from .workload import BlockResult, Extent, LabelColumn, Population, Workload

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


_Block = Block[Workload, BlockResult]


class _Scoring(Scanner[Workload, BlockResult]):
    def _blank(self, work: Workload, count: int, parts: int, key_type: np.dtype) -> list[BlockResult]:
        return [BlockResult.blank(work, column, count, key_type) for column in work.label_columns]


@stage
def _count_or_sort(task: Task, few: FewValues, counting: Steps, sorting: Steps) -> None:
    fail_if(run_steps(counting if few.found[task.slot].count else sorting, task))


class SortingScanner(_Scoring):
    """Sorts each column once, for all label columns, both signs and every half."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self._room = most_values(extent.length, extent.classes) if extent.has_tables else 0  # for a class's values
        self._lister = Lister(scratch, extent.entries, self._room * extent.classes, extent.classes)
        self._ordering = Ordering(extent, scratch)
        if extent.has_halves:
            self._halving = Halving(scratch, extent.length, extent.key_type, extent.item_type)
        self._few: FewValues | None = None
        if extent.has_tables:
            self._classes = extent.classes
            self._few, self._table = FewValues.of(scratch, self._room), Table.of(scratch, self._room, extent.classes)

    def _run_whole(self, block: _Block, slots: int, columns: range, threads: int) -> None:
        """Each column that turns out to have few values is counted, and any other sorted."""
        if self._few is None or not may_have_few(block.values):
            return super()._run_whole(block, slots, columns, threads)
        numbers = self._ordering.sorting.spare_items.view(np.uint16)
        counting, sorting = (
            Schedule(self._counting(block, self._few, numbers), threads),
            Schedule(self._calls(block), threads),
        )
        choice = _count_or_sort(self._few, counting.steps, sorting.steps)
        return Schedule([number_values(block.values, self._classes, self._few, numbers), choice], threads).run(
            slots, columns
        )

    def _counting(self, block: _Block, few: FewValues, numbers: Array) -> list[Call]:
        calls, table, ordered, lister = list[Call](), self._table, self._ordering.sorting.sorted, self._lister
        keys, rankings = (
            SortedKeys(ordered.keys, ordered.notes, block.values.kind),
            self._ordering.ranker.rankings(block.values),
        )
        for column, out in zip(block.work.label_columns, block.out, strict=True):
            (classes, cells), codes, membership = column.whole, column.codes, column.membership
            calls += [
                fill_table(block.values, block.rows, few, numbers, codes, classes, membership, cells, table),
                list_table(
                    few, table, classes, keys, rankings, lister.parts, self._room, lister.lists, block.not_finite
                ),
                *place_bins(block.work.binning, keys, block.n_bins, rankings),
                add_up(classes, rankings, lister.parts, self._room, lister.lists),
                *self._describe(block, column, ordered, rankings, out, 0),
            ]
        return calls

    def _calls(self, block: _Block) -> list[Call]:
        work, ordered, rankings = (
            block.work,
            self._ordering.sorting.sorted,
            self._ordering.ranker.rankings(block.values),
        )
        calls = self._ordering.sorting.calls(block.values, block.rows, work.cargo, work.split_signs)
        columns = list(zip(work.label_columns, block.out, strict=True))
        # The label columns that score every sorted cell share one ranking.
        if whole := [(column, out) for column, out in columns if not work.needs_own_view(column)]:
            calls += self._rank(block, ordered, work.cargo.used, rankings)
        for column, out in whole:
            view = ordered
            if len(columns) > 1 or column.by_row is not None:
                view = ordered._replace(items=self._codes(column))
                calls.append(look_up(ordered, column.field, column.by_row, view.items))
            calls += self._list(block, column, column.whole, view, rankings)
            calls += self._describe(block, column, view, rankings, out, 0)
        for column, out in columns:
            for place, sign in enumerate(signs_of(work.split_signs) if work.needs_own_view(column) else ()):
                view = self._ordering.selecting.view(self._codes(column))
                calls += self._ordering.selecting.calls(ordered, sign, column.field, column.by_row, view)
                calls += self._rank(block, view, column.whole.cells, rankings)
                calls += self._list(block, column, column.whole, view, rankings)
                calls += self._describe(block, column, view, rankings, out, place)
            if column.halves:
                calls += self._halves(block, column, rankings, out)
        return calls

    def _codes(self, column: LabelColumn) -> Array:
        return self._ordering.sorting.spare_items.view(column.codes.dtype)

    def _rank(self, block: _Block, view: Sorted, cells: int, rankings: Rankings) -> list[Call]:
        return self._ordering.rank(block, view, cells, block.work.binning, rankings)

    def _list(
        self, block: _Block, column: LabelColumn, among: Population, view: Sorted, rankings: Rankings
    ) -> list[Call]:
        return self._lister.calls(view.items, among.classes, column.membership, rankings, block.shared)

    def _measure(
        self, measures: Sequence[Measure], among: Population, rankings: Rankings, into: Array, sign: int
    ) -> list[Call]:
        pairs = zip(measures, into, strict=False)
        return [measure(among.classes, rankings, self._lister.lists, scores, sign) for measure, scores in pairs]

    def _describe(
        self, block: _Block, column: LabelColumn, view: Sorted, rankings: Rankings, out: BlockResult, sign: int
    ) -> list[Call]:
        """All that is asked of a label column's whole population, once that is listed."""
        calls = self._measure([*block.work.measures, auroc], column.whole, rankings, out.scores, sign)
        if column.in_detail and block.work.thresholds:
            keys = SortedKeys(view.keys, view.notes, block.values.kind)
            calls.append(read_cuts(keys, rankings, self._lister.lists.totals, sign, out.beside_cut))
        if column.in_detail and block.work.binning == "uniform":
            calls.append(note_crowding(rankings, sign, out.crowded))
        return calls

    def _halves(self, block: _Block, column: LabelColumn, rankings: Rankings, out: BlockResult) -> list[Call]:
        ordered, halving, codes = self._ordering.sorting.sorted, self._halving, self._codes(column)
        calls, views = [look_up(ordered, column.field, column.by_row, codes)], halving.halves(column.codes.dtype)
        for split, populations in enumerate(column.halves):
            word, bit = divmod(split, SPLITS_PER_WORD)
            if not bit:
                calls.append(look_up(ordered, column.field, column.half_words[word], halving.words))
            for place, sign in enumerate(signs_of(block.work.split_signs)):
                calls += halving.calls(ordered, codes, bit, sign, block.shared)
                for among, view, scores in zip(populations, views, out.halves[split], strict=True):
                    calls += self._rank(block, view, among.cells, rankings)
                    calls += self._list(block, column, among, view, rankings)
                    calls += self._measure(block.work.measures, among, rankings, scores, place)
        return calls


class CountingScanner(_Scoring):
    """SMI alone, without directions: it counts cells by class and bin, and needs no sort."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self._histogram = Histogram(scratch, extent.classes, extent.most_bins)

    def _calls(self, block: _Block) -> list[Call]:
        histogram, ((classes, cells), *_) = self._histogram, block.work.label_columns[0]
        return [
            *histogram.calls(block.values, block.work.cargo.items, block.n_bins, block.not_finite, block.shared),
            smi_from_table(histogram.tables, block.n_bins, classes, cells, block.out[0].scores[0]),
        ]
