"""One number from a dimensions x classes matrix of scores."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.metrics import strength


def _defined(result_matrix: Any) -> Array:
    """Without the classes whose scores are all NaN, and with 0 for any other NaN."""
    matrix = np.asarray(result_matrix, np.float64)
    if matrix.ndim != 2:
        raise ValueError(f"expected a dimensions x classes matrix of scores, but its shape is {matrix.shape}")
    if np.isinf(matrix).any():
        raise ValueError("the matrix of scores holds infinity")
    undefined = np.isnan(matrix)
    return np.asarray(np.where(undefined, 0.0, matrix)[:, ~undefined.all(axis=0)])


def without_noise(strengths: Array) -> Array:
    """For choosing dimensions. Scores that tie must not be told apart by how their sums happened to round."""
    return np.asarray(np.round(strengths, 11))


def best_matching(matrix: Array) -> tuple[Array, Array]:
    """The (dimensions, classes) of the one-to-one matching with the greatest sum."""
    from scipy.optimize import linear_sum_assignment

    dims, classes = linear_sum_assignment(matrix, maximize=True)
    return dims, classes


def latent_matching_score(result_matrix: Any) -> float:
    """LMS: the sum over the best one-to-one matching of dimensions to classes, divided by the number of classes.

    Returns
    -------
    float

    Examples
    --------
    >>> dimscan.metrics.latent_matching_score([[1.0, 0.5], [0.25, 0.0]])
    0.5
    """
    matrix = _defined(result_matrix)
    return float(matrix[best_matching(matrix)].sum() / matrix.shape[1]) if matrix.size else np.nan


def most_similar_averaging_score(result_matrix: Any) -> float:
    """MSAS: the mean over classes of the best score.

    Returns
    -------
    float

    Examples
    --------
    >>> dimscan.metrics.most_similar_averaging_score([[1.0, 0.5], [0.25, 0.0]])
    0.75
    """
    matrix = _defined(result_matrix)
    return float(matrix.max(axis=0).mean()) if matrix.size else np.nan


def most_similar_gap_score(result_matrix: Any) -> float:
    """MSGS: the mean over classes of the best score minus the second best.

    Returns
    -------
    float

    Examples
    --------
    >>> dimscan.metrics.most_similar_gap_score([[1.0, 0.5], [0.25, 0.0]])
    0.625
    """
    matrix = _defined(result_matrix)
    if len(matrix) < 2:
        raise ValueError(f"MSGS needs at least 2 dimensions, but there is {len(matrix)}")
    second, best = np.partition(matrix, -2, axis=0)[-2:]
    return float((best - second).mean()) if matrix.size else np.nan


AGGREGATIONS = {"LMS": latent_matching_score, "MSAS": most_similar_averaging_score, "MSGS": most_similar_gap_score}


EVERY_AGGREGATION = (*AGGREGATIONS, "EMS")  # the first three are DRVI's
# How sharply a class's score goes to its best dimensions. At 16, mixtures of dimensions could climb the ranking.
POWER = 8


def credit(strengths: Array, powers: Array) -> Array:
    """Each score times its dimension's share of its class's `powers`, which are the sums of the scores to the POWER."""
    return np.asarray(strengths * strengths**POWER / np.where(powers > 0, powers, 1))


def credits_of(strengths: Array) -> Array:
    """Of one or several dimensions x classes matrices."""
    return credit(strengths, (strengths**POWER).sum(axis=-2, keepdims=True))


def exclusive_matching_score(result_matrix: Any) -> float:
    """EMS: like LMS, but dimensions that mark a class equally well share its score, so that copies gain nothing."""
    return latent_matching_score(credits_of(_defined(result_matrix)))


def dims_per_class(result_matrix: Any) -> Array:
    """For each class that has a score: among about how many dimensions it is shared."""
    matrix = _defined(result_matrix)
    best = matrix.max(axis=0)
    return np.asarray(((matrix[:, best > 0] / best[best > 0]) ** POWER).sum(axis=0))


def summary_names(metrics: Iterable[str]) -> list[str]:
    return [f"{method}-{metric}" for metric in metrics for method in AGGREGATIONS]


def read_choices(chooser: Array, matching: tuple[Array, Array], matrices: Array) -> Array:
    """Each of `matrices`' LMS, MSAS and MSGS, with the dimensions that `chooser` and its `matching` pick."""
    classes = np.arange(chooser.shape[1])
    best = chooser.argmax(axis=0)
    others = chooser.copy()
    others[best, classes] = -np.inf
    first = matrices[:, best, classes]
    second = matrices[:, others.argmax(axis=0), classes] if len(chooser) > 1 else np.nan
    matched = matrices[:, matching[0], matching[1]].sum(axis=1) / len(classes)
    return np.column_stack([matched, first.mean(axis=1), (first - second).mean(axis=1)])


def aggregate(method: str, metric: str, matrix: Array) -> float:
    return np.nan if method == "MSGS" and len(matrix) < 2 else AGGREGATIONS[method](strength(metric, matrix))
