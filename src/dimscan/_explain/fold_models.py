"""Weigh rows under one model: dimscan's own, or the user's classifier."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import UNCORRECTED

from .._circuits.classifier import Classifier
from .._circuits.contrast import Contrast
from .mistakes import Mistakes
from .model import ClassModel
from .pieces import pieces

_IMPOSSIBLE = -1e30  # a logit that can still be multiplied by 0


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
    p_wrong: Array

    @classmethod
    def missing(cls, values: Array, count: int) -> "CellEvidence":
        """To be filled in."""
        log_odds, p_wrong = np.full((2, count), np.nan)
        suggested, rivals = np.full((2, count), -1, np.int32)
        return cls(values, log_odds, suggested, rivals, p_wrong)


class FoldModel(ABC):
    def __init__(self, classifier: Classifier, question: Question, workers: int) -> None:
        self._target, self._against, groups = question
        among = None if self._against is None else np.array([self._target, *self._against])
        self._contrast = Contrast(classifier.program(among), UNCORRECTED, workers, groups or True)

    def _prepared(self, rows: Array) -> Array:
        return rows

    @abstractmethod
    def logits(self, rows: Array) -> Array:
        """Prepared rows x classes: the log-probabilities, but for a constant in each row."""

    def suggest(self, rows: Array) -> Array:
        return np.asarray(self.logits(self._prepared(rows)).argmax(axis=1))

    def _judge(self, rows: Array, y: Array, labels: Array, mistakes: Mistakes) -> tuple[Array, ...]:
        """(suggested, rivals, p_wrong) of prepared rows."""
        logits = self.logits(rows)
        p_wrong = mistakes.p_wrong(logits, labels)
        if self._against is not None:
            return logits.argmax(axis=1), self._against[logits[:, self._against].argmax(axis=1)], p_wrong
        cells = np.arange(len(y))
        of_label = logits[cells, y]
        logits[cells, y] = -np.inf
        rivals = logits.argmax(axis=1)
        return np.where(of_label >= logits[cells, rivals], y, rivals), rivals, p_wrong

    def weigh(self, rows: Array, labels: Array, mistakes: Mistakes, values: Array) -> CellEvidence:
        rows = self._prepared(rows)
        y = labels if self._target is None else np.full(len(labels), self._target)
        return CellEvidence(values, self._contrast.log_odds(rows, y, values), *self._judge(rows, y, labels, mistakes))


class FittedFoldModel(FoldModel):
    def __init__(self, model: ClassModel, question: Question, workers: int, pool: Executor) -> None:
        super().__init__(model.classifier(), question, workers)
        self._model = model
        self._pool = pool

    def _judge(self, rows: Array, y: Array, labels: Array, mistakes: Mistakes) -> tuple[Array, ...]:
        judge = super()._judge
        spans = pieces(len(rows), max(self._model.means.shape))
        each = self._pool.map if len(spans) > 1 else map
        parts = each(lambda span: judge(rows[span], y[span], labels[span], mistakes), spans)
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _prepared(self, rows: Array) -> Array:
        return self._model.magnified(rows)

    def logits(self, rows: Array) -> Array:
        return self._model.logits(rows)


class GivenFoldModel(FoldModel):
    def __init__(self, classifier: Classifier, question: Question, workers: int) -> None:
        super().__init__(classifier, question, workers)
        self._classes = classifier.classes
        self._odds = Contrast(classifier.program(), UNCORRECTED, workers, False)

    def logits(self, rows: Array) -> Array:
        """A row that is impossible in every class has the same logit in all."""
        log_odds = np.column_stack([self._odds.log_odds(rows, np.full(len(rows), code)) for code in self._classes])
        return np.asarray(np.fmax(log_expit(log_odds), _IMPOSSIBLE))


class FoldModels(NamedTuple):
    """Which model weighs each cell."""

    models: list[FoldModel]
    fold_of: Array  # each cell
    mistakes: Mistakes
    known: Array  # models x classes: whether that model can judge that label
    model: ClassModel | None  # fitted to all folds
    batch: int  # the values that they may weigh at once

    def weigh(self, rows: Array, codes: Array, fold_of: Array, values: Array) -> CellEvidence:
        """A model that has most of the rows takes all, which spares large data a copy. The others redo their own."""
        labels = np.minimum(codes, self.known.shape[1] - 1, dtype=np.intp)  # any will do for a cell without one
        counts = np.bincount(fold_of, minlength=len(self.models))
        if 2 * counts.max() > len(rows):
            found = self.models[counts.argmax()].weigh(rows, labels, self.mistakes, values)
            counts[counts.argmax()] = 0
        else:
            found = CellEvidence.missing(values, len(rows))
        for number in np.flatnonzero(counts):
            in_fold = np.flatnonzero(fold_of == number)
            weights = np.empty((len(in_fold), values.shape[1]))
            evidence = self.models[number].weigh(rows[in_fold], labels[in_fold], self.mistakes, weights)
            for whole, part in zip(found, evidence, strict=True):
                whole[in_fold] = part
        found.p_wrong[~self.known[fold_of, labels] | np.isnan(found.log_odds)] = np.nan
        return found

    def suggest(self, rows: Array, fold_of: Array) -> Array:
        """For cells that are not explained, which may hold anything."""
        suggested = np.full(len(rows), -1)
        finite = np.isfinite(rows).all(axis=1)
        for number, fold_model in enumerate(self.models):
            if (in_fold := finite & (fold_of == number)).any():
                suggested[in_fold] = fold_model.suggest(rows[in_fold])
        return suggested
