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
from .order.bins import note_crowding, place_quantile_bins, place_uniform_bins, read_cuts
from .order.halves import SPLITS_PER_WORD, Halving
from .order.ranking import Ranker, Rankings, SortedKeys
from .order.sorting import Sorted, Sorting, Values
from .order.views import Selecting, look_up, signs_of
from .runtime.stages import Call, Schedule
from .scratch import Scratch
from .tally.histogram import Histogram
from .tally.members import Lister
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

    def scan(self, work: Work, values: Values, rows: Array | None, n_bins: Array, sharing: Sharing) -> list[Out] | None:
        """None if a scored cell is not finite."""
        count, (slots, sharers, parts, threads) = len(values.starts) - 1, sharing
        out = self._blank(work, count, parts, values.bits.dtype)
        block = Block(work, values, rows, n_bins, out, np.zeros(1, np.bool_))
        # Columns that would leave threads idle are shared instead.
        whole = count if sharers == 1 else count - count % slots if slots > 1 else 0
        if whole:
            Schedule(self._calls(block), threads).run(slots, range(whole))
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
        calls = self.ranker.calls(keys, cells, rankings, block.not_finite)
        if binning == "uniform":
            calls.append(place_uniform_bins(keys, block.n_bins, rankings))
        elif binning == "quantile":
            calls.append(place_quantile_bins(block.n_bins, rankings))
        return calls


_Block = Block[Workload, BlockResult]


class _Scoring(Scanner[Workload, BlockResult]):
    def _blank(self, work: Workload, count: int, parts: int, key_type: np.dtype) -> list[BlockResult]:
        return [BlockResult.blank(work, column, count, key_type) for column in work.label_columns]


class SortingScanner(_Scoring):
    """Sorts each column once, for all label columns, both signs and every half."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self._ordering, self._lister = Ordering(extent, scratch), Lister(scratch, extent.entries, extent.classes)
        if extent.has_halves:
            self._halving = Halving(scratch, extent.length, extent.key_type, extent.item_type)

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
            calls += self._describe(block, column, view, rankings, out, 0)
        for column, out in columns:
            for place, sign in enumerate(signs_of(work.split_signs) if work.needs_own_view(column) else ()):
                view = self._ordering.selecting.view(self._codes(column))
                calls += self._ordering.selecting.calls(ordered, sign, column.field, column.by_row, view)
                calls += self._rank(block, view, column.whole.cells, rankings)
                calls += self._describe(block, column, view, rankings, out, place)
            if column.halves:
                calls += self._halves(block, column, rankings, out)
        return calls

    def _codes(self, column: LabelColumn) -> Array:
        return self._ordering.sorting.spare_items.view(column.code_type)

    def _rank(self, block: _Block, view: Sorted, cells: int, rankings: Rankings) -> list[Call]:
        return self._ordering.rank(block, view, cells, block.work.binning, rankings)

    def _measure(
        self,
        block: _Block,
        column: LabelColumn,
        among: Population,
        view: Sorted,
        rankings: Rankings,
        into: Sequence[tuple[Measure, Array]],
        sign: int,
    ) -> list[Call]:
        calls = self._lister.calls(view.items, among.classes, column.membership, rankings, block.shared)
        return calls + [measure(among.classes, rankings, self._lister.lists, scores, sign) for measure, scores in into]

    def _describe(
        self, block: _Block, column: LabelColumn, view: Sorted, rankings: Rankings, out: BlockResult, sign: int
    ) -> list[Call]:
        """All that is asked of a label column's whole population."""
        into = list(zip([*block.work.measures, auroc], out.scores, strict=False))
        calls = self._measure(block, column, column.whole, view, rankings, into, sign)
        if column.in_detail and block.work.thresholds:
            keys = SortedKeys(view.keys, view.notes, block.values.kind)
            calls.append(read_cuts(keys, rankings, self._lister.lists.totals, sign, out.beside_cut))
        if column.in_detail and block.work.binning == "uniform":
            calls.append(note_crowding(rankings, sign, out.crowded))
        return calls

    def _halves(self, block: _Block, column: LabelColumn, rankings: Rankings, out: BlockResult) -> list[Call]:
        ordered, halving, codes = self._ordering.sorting.sorted, self._halving, self._codes(column)
        calls, views = [look_up(ordered, column.field, column.by_row, codes)], halving.halves(column.code_type)
        for split, populations in enumerate(column.halves):
            word, bit = divmod(split, SPLITS_PER_WORD)
            if not bit:
                calls.append(look_up(ordered, column.field, column.half_words[word], halving.words))
            for place, sign in enumerate(signs_of(block.work.split_signs)):
                calls += halving.calls(ordered, codes, bit, sign, block.shared)
                for among, view, scores in zip(populations, views, out.halves[split], strict=True):
                    into = list(zip(block.work.measures, scores, strict=True))
                    calls += self._rank(block, view, among.cells, rankings)
                    calls += self._measure(block, column, among, view, rankings, into, place)
        return calls


class CountingScanner(_Scoring):
    """SMI alone, without directions: it counts cells by class and bin, and needs no sort."""

    def __init__(self, extent: Extent, scratch: Scratch) -> None:
        self._histogram = Histogram(scratch, extent.classes, extent.most_bins)

    def _calls(self, block: _Block) -> list[Call]:
        histogram, ((classes, cells), *_) = self._histogram, block.work.label_columns[0]
        return [
            *histogram.calls(block.values, block.work.cargo.items, block.n_bins, block.not_finite, block.shared),
            smi_from_table(histogram.tables, block.n_bins, classes.sizes, cells, block.out[0].scores[0]),
        ]
