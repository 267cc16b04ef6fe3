"""Fit a model without each fold, and one to all. Each is a logistic model, rewritten as Gaussians."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from dimscan_kernels.arrays import Array

from .._pool import ThreadPool
from .logistic import Logistic, fit_logistic
from .model import ClassModel
from .sample import FOLDS, Sample

_CELLS_PER_COMPONENT = 20
_OUTLIERS = 2  # at each end of a dimension
_LEAST_UNIT = 1e-145
_MOST_LOG_PRECISION = 8.0
_STEPS = 30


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


def _clusters(rows: Array, most: int, seed: int) -> Array:
    """Each cell's, in the mixture with the best BIC. Spare components would blur what each dimension says."""
    from sklearn.mixture import GaussianMixture

    rows = rows.astype(float)
    fits = (GaussianMixture(count + 1, covariance_type="diag", random_state=seed).fit(rows) for count in range(most))
    return np.unique(min(fits, key=lambda mixture: mixture.bic(rows)).predict(rows), return_inverse=True)[1]


def _components(rows: Array, codes: Array, classes: int, most: int, seed: int) -> tuple[Array, Array]:
    """Each cell's component, and each component's class. One past the last class becomes one past the last of them."""
    counts = np.clip(np.bincount(codes, minlength=classes)[:classes] // _CELLS_PER_COMPONENT, 1, most)
    clusters = np.zeros(len(codes), np.intp)
    for code in np.flatnonzero(counts > 1):
        clusters[codes == code] = of_class = _clusters(rows[codes == code], counts[code], seed)
        counts[code] = of_class.max() + 1
    return np.append(0, counts.cumsum())[codes] + clusters, np.arange(classes).repeat(counts)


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


def fit(sample: Sample, n_components: int, seed: int, threads: int) -> list[ClassModel]:
    """Model i has seen no label of fold i, and the last has seen all. The sample's rows are overwritten."""
    rows, (centre, unit) = _standardise(sample.rows)

    def without(fold: int) -> ClassModel:
        codes = np.where(sample.folds == fold, len(sample.cells_each), sample.codes)
        components, classes = _components(rows, codes, len(sample.cells_each), n_components, seed)
        fitted = fit_logistic(rows, components, classes)
        cells_each = sample.cells_each[classes]
        cells = np.bincount(components, minlength=len(classes))[: len(classes)] + 0.1
        log_weights, means, scales = _as_gaussians(fitted, cells / cells.sum())
        log_weights += np.log(cells_each)  # sampling a class changes its intercept alone
        log_weights -= np.logaddexp.reduce(log_weights)
        return ClassModel(classes, log_weights, centre + unit * means, unit * scales, sample.octaves)

    # Each fit has one thread, so that its rounding does not depend on their number.
    with ThreadPool(threads) as pool, warnings.catch_warnings():
        # A mixture that has not quite converged, or has empty components, is still a fair start.
        warnings.filterwarnings("ignore", module="sklearn")
        return list((pool.map if threads > 1 and n_components == 1 else map)(without, range(FOLDS + 1)))
