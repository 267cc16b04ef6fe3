"""Put the stages together that score columns against classes."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .measures.auroc import auroc
from .measures.measure import Measure
from .measures.smi import smi_from_table
from .order.bins import note_crowding, place_bins, read_cuts
from .order.few_values import FewValues, may_have_few, most_values, number_values
from .order.halves import SPLITS_PER_WORD, Halving
from .order.ranking import Rankings, SortedKeys
from .order.sorting import Sorted
from .order.views import look_up, signs_of
from .runtime.driver import run_steps
from .runtime.intrinsics import fail_if
from .runtime.stages import Call, Schedule, Steps, Task, stage
from .scanner import Block, Ordering, Scanner
from .scratch import Scratch
from .tally.histogram import Histogram
from .tally.members import Lister, Lists, add_up
from .tally.table import Table, fill_table, list_table
from .workload import BlockResult, Extent, LabelColumn, Population, Workload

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
        self._extent, self._lister = extent, Lister(scratch, extent.entries, extent.classes)
        self._ordering = Ordering(extent, scratch)
        if extent.has_halves:
            self._halving = Halving(scratch, extent.length, extent.key_type, extent.item_type)
        if extent.has_tables:
            room = self._room = most_values(extent.length, extent.classes)  # for a class's values
            self._tables = scratch.on_demand(lambda own: (FewValues.of(own, room), Table.of(own, room, extent.classes)))

    def _run_whole(self, block: _Block, slots: int, columns: range, threads: int) -> None:
        """Each column that turns out to have few values is counted, and any other sorted."""
        if not (self._extent.has_tables and may_have_few(block.values)):
            return super()._run_whole(block, slots, columns, threads)
        (few, table), numbers = self._tables(), self._ordering.sorting.spare_items.view(np.uint16)
        counting = Schedule(self._counting(block, few, table, numbers), threads)
        sorting = Schedule(self._calls(block), threads)
        numbering = number_values(block.values, self._extent.classes, few, numbers)
        choice = _count_or_sort(few, counting.steps, sorting.steps)
        return Schedule([numbering, choice], threads).run(slots, columns)

    def _counting(self, block: _Block, few: FewValues, table: Table, numbers: Array) -> list[Call]:
        calls, ordered, parts = list[Call](), self._ordering.sorting.sorted, self._lister.parts
        keys = SortedKeys(ordered.keys, ordered.notes, block.values.kind)
        rankings = self._ordering.ranker.rankings(block.values)
        lists = self._lister.lists._replace(earlier=table.earlier)
        for column, out in zip(block.work.label_columns, block.out, strict=True):
            (classes, cells), codes, membership = column.whole, column.codes, column.membership
            calls += [
                fill_table(block.values, block.rows, few, numbers, codes, classes, membership, cells, table),
                list_table(few, table, classes, keys, rankings, parts, self._room, lists, block.not_finite),
                *place_bins(block.work.binning, keys, block.n_bins, rankings),
                add_up(classes, rankings, parts, self._room, lists),
                *self._describe(block, column, ordered, rankings, lists, out, 0),
            ]
        return calls

    def _calls(self, block: _Block) -> list[Call]:
        work, ordered, lists = block.work, self._ordering.sorting.sorted, self._lister.lists
        rankings = self._ordering.ranker.rankings(block.values)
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
            calls += self._describe(block, column, view, rankings, lists, out, 0)
        for column, out in columns:
            for place, sign in enumerate(signs_of(work.split_signs) if work.needs_own_view(column) else ()):
                view = self._ordering.selecting.view(self._codes(column))
                calls += self._ordering.selecting.calls(ordered, sign, column.field, column.by_row, view)
                calls += self._rank(block, view, column.whole.cells, rankings)
                calls += self._list(block, column, column.whole, view, rankings)
                calls += self._describe(block, column, view, rankings, lists, out, place)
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
        self, measures: Sequence[Measure], among: Population, rankings: Rankings, lists: Lists, into: Array, sign: int
    ) -> list[Call]:
        pairs = zip(measures, into, strict=False)
        return [measure(among.classes, rankings, lists, scores, sign) for measure, scores in pairs]

    def _describe(
        self,
        block: _Block,
        column: LabelColumn,
        view: Sorted,
        rankings: Rankings,
        lists: Lists,
        out: BlockResult,
        sign: int,
    ) -> list[Call]:
        """All that is asked of a label column's whole population, once that is listed."""
        calls = self._measure([*block.work.measures, auroc], column.whole, rankings, lists, out.scores, sign)
        if column.in_detail and block.work.thresholds:
            keys = SortedKeys(view.keys, view.notes, block.values.kind)
            calls.append(read_cuts(keys, rankings, lists.totals, sign, out.beside_cut))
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
                    calls += self._measure(block.work.measures, among, rankings, self._lister.lists, scores, place)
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
