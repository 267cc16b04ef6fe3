"""The passes of `explain` over the rows: three to draw the sample, and one to weigh every cell."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._circuits.classifier import Classifier
from .._core.options import Model
from .._inputs.not_finite import refuse_not_finite
from .._inputs.target import Target
from .._sources.source import Dataset
from .fit import fit
from .fold_models import CellEvidence, FittedFoldModel, FoldModels, GivenFoldModel, Question
from .logistic import sum_by_class
from .planning import Shares, model_sizes
from .sample import FOLDS, draw_sample

_SAMPLING_PASSES = 3
_SHARE_OF_A_PASS = 0.1  # of the time; the last pass takes the rest


@dataclass(frozen=True)
class Passes:
    dataset: Dataset
    labelled: Target
    mask: Array
    shares: Shares
    advance: Callable[[float], Any]  # the progress bar

    def _batches(self, share_of_time: float) -> Iterator[tuple[slice, Array]]:
        """Each with its place among the cells."""
        for start, rows in self.dataset.matrix.row_blocks(self.shares.batch, self.mask):
            yield slice(start, start + len(rows)), rows
            self.advance(share_of_time * len(rows) / len(self.mask))

    def _chosen(self, span: slice, rows: Array, chosen: Array, *, check: bool) -> Array:
        rows = rows if chosen[span].all() else rows[chosen[span]]
        if check and not np.isfinite(rows).all():
            refuse_not_finite(self.dataset, [chosen])
        return rows

    def given(self, classifier: Classifier, question: Question) -> FoldModels:
        fold_model = GivenFoldModel(classifier, question, self.shares.workers)
        return FoldModels([fold_model], np.zeros(len(self.mask), np.int8), None)

    def fit(self, options: Model, question: Question, pool: Executor) -> FoldModels:
        """A sampled cell is weighed by the model without its fold, and any other by that of all folds."""
        scored = self.labelled.scored

        def batches(check: bool) -> Iterator[Array]:
            for span, rows in self._batches(_SHARE_OF_A_PASS):
                if scored[span].any():
                    yield self._chosen(span, rows, scored, check=check)

        sample = draw_sample(batches, self.labelled.codes[scored], model_sizes(self.labelled), options.random_state)
        fold_of = np.full(len(scored), FOLDS, np.int8)
        fold_of[np.flatnonzero(scored)[sample.places]] = sample.folds
        fitted = fit(sample, options.n_components, options.random_state, self.shares.fitters)
        del sample  # before the circuits are made
        return FoldModels(
            [FittedFoldModel(model, question, self.shares.workers, pool) for model in fitted], fold_of, fitted[-1]
        )

    def weigh(self, fold_models: FoldModels, question: Question, file: IO[bytes] | None) -> tuple[CellEvidence, Array]:
        """Also each class's sum of the values, which go to a `.npy` file if one is given."""
        codes = self.labelled.codes
        n_classes = len(self.labelled.classes)
        n_cells, n_dims = self.dataset.matrix.shape
        width = len(question.groups or ()) or n_dims
        explained = codes < n_classes if question.target is None else self.mask
        was_sampled = fold_models.model is not None
        is_checked = was_sampled and question.target is None
        values = np.empty((0 if file else n_cells, width))
        totals = np.zeros((n_classes + 1, width))
        found = CellEvidence(values, np.full(n_cells, np.nan), *np.full((2, n_cells), -1, np.int32))
        if file:
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": (n_cells, width)}
            np.lib.format.write_array_header_1_0(file, header)
        for span, rows in self._batches(1 - was_sampled * _SAMPLING_PASSES * _SHARE_OF_A_PASS):
            chosen = explained[span]
            block = np.empty((len(rows), width)) if file else values[span]
            labels = codes[span][chosen]
            fold_of = fold_models.fold_of[span]
            y = labels if question.target is None else np.full(len(labels), question.target)
            weights = block if chosen.all() else np.empty((len(y), width))
            chosen_rows = self._chosen(span, rows, explained, check=not is_checked)
            evidence = fold_models.weigh(chosen_rows, y, fold_of[chosen], weights)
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
        return found, totals[:n_classes]
