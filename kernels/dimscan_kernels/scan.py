"""Put the stages together for a job, and run them on block after block of columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .measures.measure import Measure
from .measures.smi import smi_from_table
from .order.bins import place_quantile_bins, place_uniform_bins, read_cuts
from .order.ranking import Keys, Ranker, Rankings
from .order.sorting import Cargo, Sorting, Values
from .order.views import BOTH_SIGNS, NEGATIVE, POSITIVE, Field, Selecting, look_up
from .runtime.stages import Call, Program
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


class Job(NamedTuple):
    """What is the same for all blocks of a matrix."""

    cargo: Cargo
    label_columns: Sequence[LabelColumn]
    measures: Sequence[Measure]
    binning: str | None  # None if no measure needs bins
    thresholds: bool
    split_signs: bool
    length: int  # the most stored values in a column
    most_bins: int


class BlockResult(NamedTuple):
    """One label column's results for a block, each with the axes (column, sign, class) last."""

    scores: Array  # per measure
    rising: Array
    beside_cut: Array  # the bits of the values below and above each cut


class Scanner(ABC):
    """A route from values to scores, with scratch memory that is allocated once."""

    def __init__(self, job: Job, scratch: Scratch, key_type: np.dtype) -> None:
        self._job, self._not_finite = job, np.zeros(1, np.bool_)

    @abstractmethod
    def _calls(
        self, values: Values, rows: Array | None, n_bins: Array, out: list[BlockResult], shared: bool
    ) -> list[Call]:
        """`shared` says that a column will be run in several parts."""

    def scan(
        self, values: Values, rows: Array | None, n_bins: Array, slots: int, sharers: int, parts: int, threads: int
    ) -> list[BlockResult] | None:
        """None if a scored cell is not finite. `slots` threads take whole columns, or `sharers` the parts of one."""
        job, count = self._job, len(values.starts) - 1
        shapes = [(count, 1 + job.split_signs, len(own.classes.sizes)) for own in job.label_columns]
        out = [
            BlockResult(
                np.full((len(job.measures), *shape), np.nan),
                np.empty(shape, np.bool_),
                np.zeros((2 * job.thresholds, *shape), values.bits.dtype),
            )
            for shape in shapes
        ]
        # Columns that would leave threads idle are shared instead.
        whole = count if sharers == 1 else count - count % slots if slots > 1 else 0
        if whole:
            Program(self._calls(values, rows, n_bins, out, shared=False), threads).run(slots, range(whole))
        if whole < count:
            program = Program(self._calls(values, rows, n_bins, out, shared=True), threads)
            for column in range(whole, count):
                program.run_shared(sharers, column, parts)
        return None if self._not_finite[0] else out


class SortingScanner(Scanner):
    """Sorts each column once, for all label columns and both signs."""

    def __init__(self, job: Job, scratch: Scratch, key_type: np.dtype) -> None:
        super().__init__(job, scratch, key_type)
        own = job.label_columns
        self._sorting = Sorting(scratch, job.length, key_type, job.cargo.items.dtype)
        self._ranker = Ranker(scratch, job.most_bins)
        entries = max(int(column.classes.list_starts[-1]) for column in own)
        self._lister = Lister(scratch, entries, max(len(column.classes.sizes) for column in own))
        if any(map(self._needs_own_view, own)):
            self._selecting = Selecting(scratch, job.length, key_type)

    def _needs_own_view(self, column: LabelColumn) -> bool:
        return self._job.split_signs or column.cells < self._job.cargo.used

    def _calls(
        self, values: Values, rows: Array | None, n_bins: Array, out: list[BlockResult], shared: bool
    ) -> list[Call]:
        job, ordered, rankings = self._job, self._sorting.sorted, self._ranker.rankings(values)
        calls = self._sorting.calls(values, rows, job.cargo, job.split_signs)
        columns = list(zip(job.label_columns, out, strict=True))
        # The label columns that score every sorted cell share one ranking.
        if whole := [(column, own) for column, own in columns if not self._needs_own_view(column)]:
            keys = Keys(ordered.keys, ordered.notes, values.kind)
            calls += self._rank(keys, job.cargo.used, n_bins, rankings)
        for column, own in whole:
            codes = ordered.items
            if len(columns) > 1:
                codes = self._sorting.spare_items.view(column.code_type)
                calls.append(look_up(ordered, column.field, column.by_row, codes))
            calls += self._measure(column, codes, keys, rankings, own, 0, shared)
        for column, own in columns if len(whole) < len(columns) else ():
            signs = (POSITIVE, NEGATIVE) if job.split_signs else (BOTH_SIGNS,)
            for place, sign in enumerate(signs if self._needs_own_view(column) else ()):
                view = self._selecting.view(self._sorting.spare_items.view(column.code_type))
                keys = Keys(view.keys, view.notes, values.kind)
                calls += self._selecting.calls(ordered, sign, column.field, column.by_row, view)
                calls += self._rank(keys, column.cells, n_bins, rankings)
                calls += self._measure(column, view.items, keys, rankings, own, place, shared)
        return calls

    def _rank(self, keys: Keys, cells: int, n_bins: Array, rankings: Rankings) -> list[Call]:
        calls = self._ranker.calls(keys, cells, rankings, self._not_finite)
        if self._job.binning == "uniform":
            calls.append(place_uniform_bins(keys, n_bins, rankings))
        elif self._job.binning == "quantile":
            calls.append(place_quantile_bins(n_bins, rankings))
        return calls

    def _measure(
        self,
        column: LabelColumn,
        codes: Array,
        keys: Keys,
        rankings: Rankings,
        out: BlockResult,
        sign: int,
        shared: bool,
    ) -> list[Call]:
        classes, lists = column.classes, self._lister.lists
        calls = self._lister.calls(codes, classes, column.membership, rankings, out.rising, sign, shared)
        for measure, scores in zip(self._job.measures, out.scores, strict=True):
            calls.append(measure(classes, rankings, lists, scores, sign))
        if self._job.thresholds:
            calls.append(read_cuts(keys, rankings, lists.totals, sign, out.beside_cut))
        return calls


class CountingScanner(Scanner):
    """SMI alone, without directions: it counts cells by class and bin, and needs no sort."""

    def __init__(self, job: Job, scratch: Scratch, key_type: np.dtype) -> None:
        super().__init__(job, scratch, key_type)
        (self._column,) = job.label_columns
        self._histogram = Histogram(scratch, len(self._column.classes.sizes), job.most_bins)

    def _calls(
        self, values: Values, rows: Array | None, n_bins: Array, out: list[BlockResult], shared: bool
    ) -> list[Call]:
        histogram, column = self._histogram, self._column
        return [
            *histogram.calls(values, self._job.cargo.items, n_bins, self._not_finite, shared),
            smi_from_table(histogram.tables, n_bins, column.classes.sizes, column.cells, out[0].scores[0]),
        ]
