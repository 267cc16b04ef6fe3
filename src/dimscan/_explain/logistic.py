"""A multinomial logistic model that wrong labels and idle dimensions hardly move. Rows are standardised float32."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from dimscan_kernels.arrays import Array

from .pieces import pieces

_WRONG_LABELS = 0.1  # the fit allows for this share of random labels
_PENALTY = 4.0
_BIAS_PENALTY = 0.01
_LARGE_WEIGHT = 0.6  # the penalty is a square below this and a line above, so that clear markers are not shrunk
_ODDS_AT_ONCE = 1 << 18
_STEPS = 30  # the loss can be flat for a few steps, so a looser tolerance would stop too soon
_STRONGEST = 8  # dimensions against which the others are scaled
_UNSEEN = 0.1  # cells that a class without any is taken to have
_SURE = 4.0  # standard errors
_LEAST_FOR_SPREAD = 10  # cells
_SPREAD_OVER_MEANS = 2.0
_APART = 1.5  # standard deviations between two means, from which they do without squares
_LEAST_VARIANCE = 0.01
_NARROWINGS = (1, 3, 9)  # of the variance within components, which scattered wrong labels inflate
_CLEAR_GAIN = 0.02  # nats per cell


class Logistic(NamedTuple):
    """A component's logit is `bias + linear @ row + square @ row**2`."""

    bias: Array
    linear: Array
    square: Array


def sum_by_class(codes: Array, rows: Array, n_classes: int) -> Array:
    members = np.ones(len(codes), rows.dtype), codes, np.arange(len(codes) + 1)
    return np.asarray(sparse.csc_array(members, (n_classes, len(codes))) @ rows)


def _relevance(explained: Array, cells: int, classes: int) -> Array:
    """A scale for each dimension, from the share of its variance between classes. All are 0 if that may be luck."""
    luck = max(classes - 1, 1) / cells
    dims = len(explained)
    excess = explained - luck
    error = np.sqrt(2 * luck / cells)
    if excess.max() <= 0:
        return np.zeros(dims)
    # What noise reaches one time in twenty: in its best dimension (a chi-squared tail bound), and in all together.
    tail = np.log(20 * dims)
    doubt = min(
        (error * np.sqrt(2 * tail) + 2 * tail / cells) / excess.max(),
        _SURE * error * np.sqrt(dims) / max(excess.sum(), 1e-12),
    )
    excess = np.maximum(excess, 0)
    return np.asarray((excess / np.sort(excess)[-_STRONGEST:].mean()) ** 0.25 * np.sqrt(max(1 - doubt, 0)))


def _dims_of_spread(means: Array, deviations: Array, within: Array, counts: Array) -> Array:
    """Those in which a class's spread says far more than its mean does about it and the class nearest to it.

    Elsewhere squares only cost precision: the widest class claims every outlier.
    """
    large = counts >= _LEAST_FOR_SPREAD
    if large.sum() < 2:
        return np.zeros(0, np.intp)
    centres = means[large] / np.sqrt(within)
    logs = np.log(deviations[large] + 0.01 * np.sqrt(within))
    lengths = (centres**2).sum(axis=1)
    noise = 1 / counts[large]
    distances = lengths + lengths[:, None] - 2 * centres @ centres.T - len(within) * (noise + noise[:, None])
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argmin(axis=1)
    gaps = (logs - logs[nearest]) ** 2
    clear = gaps > _SURE**2 * (noise + noise[nearest])[:, None]
    # Both are the divergence between the two classes, if they are Gaussian.
    telling = (gaps * clear).sum(axis=1) > _SPREAD_OVER_MEANS * distances.min(axis=1) / 2
    telling &= distances.min(axis=1) < _APART**2
    return np.flatnonzero(clear[telling].any(axis=0))


class _Cells(NamedTuple):
    """As many as stay in cache."""

    features: list[Array]  # the rows, and then the other features
    members: tuple[Array, ...]  # (component, cell) for each component of a cell's class
    counted: Array  # False for those that are passed over
    floor: Array  # the probability of the label as a random one

    def loss(self, weights: list[Array]) -> tuple[float, Array]:
        """Minus the log-likelihood of the labels, and its slope."""
        features, members, counted, floor = self
        odds = weights[0] @ features[0].T
        odds += weights[1] @ features[1].T if features[1].shape[1] > 1 else weights[1]
        odds -= odds.max(axis=0)
        np.exp(np.maximum(odds, -50, out=odds), out=odds)  # subnormal numbers are slow
        total = odds.sum(axis=0)
        of_label = np.bincount(members[1], odds[members], len(counted))
        right = (1 - _WRONG_LABELS) * of_label / total
        seen = right + floor
        odds[members] *= 1 - total[members[1]] / of_label[members[1]]
        odds *= np.where(right > 1e-9, right / seen / total, 0).astype(np.float32)
        return -np.log(seen[counted]).sum(), np.hstack([odds @ part for part in features])


class _Problem(NamedTuple):
    """Arrays are components x features, the last of which is 1."""

    cells: list[_Cells]
    scales: Array  # per feature
    energy: Array  # the sum of a feature's squares over a component's cells
    usual: Array  # the weights that have no penalty
    first: Array  # the change to them that the search starts from


def _in_pieces(features: list[Array], cell_classes: Array, classes: Array) -> Iterator[_Cells]:
    counted = cell_classes >= 0
    # Random labels are no more frequent than the real ones, or they would explain a rare class away.
    shares = np.bincount(cell_classes[counted], minlength=classes[-1] + 1) / counted.sum()
    floor = _WRONG_LABELS * np.clip(shares, 1e-12, 1 / len(shares))[cell_classes]
    for piece in pieces(len(counted), len(classes), _ODDS_AT_ONCE):
        members = np.nonzero(classes[:, None] == cell_classes[piece])
        yield _Cells([part[piece] for part in features], members, counted[piece], floor[piece])


def _loss(all_cells: list[_Cells], weights: Array) -> tuple[float, Array]:
    """Without the penalty, and its slope."""
    parts = np.hsplit(weights.astype(np.float32), [all_cells[0].features[0].shape[1]])
    total = 0.0
    slope = np.zeros(weights.shape)
    for cells in all_cells:
        piece_loss, piece_slope = cells.loss(parts)
        total += piece_loss
        slope += piece_slope
    return total, slope


def _minimise(problem: _Problem) -> Array:
    """A class's probability is the sum of its components'."""
    cells, scales, energy, usual, first = problem
    penalty = np.append(np.full(len(scales) - 1, _PENALTY), _BIAS_PENALTY)
    # Steps are measured in a guess at each weight's curvature, which differs as the classes' sizes do.
    unit = ((0.1 * energy + 0.01 * energy.mean(axis=0)) * scales**2 + penalty) ** -0.5

    def loss(steps: Array) -> tuple[float, Array]:
        change = steps.reshape(unit.shape) * unit
        total, slope = _loss(cells, (usual + change) * scales)
        root = np.sqrt(1 + (change / _LARGE_WEIGHT) ** 2)
        total += (penalty * _LARGE_WEIGHT**2 * (root - 1)).sum()
        return total, ((slope * scales + penalty * change / root) * unit).ravel()

    found = minimize(loss, (first / unit).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    return np.asarray((usual + found.x.reshape(unit.shape) * unit) * scales)


def _about_the_nearest_centre(problem: _Problem, means: Array, within: Array) -> _Problem:
    """The same problem, in which it costs no penalty to give each cell to the component with the nearest mean.

    Small islands on a large map need far greater weights than the penalty allows otherwise.
    """
    scales = problem.scales[: len(within)]
    slopes = means / within * (scales > 0)
    usual = problem.usual.copy()
    usual[:, : len(within)] = slopes / np.where(scales > 0, scales, 1)
    usual[:, -1] -= (slopes * means).sum(axis=1) / 2
    return problem._replace(usual=usual, first=np.zeros(usual.shape))


def _moments(rows: Array, codes: Array, classes: int) -> Array:
    """Per class and dimension: the mean, the mean distance from it, and the variance."""
    sizes = np.maximum(np.bincount(codes, minlength=classes), 1)[:, None]
    found = np.empty((3, classes, rows.shape[1]))
    for columns in pieces(rows.shape[1], len(rows)):
        part = rows[:, columns].astype(float)
        target = found[..., columns]
        target[0] = sum_by_class(codes, part, classes) / sizes
        part = abs(part - target[0, codes])
        target[1:] = [sum_by_class(codes, values, classes) / sizes for values in (part, part**2)]
    return found


def fit_logistic(rows: Array, codes: Array, owners: Array) -> Logistic:
    """`codes` has the component that each cell starts in, and `owners` the class of each component.

    Cells with the code `len(owners)` are passed over, which spares each fold a copy of the rows.
    """
    classes = len(owners)
    cell_classes = np.append(owners, -1)[codes]
    dims = rows.shape[1]
    counts = np.bincount(codes, minlength=classes)[:classes]
    cells = int(counts.sum())
    square = np.zeros((classes, dims))
    if not cells:
        return Logistic(np.zeros(classes), square, square)
    means, deviations, variances = _moments(rows, codes, classes + 1)[:, :-1]
    between = counts @ (means - counts @ means / cells) ** 2 / cells
    within = counts @ variances / cells
    scales = _relevance(between / np.maximum(between + within, 1e-6), cells, int(np.count_nonzero(counts)))
    within = np.maximum(within, _LEAST_VARIANCE)
    squared = _dims_of_spread(means, deviations, within, counts)
    scales[squared] = np.maximum(scales[squared], 0.5)  # a square is about zero, so a class elsewhere needs both terms
    others = np.column_stack([rows[:, squared] ** 2 - 1, np.ones(len(rows), np.float32)])
    energy = np.hstack([counts[:, None] * (means**2 + variances), sum_by_class(codes, others**2, classes + 1)[:-1]])
    usual, first = np.zeros((2, *energy.shape))
    usual[:, -1] = np.log((counts + _UNSEEN) / cells)
    is_clustered = classes > owners[-1] + 1
    if is_clustered:  # components of one class that start alike would stay alike
        centres = sum_by_class(owners, means, owners[-1] + 1) / np.bincount(owners)[:, None]
        first[:, :dims] = (means - centres[owners]) * scales
    all_cells = list(_in_pieces([rows, others], cell_classes, owners))
    problem = _Problem(all_cells, np.append(scales, np.ones(others.shape[1])), energy, usual, first)
    weights = _minimise(problem)
    if is_clustered:
        starts = [_about_the_nearest_centre(problem, means, within / factor) for factor in _NARROWINGS]
        losses = [_loss(all_cells, start.usual * start.scales)[0] for start in starts]
        # Only if one is clearly better as it stands: where dimensions are correlated, fitting from there would overfit.
        if min(losses) < _loss(all_cells, weights)[0] - _CLEAR_GAIN * cells:
            weights = _minimise(starts[np.argmin(losses)])
    square[:, squared] = weights[:, dims:-1]
    return Logistic(weights[:, -1] - square.sum(axis=1), weights[:, :dims], square)
