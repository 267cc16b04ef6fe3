"""Every metric, factor score, chance level and error bar in plain NumPy, written to be read.

Each follows its definition, one dimension and one class at a time. No code is shared with the rest of dimscan, not even
for reading the labels, so the tests can check everything else against these functions. They take arrays, and match
cells by position.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

__all__ = [
    "auroc_score",
    "binary_maximum_mutual_information_score",
    "chance",
    "discrete_scaled_mutual_info_score",
    "exclusive_matching",
    "factor_summaries",
    "factor_tables",
    "half_splits",
    "nn_alignment_score",
    "spearman_correlation_score",
    "summaries",
]

Array = NDArray[Any]


def _dense(matrix: Any) -> Array:
    array = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
    return array.reshape(len(array), -1)


def _memberships(labels: Any, one_hot: Any) -> tuple[Array, Array]:
    """Cells x classes, and which cells have a label."""
    if (labels is None) == (one_hot is None):
        raise ValueError("give exactly one of gt_cat_series and gt_one_hot")
    if labels is None:
        if not np.isin(_dense(one_hot), (0, 1)).all():
            raise ValueError("targets must be 0 or 1")
        return _dense(one_hot) == 1, np.ones(len(_dense(one_hot)), bool)
    categorical = pd.Categorical(labels)
    return categorical.codes[:, None] == np.arange(len(categorical.categories)), categorical.codes >= 0


def _each_pair(score: Callable[[Array, Array, int], float], data: Any, labels: Any, one_hot: Any) -> Array:
    """Apply `score(x, member, dimension)` to the labelled cells."""
    matrix = _dense(data)
    members, labelled = _memberships(labels, one_hot)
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


def _uniform_bins(x: Array, n_bins: int) -> Array:
    x = x.astype(np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else np.float64)
    with np.errstate(over="ignore"):
        if np.isinf(x.max() - x.min()):
            x = x.astype(np.float64)
        scale = 2 if np.isinf(x.max() - x.min()) else 1
        edges = np.linspace(x.min() / scale, x.max() / scale, n_bins + 1)[1:-1] * scale
    return np.searchsorted(edges, x, side="right")


def _quantile_bins(x: Array, n_bins: int) -> Array:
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
    bins_of = {"uniform": _uniform_bins, "quantile": _quantile_bins}[binning]

    def smi(x: Array, member: Array, dimension: int) -> float:
        return _smi(bins_of(x, n_bins[dimension] if np.ndim(n_bins) else n_bins), member)

    return _each_pair(smi, all_vars_continues, gt_cat_series, gt_one_hot)


def summaries(scores: Array, chosen_on: Array | None = None) -> Array:
    """LMS, MSAS and MSGS of a dimensions x classes matrix, with the dimensions that are best in `chosen_on`."""
    from scipy.optimize import linear_sum_assignment

    chosen_on = np.round(scores if chosen_on is None else chosen_on, 11)  # so that rounding breaks no tie
    defined = ~np.isnan(scores + chosen_on).all(axis=0)
    scores = scores[:, defined]
    chosen_on = chosen_on[:, defined]
    best, second = np.take_along_axis(scores, np.argsort(-chosen_on, axis=0, kind="stable"), axis=0)[:2]
    matched = scores[linear_sum_assignment(chosen_on, maximize=True)]
    return np.array([matched.sum() / len(best), best.mean(), (best - second).mean()])


def exclusive_matching(scores: Array, chosen_on: Array | None = None) -> Array:
    """EMS of a dimensions x classes matrix, with the matching that is best in `chosen_on`. An array of one value."""

    def credit(matrix: Array) -> Array:
        return np.asarray(matrix * matrix**8 / np.maximum((matrix**8).sum(axis=0), 1e-300))

    return summaries(credit(scores), None if chosen_on is None else credit(chosen_on))[:1]


def chance(
    score: Callable[[Array, Array], Array],
    x: Array,
    labels: Array,
    shuffles: int,
    seed: int = 0,
    summarise: Callable[..., Array] = summaries,
) -> Array:
    """The mean of the `summaries`, or of another summary, of `score(x, labels)` over shuffles of the labels."""
    rng = np.random.default_rng(seed)
    return np.asarray(np.mean([summarise(score(x, labels[rng.permutation(len(x))])) for _ in range(shuffles)], axis=0))


def half_splits(
    score: Callable[[Array, Array], Array],
    x: Array,
    labels: Array,
    splits: Array,
    summarise: Callable[..., Array] = summaries,
) -> dict[str, Array]:
    """The `se` and `held_out` of the `summaries`, and the `errors` of the scores. Each split is a mask of one half."""
    gaps = []
    summary_gaps = []
    held_out = []
    for half in splits:
        a = score(x[half], labels[half])
        b = score(x[~half], labels[~half])
        a, b = np.where(np.isnan(a + b), np.nan, [a, b])  # a class counts only if both halves have it
        gaps.append(a - b)
        summary_gaps.append(summarise(a) - summarise(b))
        held_out += [summarise(a, chosen_on=b), summarise(b, chosen_on=a)]
    errors, se = (np.sqrt(np.ma.masked_invalid(np.square(gap)).mean(axis=0)) / 2 for gap in (gaps, summary_gaps))
    return {"errors": errors.filled(np.nan), "se": se.filled(np.nan), "held_out": np.mean(held_out, axis=0)}


def _centred(x: Array) -> Array:
    """Scaled too, so that its squares exist."""
    x = np.ldexp(x.astype(float), -np.frexp(np.abs(x.astype(float)).max())[1])
    x = x - np.median(x)
    return np.asarray(x - x.mean())


def _ranks(x: Array) -> Array:
    _, group, m = np.unique(x, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(m) - (m - 1) / 2)[group])


def _correlation(x: Array, y: Array) -> float:
    x = _centred(x)
    y = _centred(y)
    return float(x @ y / np.sqrt((x @ x) * (y @ y))) if x.any() else 0.0


def _share_between(x: Array, levels: Array) -> float:
    x = _centred(x)
    return float((np.bincount(levels, x) ** 2 / np.bincount(levels)).sum() / (x @ x)) if x.any() else 0.0


def _joint_entropy(*columns: Array) -> float:
    p = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1] / len(columns[0])
    return float(-p @ np.log(p))


def factor_tables(
    x: Any, factor: Any, continuous: bool, n_bins: int = 20, binning: str = "uniform"
) -> dict[str, Array]:
    """Each dimension's `MI`, `R2`, `Spearman`, `explained` and `information` in nats, against one factor."""
    values = np.asarray(factor, float) if continuous else pd.Categorical(factor).codes
    known = np.isfinite(values) if continuous else values >= 0
    values = values[known]
    cells = known.sum()
    rows = []
    levels = np.unique(_quantile_bins(values, 20) if continuous else values, return_inverse=True)[1]
    adjustment = (cells - 1) / (cells - levels.max() - 1) if cells > levels.max() + 1 else np.nan
    for column in _dense(x)[known].T:
        bins = {"uniform": _uniform_bins, "quantile": _quantile_bins}[binning](column, n_bins)
        ranks = _ranks(column)
        information = _joint_entropy(bins) + _joint_entropy(levels) - _joint_entropy(bins, levels)
        r2 = _correlation(column, values) ** 2 if continuous else _share_between(column, levels)
        spearman = _correlation(ranks, _ranks(values)) if continuous else np.nan
        explained = 1 - (1 - _share_between(ranks, levels)) * adjustment if np.ptp(ranks) else 0.0
        rows.append((information / _joint_entropy(levels), r2, spearman, explained, information))
    return dict(zip(("MI", "R2", "Spearman", "explained", "information"), np.array(rows).T, strict=True))


def factor_summaries(tables: list[dict[str, Array]]) -> dict[str, float]:
    """MIG, modularity and SAP, from the `factor_tables` of two or more factors."""
    mig, sap = (np.mean([np.diff(np.sort(table[name]))[-1] for table in tables]) for name in ("MI", "R2"))
    modularities = [
        1 - (m @ m - m.max() ** 2) / (m.max() ** 2 * (len(m) - 1)) if m.max() > 1e-14 else 0.0
        for m in np.column_stack([table["information"] for table in tables])
    ]
    return {"MIG": float(mig), "modularity": float(np.mean(modularities)), "SAP": float(sap)}
