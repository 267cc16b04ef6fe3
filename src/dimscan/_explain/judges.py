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


class Verdicts(NamedTuple):
    """One row for each cell."""

    values: Array
    log_odds: Array
    suggested: Array
    rivals: Array  # the most probable of the classes that the label or target is weighed against


class Judge(ABC):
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
        ranking, cells = self._ranking(rows), np.arange(len(y))
        if self._against is not None:
            return np.array([ranking.argmax(axis=1), self._against[ranking[:, self._against].argmax(axis=1)]])
        own, ranking[cells, y] = ranking[cells, y], -np.inf
        rivals = ranking.argmax(axis=1)
        return np.array([np.where(own >= ranking[cells, rivals], y, rivals), rivals])

    def weigh(self, rows: Array, y: Array, values: Array) -> Verdicts:
        rows = self._prepared(rows)
        return Verdicts(values, self._contrast.log_odds(rows, y, values), *self._choose(rows, y))


class FittedJudge(Judge):
    def __init__(self, model: ClassModel, question: Question, workers: int, pool: Executor) -> None:
        super().__init__(model.classifier(), question, workers)
        self._model, self._pool = model, pool

    def _choose(self, rows: Array, y: Array) -> Array:
        """In pieces that stay in cache."""
        if rows.size < 2 * _PIECE_VALUES:
            return super()._choose(rows, y)
        pieces = (np.array_split(own, rows.size // _PIECE_VALUES) for own in (rows, y))
        return np.hstack(list(self._pool.map(super()._choose, *pieces)))

    def _prepared(self, rows: Array) -> Array:
        return self._model.magnified(rows)

    def _ranking(self, rows: Array) -> Array:
        return self._model.logits(rows)


class GivenJudge(Judge):
    def __init__(self, classifier: Classifier, question: Question, workers: int) -> None:
        super().__init__(classifier, question, workers)
        self._classes, self._odds = classifier.classes, Contrast(classifier.program(), UNCORRECTED, workers, False)

    def _ranking(self, rows: Array) -> Array:
        return np.column_stack([self._odds.log_odds(rows, np.full(len(rows), code)) for code in self._classes])
