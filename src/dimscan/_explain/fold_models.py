"""Weigh rows under one model: dimscan's own, or the user's classifier."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import UNCORRECTED

from .._circuits.classifier import Classifier
from .._circuits.contrast import Contrast
from .model import ClassModel

_PIECE_VALUES = 1 << 16


class Question(NamedTuple):
    """In codes of classes."""

    target: int | None  # None for each cell's own label
    against: Array | None  # None for all other classes
    groups: Sequence[Array] | None  # of dimensions; None for each alone


class CellEvidence(NamedTuple):
    """One row for each cell."""

    values: Array
    log_odds: Array
    suggested: Array
    rivals: Array  # the most probable of the classes that the label or target is weighed against


class FoldModel(ABC):
    def __init__(self, classifier: Classifier, question: Question, workers: int) -> None:
        target, self._against, groups = question
        among = None if self._against is None else np.array([target, *self._against])
        self._contrast = Contrast(classifier.program(among), UNCORRECTED, workers, groups or True)

    def _prepared(self, rows: Array) -> Array:
        return rows

    @abstractmethod
    def _ranking(self, rows: Array) -> Array:
        """Prepared rows x classes, rising with the probability."""

    def suggest(self, rows: Array) -> Array:
        return np.asarray(self._ranking(self._prepared(rows)).argmax(axis=1))

    def _choose(self, rows: Array, y: Array) -> Array:
        """(suggested, rivals) of prepared rows."""
        ranking = self._ranking(rows)
        cells = np.arange(len(y))
        if self._against is not None:
            return np.array([ranking.argmax(axis=1), self._against[ranking[:, self._against].argmax(axis=1)]])
        of_label = ranking[cells, y]
        ranking[cells, y] = -np.inf
        rivals = ranking.argmax(axis=1)
        return np.array([np.where(of_label >= ranking[cells, rivals], y, rivals), rivals])

    def weigh(self, rows: Array, y: Array, values: Array) -> CellEvidence:
        rows = self._prepared(rows)
        return CellEvidence(values, self._contrast.log_odds(rows, y, values), *self._choose(rows, y))


class FittedFoldModel(FoldModel):
    def __init__(self, model: ClassModel, question: Question, workers: int, pool: Executor) -> None:
        super().__init__(model.classifier(), question, workers)
        self._model = model
        self._pool = pool

    def _choose(self, rows: Array, y: Array) -> Array:
        """In pieces that stay in cache."""
        if rows.size < 2 * _PIECE_VALUES:
            return super()._choose(rows, y)
        pieces = (np.array_split(array, rows.size // _PIECE_VALUES) for array in (rows, y))
        return np.hstack(list(self._pool.map(super()._choose, *pieces)))

    def _prepared(self, rows: Array) -> Array:
        return self._model.magnified(rows)

    def _ranking(self, rows: Array) -> Array:
        return self._model.logits(rows)


class GivenFoldModel(FoldModel):
    def __init__(self, classifier: Classifier, question: Question, workers: int) -> None:
        super().__init__(classifier, question, workers)
        self._classes = classifier.classes
        self._odds = Contrast(classifier.program(), UNCORRECTED, workers, False)

    def _ranking(self, rows: Array) -> Array:
        return np.column_stack([self._odds.log_odds(rows, np.full(len(rows), code)) for code in self._classes])


class FoldModels(NamedTuple):
    """Which model weighs each cell."""

    models: list[FoldModel]
    fold_of: Array  # each cell
    model: ClassModel | None  # fitted to all folds, which has shown the labelled cells to be finite

    def weigh(self, rows: Array, y: Array, fold_of: Array, values: Array) -> CellEvidence:
        """The last model takes all rows or none, which spares large data a copy. The others then redo their own."""
        *others, last = self.models
        if (fold_of == len(others)).any():
            found = last.weigh(rows, y, values)
        else:
            found = CellEvidence(values, np.empty(len(y)), *np.empty((2, len(y)), np.intp))
        for number, fold_model in enumerate(others):
            if len(in_fold := np.flatnonzero(fold_of == number)):
                evidence = fold_model.weigh(rows[in_fold], y[in_fold], np.empty((len(in_fold), values.shape[1])))
                for whole, part in zip(found, evidence, strict=True):
                    whole[in_fold] = part
        return found

    def suggest(self, rows: Array, fold_of: Array) -> Array:
        """For cells that are not explained, which may hold anything."""
        suggested = np.full(len(rows), -1)
        finite = np.isfinite(rows).all(axis=1)
        for number, fold_model in enumerate(self.models):
            if (in_fold := finite & (fold_of == number)).any():
                suggested[in_fold] = fold_model.suggest(rows[in_fold])
        return suggested
