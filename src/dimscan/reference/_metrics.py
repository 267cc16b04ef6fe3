"""The metrics."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]


def dense(matrix: Any) -> Array:
    array = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    return array.reshape(len(array), -1)


def memberships(labels: Any, one_hot: Any) -> tuple[Array, Array]:
    """Cells x classes, and which cells have a label."""
    if (labels is None) == (one_hot is None):
        raise ValueError("give exactly one of gt_cat_series and gt_one_hot")
    if labels is None:
        if not np.isin(dense(one_hot), (0, 1)).all():
            raise ValueError("targets must be 0 or 1")
        return dense(one_hot) == 1, np.ones(len(dense(one_hot)), bool)
    categorical = pd.Categorical(labels)
    return categorical.codes[:, None] == np.arange(len(categorical.categories)), categorical.codes >= 0


def _each_pair(score: Callable[[Array, Array, int], float], data: Any, labels: Any, one_hot: Any) -> Array:
    """Apply `score(x, member, dimension)` to the labelled cells."""
    matrix = dense(data)
    members, labelled = memberships(labels, one_hot)
    if len(matrix) != len(members):
        raise ValueError(f"the matrix has {len(matrix)} rows but {len(members)} labels were given")
    members = members[labelled]
    separable = np.flatnonzero(members.any(axis=0) & ~members.all(axis=0))
    if not len(separable):
        raise ValueError("no class has both members and non-members")
    result = np.full((matrix.shape[1], members.shape[1]), np.nan)
    for j, x in enumerate(matrix.T):
        for row in np.flatnonzero(labelled & ~np.isfinite(x))[:1]:
            raise ValueError(
                f"dimension 'dim_{j}' holds {'NaN' if np.isnan(x[row]) else 'infinity'}, first in row {row}"
            )
        for c in separable:
            result[j, c] = score(x[labelled], members[:, c], j)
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
    n = member.sum()
    base_rate = member.mean()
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


def _auroc(x: Array, member: Array, _: int) -> float:
    m, k = _groups(x, member)
    others_below = np.cumsum(m - k) - (m - k) / 2
    return float(k @ others_below / (k.sum() * (m - k).sum()))


def _bmmi(x: Array, member: Array, _: int) -> float:
    m, k = _groups(x, member)
    if len(m) == 1:
        return 0.0
    cells = np.cumsum(m)[:-1]
    members = np.cumsum(k)[:-1]
    left = cells * _entropy(members, cells) + (len(x) - cells) * _entropy(k.sum() - members, len(x) - cells)
    return float(np.clip(1 - left.min() / (len(x) * _entropy(k.sum(), len(x))), 0, 1))


def uniform_bins(x: Array, n_bins: int) -> Array:
    x = x.astype(np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else np.float64)
    with np.errstate(over="ignore"):
        if np.isinf(x.max() - x.min()):
            x = x.astype(np.float64)
        scale = 2 if np.isinf(x.max() - x.min()) else 1
        edges = np.linspace(x.min() / scale, x.max() / scale, n_bins + 1)[1:-1] * scale
    return np.searchsorted(edges, x, side="right")


def quantile_bins(x: Array, n_bins: int) -> Array:
    """A tie group goes whole into the bin that holds its middle."""
    _, group, m = np.unique(x, return_inverse=True, return_counts=True)
    return np.asarray((2 * np.cumsum(m) - m)[group] * n_bins // (2 * len(x)))


def _smi(bins: Array, member: Array) -> float:
    m, k = _groups(bins, member)
    return float(np.clip(1 - (m @ _entropy(k, m)) / (m.sum() * _entropy(k.sum(), m.sum())), 0, 1))


def nn_alignment_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """SPN, averaged over all orders of tied cells."""
    return _each_pair(_spn, all_vars_continues, gt_cat_series, gt_one_hot)


def spearman_correlation_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """ASC: the absolute Pearson correlation of average ranks with membership."""
    return _each_pair(_asc, all_vars_continues, gt_cat_series, gt_one_hot)


def auroc_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """AUROC: the share of pairs of a member and another cell in which the member is higher, ties counting half."""
    return _each_pair(_auroc, all_vars_continues, gt_cat_series, gt_one_hot)


def binary_maximum_mutual_information_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None
) -> Array:
    """BMMI, by trying every cut."""
    return _each_pair(_bmmi, all_vars_continues, gt_cat_series, gt_one_hot)


def discrete_scaled_mutual_info_score(
    all_vars_continues: Any,
    gt_cat_series: Any = None,
    gt_one_hot: Any = None,
    n_bins: Any = 10,
    binning: str = "uniform",
) -> Array:
    """SMI over bins of equal width or, with `binning="quantile"`, of equal size."""
    bins_of = {"uniform": uniform_bins, "quantile": quantile_bins}[binning]

    def smi(x: Array, member: Array, dimension: int) -> float:
        return _smi(bins_of(x, n_bins[dimension] if np.ndim(n_bins) else n_bins), member)

    return _each_pair(smi, all_vars_continues, gt_cat_series, gt_one_hot)
