"""The passes of `explain` over the rows: three to draw the sample, and one to weigh every cell."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import IO, Any, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.threads import workers_for

from .._circuits.classifier import Classifier
from .._core.options import Model
from .._inputs.request import refuse_not_finite
from .._inputs.target import Target
from .._matrices.matrix import Matrix
from .._memory import MB, Budget
from .._sources.source import Dataset
from .fit import fit
from .judges import FittedJudge, GivenJudge, Judge, Question, Verdicts
from .logistic import sum_by_class
from .model import ClassModel
from .sample import FOLDS, draw_sample, sampled_sizes

BYTES_PER_CELL = 32  # its key and place in the order, or else its verdicts; and its label and masks
_FREE_DURING_THE_FIT = 24  # of those
_BATCH_VALUES = 1 << 21
_BYTES_PER_BATCH_VALUE = 48
_BYTES_PER_LEAF, _BYTES_PER_LEAF_AND_THREAD = 200, 256
_BYTES_PER_SAMPLED_CELL = 100  # besides its values and odds
_BYTES_PER_WEIGHT = 300  # the optimiser's history
_SHARE_OF_A_PASS = 0.1  # of the time; the last pass takes the rest


class Shares(NamedTuple):
    batch: int  # values in a batch of rows
    fitters: int  # threads
    workers: int


def _sizes(labelled: Target) -> Array:
    """Cells in no reported class are a class of the model too."""
    return labelled.sizes[: None if labelled.sizes[-1] else -1]


def plan(
    matrix: Matrix,
    labelled: Target,
    options: Model,
    classifier: Classifier | None,
    threads: int,
    budget: Budget,
    job: str,
    for_cells: int,
) -> Shares:
    """What fits the budget. The sample is gone before the circuits are made."""
    (n_cells, n_dims), parts = matrix.shape, len(_sizes(labelled)) * options.n_components
    leaves, circuits = (len(classifier.graph.kinds), 2) if classifier else (parts * (n_dims + 8), FOLDS + 1)
    sampled = 0 if classifier else int(sampled_sizes(_sizes(labelled), n_dims).sum())
    sample = sampled * n_dims * (4 if matrix.key_size == 4 else 12)
    per_fitter = sampled * (_BYTES_PER_SAMPLED_CELL + 4 * parts) + _BYTES_PER_WEIGHT * parts * n_dims
    per_worker = circuits * leaves * _BYTES_PER_LEAF_AND_THREAD
    least = for_cells + max(
        sample + per_fitter - _FREE_DURING_THE_FIT * n_cells, circuits * leaves * _BYTES_PER_LEAF + per_worker
    )
    spare = budget.room(least, job, least + 2 * threads * max(per_fitter, per_worker) + 256 * MB) - least + MB
    width = max(n_dims, parts, len(options.dim_groups or ()))
    batch = min(_BATCH_VALUES, spare // 2 // _BYTES_PER_BATCH_VALUE) * n_dims // width
    workers = min(workers_for(n_cells * leaves // 8, threads), 1 + spare // 2 // per_worker)
    fitters = min(workers_for(sampled * n_dims * parts // 8, threads), 1 + spare // 2 // per_fitter)
    return Shares(batch, fitters, workers)


class Panel(NamedTuple):
    """The judges of all cells."""

    judges: list[Judge]
    judge_of: Array  # each cell
    model: ClassModel | None  # fitted to all folds, which has shown the labelled cells to be finite

    def weigh(self, rows: Array, y: Array, judge_of: Array, values: Array) -> Verdicts:
        """The last judge takes all rows or none, which spares large data a copy. The others then redo their own."""
        *others, last = self.judges
        if (judge_of == len(others)).any():
            found = last.weigh(rows, y, values)
        else:
            found = Verdicts(values, np.empty(len(y)), *np.empty((2, len(y)), np.intp))
        for number, judge in enumerate(others):
            if len(own := np.flatnonzero(judge_of == number)):
                verdicts = judge.weigh(rows[own], y[own], np.empty((len(own), values.shape[1])))
                for whole, part in zip(found, verdicts, strict=True):
                    whole[own] = part
        return found

    def suggest(self, rows: Array, judge_of: Array) -> Array:
        """For cells that are not explained, which may hold anything."""
        suggested, finite = np.full(len(rows), -1), np.isfinite(rows).all(axis=1)
        for number, judge in enumerate(self.judges):
            if (own := finite & (judge_of == number)).any():
                suggested[own] = judge.suggest(rows[own])
        return suggested


class Passes:
    def __init__(
        self, dataset: Dataset, labelled: Target, mask: Array | None, shares: Shares, advance: Callable[[float], Any]
    ) -> None:
        self._dataset, self._labelled, self._shares, self._advance = dataset, labelled, shares, advance
        self._mask = np.ones(len(labelled.codes), bool) if mask is None else mask
        self._left = 1.0  # of the progress bar

    def _batches(self, share: float) -> Iterator[tuple[slice, Array]]:
        self._left -= share
        for start, rows in self._dataset.matrix.row_blocks(self._shares.batch, self._mask):
            yield slice(start, start + len(rows)), rows
            self._advance(share * len(rows) / len(self._mask))

    def _chosen(self, own: slice, rows: Array, chosen: Array, *, check: bool) -> Array:
        rows = rows if chosen[own].all() else rows[chosen[own]]
        if check and not np.isfinite(rows).all():
            refuse_not_finite(self._dataset, [chosen])
        return rows

    def given(self, classifier: Classifier, question: Question) -> Panel:
        judge = GivenJudge(classifier, question, self._shares.workers)
        return Panel([judge], np.zeros(len(self._mask), np.int8), None)

    def fit(self, options: Model, question: Question, pool: Executor) -> Panel:
        """A sampled cell is judged by the model without its fold, and any other by that of all folds."""
        scored, checked = self._labelled.scored, False

        def batches() -> Iterator[Array]:
            nonlocal checked
            for own, rows in self._batches(_SHARE_OF_A_PASS):
                if scored[own].any():
                    yield self._chosen(own, rows, scored, check=not checked)
            checked = True

        sample = draw_sample(batches, self._labelled.codes[scored], _sizes(self._labelled), options.random_state)
        judge_of = np.full(len(scored), FOLDS, np.int8)
        judge_of[np.flatnonzero(scored)[sample.places]] = sample.folds
        models = fit(sample, options.n_components, options.random_state, self._shares.fitters)
        del sample
        judges: list[Judge] = [FittedJudge(model, question, self._shares.workers, pool) for model in models]
        return Panel(judges, judge_of, models[-1])

    def weigh(self, panel: Panel, question: Question, file: IO[bytes] | None) -> tuple[Verdicts, Array]:
        """Also each class's sum of the values, which go to a `.npy` file if one is given."""
        codes, count, (cells, dims) = self._labelled.codes, len(self._labelled.classes), self._dataset.matrix.shape
        explained, width = codes < count if question.target is None else self._mask, len(question.groups or ()) or dims
        values, totals = np.empty((0 if file else cells, width)), np.zeros((count + 1, width))
        found = Verdicts(values, np.full(cells, np.nan), *np.full((2, cells), -1, np.int32))
        if file:
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": (cells, width)}
            np.lib.format.write_array_header_1_0(file, header)
        for own, rows in self._batches(self._left):
            chosen, block = explained[own], np.empty((len(rows), width)) if file else values[own]
            labels, judge_of = codes[own][chosen], panel.judge_of[own]
            y = labels if question.target is None else np.full(len(labels), question.target)
            weights = block if chosen.all() else np.empty((len(y), width))
            chosen_rows = self._chosen(own, rows, explained, check=question.target is not None or panel.model is None)
            verdicts = panel.weigh(chosen_rows, y, judge_of[chosen], weights)
            for whole, part in zip(found[1:], verdicts[1:], strict=True):
                whole[own][chosen] = part
            totals += sum_by_class(np.minimum(labels, count), weights, count + 1)
            if weights is not block:
                block[chosen], block[~chosen], others = weights, np.nan, self._mask[own] & ~chosen
                found.suggested[own][others] = panel.suggest(rows[others], judge_of[others])
            if file:
                file.write(block.data)
        return found, totals[:count]
