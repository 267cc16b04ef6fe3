"""The four pairwise scores in plain NumPy, written to be read.

Each follows its definition, one dimension and one class at a time. No arithmetic is shared with the kernels,
which the tests check against these functions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._inputs.request import column_values
from .metrics._pairwise import Problem

__all__ = [
    "binary_maximum_mutual_information_score",
    "discrete_scaled_mutual_info_score",
    "nn_alignment_score",
    "spearman_correlation_score",
]

Array = NDArray[Any]


def _each_pair(score: Callable[[Array, Array, int], float], data: Any, labels: Any, one_hot: Any) -> Array:
    """Apply `score(x, member, dimension)` to the labelled cells."""
    problem = Problem(data, labels, one_hot)
    matrix, target = problem.dataset.matrix, problem.target
    result = np.full((matrix.shape[1], len(target.classes)), np.nan)
    for j in range(matrix.shape[1]):
        x = column_values(problem.dataset, j, target.scored)
        for c in range(len(target.classes)):
            member = target.members(c)
            if 0 < member.sum() < len(x):
                result[j, c] = score(x, member, j)
    return result


def _groups(x: Array, member: Array) -> tuple[Array, Array]:
    """For each distinct value, in ascending order: its cells, and how many of them are members."""
    group = np.unique(x, return_inverse=True)[1]
    return np.bincount(group).astype(float), np.bincount(group, weights=member)


def _entropy(members: Any, cells: Any) -> Any:
    """Of membership among `cells`, in nats."""
    p = np.minimum(members, cells - members) / cells
    return -p * np.log(np.where(p > 0, p, 1)) - (1 - p) * np.log1p(-p)


def _spn(x: Array, member: Array, _: int) -> float:
    n, base_rate = member.sum(), member.mean()
    if n == 1:
        return np.nan
    m, k = _groups(x, member)
    adjacent = (k * (k - 1) / m).sum() + ((k / m)[:-1] * (k / m)[1:]).sum()
    return float(max(adjacent / (n - 1) - base_rate, 0) / (1 - base_rate))


def _asc(x: Array, member: Array, _: int) -> float:
    m, k = _groups(x, member)
    if len(m) == 1:
        return 0.0
    centred_rank = np.cumsum(m) - (m - 1) / 2 - (len(x) + 1) / 2
    return float(abs(k @ centred_rank) / np.sqrt((m @ centred_rank**2) * len(x) * member.var()))


def _bmmi(x: Array, member: Array, _: int) -> float:
    m, k = _groups(x, member)
    if len(m) == 1:
        return 0.0
    cells, members = np.cumsum(m)[:-1], np.cumsum(k)[:-1]
    left = cells * _entropy(members, cells) + (len(x) - cells) * _entropy(k.sum() - members, len(x) - cells)
    return float(np.clip(1 - left.min() / (len(x) * _entropy(k.sum(), len(x))), 0, 1))


def _uniform_bins(x: Array, n_bins: int) -> Array:
    x = x.astype(np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else np.float64)
    with np.errstate(over="ignore"):
        if np.isinf(x.max() - x.min()):
            x = x.astype(np.float64)
        scale = 2 if np.isinf(x.max() - x.min()) else 1
        edges = np.linspace(x.min() / scale, x.max() / scale, n_bins + 1)[1:-1] * scale
    return np.searchsorted(edges, x, side="right")


def _smi(x: Array, member: Array, n_bins: int) -> float:
    m, k = _groups(_uniform_bins(x, n_bins), member)
    return float(np.clip(1 - (m @ _entropy(k, m)) / (len(x) * _entropy(k.sum(), len(x))), 0, 1))


def nn_alignment_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """SPN, averaged over all orders of tied cells."""
    return _each_pair(_spn, all_vars_continues, gt_cat_series, gt_one_hot)


def spearman_correlation_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """ASC: the absolute Pearson correlation of average ranks with membership."""
    return _each_pair(_asc, all_vars_continues, gt_cat_series, gt_one_hot)


def binary_maximum_mutual_information_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None
) -> Array:
    """BMMI, by trying every cut."""
    return _each_pair(_bmmi, all_vars_continues, gt_cat_series, gt_one_hot)


def discrete_scaled_mutual_info_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None, n_bins: Any = 10
) -> Array:
    """SMI over bins of equal width."""

    def smi(x: Array, member: Array, dimension: int) -> float:
        return _smi(x, member, n_bins[dimension] if np.ndim(n_bins) else n_bins)

    return _each_pair(smi, all_vars_continues, gt_cat_series, gt_one_hot)
