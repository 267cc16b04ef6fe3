"""The passes of `explain` over the rows: three to draw the sample, and one to weigh every cell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._circuits.classifier import Classifier
from .._core.options import Model
from .._inputs.groups import Groups
from .._inputs.not_finite import refuse_not_finite
from .._inputs.target import Target
from .._pool import ThreadPool
from .._sources.source import Dataset
from .fit import fit
from .fold_models import CellEvidence, FittedFoldModel, FoldModel, FoldModels, GivenFoldModel, Question
from .folds import folds_of_groups
from .logistic import sum_by_class
from .mistakes import fit_mistakes
from .pieces import pieces
from .planning import Shares, model_sizes
from .sample import FOLDS, Sample, draw_sample

_SAMPLING_PASSES = 3
_SHARE_OF_A_PASS = 0.1  # of the time; the last pass takes the rest


@dataclass(frozen=True)
class Passes:
    dataset: Dataset
    labelled: Target
    mask: Array
    options: Model
    plan: Callable[[int], Shares]  # for at most so many Gaussians in each class
    advance: Callable[[float], Any]  # the progress bar

    def _batches(self, size: int, share_of_time: float) -> Iterator[tuple[slice, Array]]:
        """Each with its place among the cells."""
        for start, rows in self.dataset.matrix.row_blocks(size, self.mask):
            yield slice(start, start + len(rows)), rows
            self.advance(share_of_time * len(rows) / len(self.mask))

    def _chosen(self, span: slice, rows: Array, chosen: Array, *, check: bool) -> Array:
        rows = rows if chosen[span].all() else rows[chosen[span]]
        if check and not np.isfinite(rows).all():
            refuse_not_finite(self.dataset, [chosen])
        return rows

    def _sample(self, chosen: Array, sizes: Array, shares: Shares) -> Sample:
        """Of the chosen cells, whose classes have these sizes. Drawing it also shows them to be finite."""

        def batches(check: bool) -> Iterator[Array]:
            for span, rows in self._batches(shares.batch, _SHARE_OF_A_PASS):
                if chosen[span].any():
                    yield self._chosen(span, rows, chosen, check=check)

        return draw_sample(batches, self.labelled.codes[chosen], sizes, self.options.random_state)

    def given(self, classifier: Classifier, question: Question) -> FoldModels:
        """The sample serves only to fit how often labels are wrong."""
        shares = self.plan(1)
        sample = self._sample(self.labelled.codes < len(self.labelled.classes), self.labelled.sizes[:-1], shares)
        fold_model = GivenFoldModel(classifier, question, shares.workers)
        logits = np.empty((len(sample.codes), len(sample.cells_each)), np.float32)
        for piece in pieces(len(logits), max(logits.shape[1], classifier.dims)):
            logits[piece] = fold_model.logits(np.ldexp(sample.rows[piece], -sample.octaves))
        mistakes = fit_mistakes(logits, sample.codes, sample.cells_each, np.ones(len(logits), bool))
        known = np.ones((1, len(sample.cells_each)), bool)
        return FoldModels([fold_model], np.zeros(len(self.mask), np.int8), mistakes, known, None, shares.batch)

    def fit(self, groups: Groups | None, question: Question, pool: ThreadPool) -> FoldModels:
        """A cell is weighed by the model without its fold, or by the last if no fit saw it or its group."""
        scored = self.labelled.scored
        options = self.options
        sample = self._sample(scored, model_sizes(self.labelled), self.plan(options.n_components or 1))
        sampled = np.flatnonzero(scored)[sample.places]
        fold_of = np.full(len(scored), FOLDS, np.int8)
        if groups is None:
            fold_of[sampled] = sample.folds
        else:
            group_folds = folds_of_groups(sample.codes, groups.numbers[sampled], groups.count)
            fold_of[scored] = group_folds[groups.numbers[scored]]
            sample = sample._replace(folds=fold_of[sampled])
        fitted = fit(sample, options.n_components, options.random_state, lambda most: self.plan(most).fitters)
        del sample  # before the circuits are made
        shares = self.plan(max(int(np.bincount(model.classes).max()) for model in fitted.models))
        models: list[FoldModel] = [FittedFoldModel(model, question, shares.workers, pool) for model in fitted.models]
        return FoldModels(models, fold_of, fitted.mistakes, fitted.known, fitted.models[-1], shares.batch)

    def weigh(self, fold_models: FoldModels, question: Question, file: IO[bytes] | None) -> tuple[CellEvidence, Array]:
        """Also each class's sum of the values, which go to a `.npy` file if one is given."""
        codes = self.labelled.codes
        n_classes = len(self.labelled.classes)
        n_cells, n_dims = self.dataset.matrix.shape
        width = len(question.groups or ()) or n_dims
        explained = codes < n_classes if question.target is None else self.mask
        values = np.empty((0 if file else n_cells, width))
        totals = np.zeros((n_classes + 1, width))
        found = CellEvidence.missing(values, n_cells)
        if file:
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": (n_cells, width)}
            np.lib.format.write_array_header_1_0(file, header)
        for span, rows in self._batches(fold_models.batch, 1 - _SAMPLING_PASSES * _SHARE_OF_A_PASS):
            chosen = explained[span]
            block = np.empty((len(rows), width)) if file else values[span]
            labels = codes[span][chosen]
            fold_of = fold_models.fold_of[span]
            weights = block if chosen.all() else np.empty((len(labels), width))
            chosen_rows = self._chosen(span, rows, explained, check=question.target is not None)
            evidence = fold_models.weigh(chosen_rows, labels, fold_of[chosen], weights)
            for whole, part in zip(found[1:], evidence[1:], strict=True):
                whole[span][chosen] = part
            totals += sum_by_class(np.minimum(labels, n_classes), weights, n_classes + 1)
            if weights is not block:
                block[chosen] = weights
                block[~chosen] = np.nan
                others = self.mask[span] & ~chosen
                found.suggested[span][others] = fold_models.suggest(rows[others], fold_of[others])
            if file:
                file.write(block.data)
        found.p_wrong[codes >= n_classes] = np.nan
        return found, totals[:n_classes]
