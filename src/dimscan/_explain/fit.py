"""Fit a model without each fold, and one to all. Each is a logistic model, rewritten as Gaussians."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from dimscan_kernels.arrays import Array

from .._pool import ThreadPool
from .components import MOST_COMPONENTS, has_stranded_cells, split_classes
from .folds import known_classes
from .logistic import Logistic, fit_logistic
from .mistakes import Mistakes, fit_mistakes
from .model import ClassModel
from .pieces import pieces
from .sample import FOLDS, Sample

_OUTLIERS = 2  # at each end of a dimension
_LEAST_UNIT = 1e-145
_MOST_LOG_PRECISION = 8.0
_STEPS = 30
_WORTH_CLUSTERS = 0.01  # nats per cell that they must add to the log-likelihood of the labels


class Fit(NamedTuple):
    models: list[ClassModel]  # model i has seen no label of fold i, and the last has seen all
    mistakes: Mistakes
    known: Array  # models x classes: whether that model can judge that label


class _Attempt(NamedTuple):
    """Its score and its errors are of cells that are the same in every attempt."""

    fit: Fit
    score: float
    misjudged: Array  # per cell: whether it was taken for another class


class _Units(NamedTuple):
    centre: Array
    unit: Array


def _standardise(rows: Array) -> tuple[Array, _Units]:
    """In place, if the rows are float32. Far outliers are first drawn in, so that they do not set the unit."""
    standard = rows if rows.dtype == np.float32 else np.empty(rows.shape, np.float32)
    units = _Units(*np.empty((2, rows.shape[1])))
    for j in range(rows.shape[1]):
        column = rows[:, j].astype(float)
        if len(rows) > 20 * _OUTLIERS:
            low, high = np.partition(column, [_OUTLIERS, -1 - _OUTLIERS])[[_OUTLIERS, -1 - _OUTLIERS]]
            column = column.clip(2 * low - high, 2 * high - low) if low < high else column
        origin = column[0]
        column = column - origin  # so that a constant dimension becomes exactly zero
        centre = column.mean()
        unit = column.std()
        units.centre[j] = origin + centre
        units.unit[j] = unit if unit > _LEAST_UNIT else 1
        standard[:, j] = (column - centre) / units.unit[j]
    return standard, units


def _as_gaussians(fitted: Logistic, shares: Array) -> tuple[Array, Array, Array]:
    """(log weights, means, scales) with the same posterior, after Khosravi et al. 2019.

    Terms that all classes share leave the posterior as it is, but set what leaving a dimension out means. They are
    fitted by maximum likelihood, which gives the mixture the data's mean of 0 and variance of 1.
    """
    least = 2 * (fitted.square.max(axis=0) - fitted.square)

    def gaussians(shared: Array) -> tuple[Array, Array, Array]:
        slope, log_precision = shared.reshape(2, -1)
        variances = 1 / (least + np.exp(log_precision))
        means = (fitted.linear + slope) * variances
        return fitted.bias + (means**2 / variances + np.log(variances)).sum(axis=1) / 2, means, variances

    def loss(shared: Array) -> tuple[float, Array]:
        log_weights, means, variances = gaussians(shared)
        precision = np.exp(shared.reshape(2, -1)[1])
        total = np.logaddexp.reduce(log_weights)
        weights = np.exp(log_weights - total)
        slopes = weights @ means, precision * (1 - weights @ (means**2 + variances)) / 2
        return total + precision.sum() / 2, np.concatenate(slopes)

    centre = shares @ fitted.linear
    start = np.append(-centre, np.log1p(np.sqrt(shares @ (fitted.linear - centre) ** 2)))
    bounds = [(None, None)] * len(centre) + [(-_MOST_LOG_PRECISION, _MOST_LOG_PRECISION)] * len(centre)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": _STEPS})
    log_weights, means, variances = gaussians(found.x)
    return log_weights, means, np.sqrt(variances)


def _fit_folds(sample: Sample, most: int, seed: int, threads: int) -> list[ClassModel]:
    """With at most so many Gaussians for each class, in the units of the standardised sample."""

    def split_without(fold: int) -> tuple[Array, Array]:
        count = len(sample.cells_each)
        return split_classes(sample.rows, np.where(sample.folds == fold, count, sample.codes), count, most, seed)

    def model_of(split: tuple[Array, Array]) -> ClassModel:
        components, classes = split
        fitted = fit_logistic(sample.rows, components, classes)
        cells_each = sample.cells_each[classes]
        cells = np.bincount(components, minlength=len(classes))[: len(classes)] + 0.1
        log_weights, means, scales = _as_gaussians(fitted, cells / cells.sum())
        log_weights += np.log(cells_each)  # sampling a class changes its intercept alone
        log_weights -= np.logaddexp.reduce(log_weights)
        return ClassModel(classes, log_weights, means, scales, sample.octaves)

    with warnings.catch_warnings():
        # A mixture that has not quite converged, or has empty components, is still a fair start.
        warnings.filterwarnings("ignore", module="sklearn")
        splits = list(map(split_without, range(FOLDS + 1)))
    # Each fit has one thread, so that its rounding does not depend on their number.
    with ThreadPool(threads) as pool:
        return list((pool.map if threads > 1 else map)(model_of, splits))


def _held_out_logits(sample: Sample, models: list[ClassModel]) -> Array:
    """Cells x classes, each from the model that has not seen the cell."""
    logits = np.empty((len(sample.codes), len(sample.cells_each)), np.float32)
    for fold, model in enumerate(models):
        cells = np.flatnonzero(sample.folds == fold)
        for piece in pieces(len(cells), max(model.means.shape)):
            found = model.logits(sample.rows[cells[piece]])
            logits[cells[piece]] = found - found.max(axis=1, keepdims=True)  # so that float32 is enough
    return logits


def _validate(sample: Sample, models: list[ClassModel]) -> _Attempt:
    """Try each model on the fold that it has not seen."""
    logits = _held_out_logits(sample, models)
    codes = sample.codes
    # At first every label counts as right. Once the wrong ones have shown, some classes may prove to be unknown.
    at_first = known_classes(sample, np.ones(len(codes)))[sample.folds, codes]
    mistakes = fit_mistakes(logits, codes, sample.cells_each, at_first)
    p_wrong = np.concatenate([mistakes.p_wrong(logits[piece], codes[piece]) for piece in pieces(*logits.shape)])
    known = known_classes(sample, 1 - p_wrong * at_first)
    judged = known[sample.folds, codes]
    score = mistakes.score
    if not np.array_equal(judged, at_first):
        mistakes = fit_mistakes(logits, codes, sample.cells_each, judged)
    return _Attempt(Fit(models, mistakes, known), score, at_first & (logits.argmax(axis=1) != codes))


def fit(sample: Sample, n_components: int | None, seed: int, threads_for: Callable[[int], int]) -> Fit:
    """The sample's rows are overwritten. `threads_for` takes the most Gaussians of a class, and may refuse them."""
    rows, (centre, unit) = _standardise(sample.rows)
    sample = sample._replace(rows=rows)

    def attempt(most: int) -> _Attempt:
        return _validate(sample, _fit_folds(sample, most, seed, threads_for(most)))

    best = attempt(n_components or 1)
    if n_components is None and has_stranded_cells(sample, best.misjudged):
        clustered = attempt(MOST_COMPONENTS)
        if clustered.score > best.score + _WORTH_CLUSTERS:
            best = clustered
    models = [
        replace(model, means=centre + unit * model.means, scales=unit * model.scales) for model in best.fit.models
    ]
    return best.fit._replace(models=models)
