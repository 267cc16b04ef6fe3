"""Score columns against classes, by calling one kernel after another on each batch.

With one label column, `SortingScanner._sort_and_score` comes down to this:

    ordered = sorter.sort(batch, values, labels)        order/sorting.py
    rankings = ranker.rank(batch, ordered)              order/ranking.py
    lists = lister.list(batch, ordered, rankings)       tally/listing.py
    nn_alignment(batch.tasks, rankings, lists, out)     measures/nn_alignment.py
    threshold_search(batch.tasks, rankings, lists, out) measures/threshold_search.py
"""

from collections.abc import Sequence

import numpy as np

from .arrays import Array
from .batches import ColumnBatch
from .measures.auroc import auroc
from .measures.binned_information import information_in_histogram
from .order.bins import place_bins, read_cuts
from .order.few_values import find_few_values
from .order.halves import SPLITS_PER_WORD, Halver, Split
from .order.ranking import Rankings
from .order.sorting import Sorted
from .order.views import CodeSource, look_up_codes, signs_of
from .scanner import Ordering, Scan, Scanner
from .scratch import ScratchMemory
from .tally.histogram import Histogram
from .tally.listing import Lister, add_up_lists
from .tally.members import Lists
from .tally.table import CellClasses, Tables, fill_table, list_table, rank_table
from .workload import BlockResult, Extent, LabelColumn, Measure, Population, Workload

_Scan = Scan[Workload, BlockResult]


class _Scoring(Scanner[Workload, BlockResult]):
    def _blank(self, work: Workload, count: int) -> list[BlockResult]:
        return [BlockResult.blank(work, labels, count, self._extent.key_type) for labels in work.label_columns]


class SortingScanner(_Scoring):
    """Sorts each column once, for all label columns, both signs and every half."""

    def __init__(self, extent: Extent, scratch: ScratchMemory) -> None:
        super().__init__(extent, scratch)
        self._ordering = Ordering(extent, scratch)
        self._lister = Lister(scratch, extent.entries, extent.classes, extent.classes_per_cell)
        if extent.has_halves:
            self._halver = Halver(scratch, extent.key_type, extent.item_type)
        if extent.has_tables:
            self._tables = scratch.on_demand(lambda scratch: Tables.of(scratch, extent.length, extent.classes))

    def _scan_batch(self, scan: _Scan, batch: ColumnBatch) -> None:
        """Each column that turns out to have few values is counted, and any other sorted."""
        if not scan.tries_tables or batch.is_shared:
            self._sort_and_score(scan, batch)
            return
        numbers = self._spare(np.dtype(np.uint16))
        has_few = find_few_values(batch, scan.values, self._extent.classes, self._tables().few, numbers)
        if has_few.any():
            self._count_and_score(scan, batch.only(has_few), numbers)
        if not has_few.all():
            self._sort_and_score(scan, batch.only(~has_few))

    def _sort_and_score(self, scan: _Scan, batch: ColumnBatch) -> None:
        work = scan.work
        ordered = self._ordering.sorter.sort(batch, scan.values, work.payload, work.split_signs)
        label_columns = list(zip(work.label_columns, scan.out, strict=True))
        # The label columns that score every sorted cell share one ranking.
        if sharing_ranking := [(labels, out) for labels, out in label_columns if not work.needs_view(labels)]:
            rankings = self._ordering.rank(scan, batch, ordered, work.payload.used)
            for labels, out in sharing_ranking:
                items_are_codes = len(label_columns) == 1 and not labels.halves
                codes = ordered.items if items_are_codes else self._look_up(batch, ordered, labels)
                _recode(batch, codes, ordered.notes, labels)
                lists = self._list(scan, batch, codes, labels, labels.whole, rankings)
                _score_lists(scan, batch, labels, ordered, rankings, lists, out, 0)
        for labels, out in label_columns:
            if work.needs_view(labels):
                self._score_views(scan, batch, ordered, labels, out)
            if labels.halves:
                self._score_halves(scan, batch, ordered, labels, out)

    def _score_views(
        self, scan: _Scan, batch: ColumnBatch, ordered: Sorted, labels: LabelColumn, out: BlockResult
    ) -> None:
        """For a label column that lacks some of the sorted cells, or for each sign."""
        for place, sign in enumerate(signs_of(scan.work.split_signs)):
            view = self._ordering.selector.select(batch, ordered, sign, labels.source, self._spare(labels.codes.dtype))
            rankings = self._ordering.rank(scan, batch, view, labels.whole.cells)
            _recode(batch, view.items, view.notes, labels)
            lists = self._list(scan, batch, view.items, labels, labels.whole, rankings)
            _score_lists(scan, batch, labels, view, rankings, lists, out, place)

    def _score_halves(
        self, scan: _Scan, batch: ColumnBatch, ordered: Sorted, labels: LabelColumn, out: BlockResult
    ) -> None:
        codes = self._look_up(batch, ordered, labels)
        words = self._halver.words
        for split, populations in enumerate(labels.halves):
            word, bit = divmod(split, SPLITS_PER_WORD)
            if not bit:
                source = CodeSource.of_rows(labels.half_words[word])
                look_up_codes(batch.tasks, ordered.items, ordered.notes, source, words)
            for place, sign in enumerate(signs_of(scan.work.split_signs)):
                halves = self._halver.halve(batch, ordered, Split(codes, words, bit, sign))
                for among, half, scores in zip(populations, halves, out.halves[split, :, place], strict=True):
                    rankings = self._ordering.rank(scan, batch, half, among.cells)
                    lists = self._list(scan, batch, half.items, labels, among, rankings)
                    _measure(batch, scan.work.measures, rankings, lists, scores)

    def _count_and_score(self, scan: _Scan, batch: ColumnBatch, numbers: Array) -> None:
        """For columns of few values, whose cells have their values' `numbers`."""
        few, table, entries, earlier = self._tables()
        ordered = self._ordering.sorter.sorted
        keys = scan.keys_of(ordered)
        rankings = self._ordering.ranker.blank(scan.values)
        state = self._lister.state
        for labels, out in zip(scan.work.label_columns, scan.out, strict=True):
            classes, cells = labels.whole
            cell_classes = CellClasses(labels.codes, classes.sizes, cells)
            lists = Lists(entries, earlier, self._lister.totals, classes.measured)
            fill_table(batch.columns, scan.values, few.found, numbers, cell_classes, labels.membership, table)
            rank_table(batch.columns, few, table.totals, keys, rankings, scan.not_finite)
            place_bins(batch, scan.work.binning, keys, scan.n_bins, rankings)
            list_table(batch.columns, few, table, len(classes.sizes), rankings.notes, state, lists)
            add_up_lists(batch.tasks, classes, rankings, state, lists)
            _score_lists(scan, batch, labels, ordered, rankings, lists, out, 0)

    def _spare(self, dtype: np.dtype) -> Array:
        """An element per value, which only the sort overwrites."""
        return self._ordering.sorter.spare_items.view(dtype)

    def _look_up(self, batch: ColumnBatch, ordered: Sorted, labels: LabelColumn) -> Array:
        codes = self._spare(labels.codes.dtype)
        look_up_codes(batch.tasks, ordered.items, ordered.notes, labels.source, codes)
        return codes

    def _list(
        self, scan: _Scan, batch: ColumnBatch, codes: Array, labels: LabelColumn, among: Population, rankings: Rankings
    ) -> Lists:
        return self._lister.list(batch, codes, among.classes, labels.membership, rankings, scan.values.is_sparse)


def _recode(batch: ColumnBatch, codes: Array, sorted_notes: Array, labels: LabelColumn) -> None:
    if labels.recoding:
        look_up_codes(batch.tasks, codes, sorted_notes, labels.recoding, codes)


def _measure(batch: ColumnBatch, measures: Sequence[Measure], rankings: Rankings, lists: Lists, into: Array) -> None:
    for measure, scores in zip(measures, into, strict=True):
        measure(batch.tasks, rankings, lists, scores)


def _score_lists(
    scan: _Scan,
    batch: ColumnBatch,
    labels: LabelColumn,
    view: Sorted,
    rankings: Rankings,
    lists: Lists,
    out: BlockResult,
    sign: int,
) -> None:
    """All that is asked of a label column's whole population, once that is listed."""
    measures = [*scan.work.measures, auroc] if labels.with_directions else scan.work.measures
    _measure(batch, measures, rankings, lists, out.scores[sign])
    if labels.with_directions and scan.work.thresholds:
        read_cuts(batch.columns, scan.keys_of(view), rankings, lists.measured, lists.totals, out.beside_cut[sign])
    if labels.with_directions and scan.work.binning == "uniform":
        out.crowded[sign, batch.columns["column"]] = rankings.notes["crowded"][batch.columns["slot"]]


class CountingScanner(_Scoring):
    """SMI alone, without directions: it counts cells by class and bin, and needs no sort."""

    def __init__(self, extent: Extent, scratch: ScratchMemory) -> None:
        super().__init__(extent, scratch)
        self._histogram = Histogram(scratch, extent.classes, extent.most_bins)

    def _scan_batch(self, scan: _Scan, batch: ColumnBatch) -> None:
        classes = scan.work.label_columns[0].whole.classes
        tables = self._histogram.count(batch, scan.values, scan.work.payload.items, scan.n_bins, scan.not_finite)
        information_in_histogram(batch.columns, tables, scan.n_bins, classes, scan.out[0].scores[0, 0])
