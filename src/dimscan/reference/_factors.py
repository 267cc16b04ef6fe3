"""Dimensions against whole factors."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from ._metrics import Array, dense, quantile_bins, uniform_bins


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
    is_numeric = pd.Series(factor).dtype.kind in "iuf"
    known = np.isfinite(values) if continuous else values >= 0
    values = values[known]
    cells = known.sum()
    rows = []
    levels = np.unique(quantile_bins(values, 20) if continuous else values, return_inverse=True)[1]
    adjustment = (cells - 1) / (cells - levels.max() - 1) if cells > levels.max() + 1 else np.nan
    for column in dense(x)[known].T:
        bins = {"uniform": uniform_bins, "quantile": quantile_bins}[binning](column, n_bins)
        ranks = _ranks(column)
        information = _joint_entropy(bins) + _joint_entropy(levels) - _joint_entropy(bins, levels)
        r2 = _correlation(column, values) ** 2 if continuous else _share_between(column, levels)
        spearman = _correlation(ranks, _ranks(values)) if continuous or is_numeric else np.nan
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


def _columns(values: Array, is_quantity: bool) -> Array:
    """Groups x parameters: a polynomial in the values' order, or a column for each class."""
    steps = np.unique(values, return_inverse=True)[1]
    degree = min(max(len(steps) // 6, 1), 3, steps.max())
    return np.vander(steps / len(steps), degree + 1) if is_quantity else np.eye(steps.max() + 1)[steps]


def _added_share(means: Array, added: list[Array], kept: list[Array]) -> float:
    """How much some columns raise the adjusted R² of the groups' means, if their F test is significant."""
    from scipy.stats import f

    def fit(columns: list[Array]) -> tuple[float, int]:
        design = np.column_stack([np.ones(len(means)), *columns])
        left = means - design @ np.linalg.lstsq(design, means, rcond=1e-10)[0]
        return float(left @ left), len(means) - int(np.linalg.matrix_rank(design))

    before, freedom_before = fit(kept)
    after, freedom = fit([*kept, *added])
    if not freedom_before > freedom > 0:
        return 0.0
    p_value = f.sf((before - after) / (freedom_before - freedom) / (after / freedom), freedom_before - freedom, freedom)
    return float((before / freedom_before - after / freedom) / means.var(ddof=1)) if p_value < 0.01 else 0.0


def _stands_out(ranks: pd.Series, member: pd.Series, groups: pd.Series) -> bool:
    """Whether a class has an AUROC of about 0.85 or 0.15 within the groups, beyond luck."""
    x = ranks - ranks.groupby(groups).transform("mean")
    y = member - member.groupby(groups).transform("mean")
    if not y.any():
        return False
    lead = min(abs(2 * (x @ y) / (y @ y) / len(x)) * ranks.std() / x.std(), 1)
    return bool(lead >= 0.7 and lead * np.sqrt(3 * (y @ y)) >= 5)


def dimension_factor(
    x: Any, factors: pd.DataFrame, groups: Hashable, quantities: Collection[Hashable] = ()
) -> list[Hashable]:
    """The factor that each dimension is about, or None, in a large table of discrete factors with no value missing.

    `groups` is the factor of donors. `quantities` are properties of those, such as age, that are fitted by a curve.
    """
    donors = factors[groups]
    properties = [name for name in factors if name != groups and factors[name].groupby(donors).nunique().max() == 1]
    tables = {name: factor_tables(x, factors[name], continuous=False)["explained"] for name in factors}
    columns = {
        name: _columns(factors[name].groupby(donors).first().to_numpy(), name in quantities) for name in properties
    }
    found = []
    for j, column in enumerate(dense(x).T):
        ranks = pd.Series(_ranks(column), factors.index)
        means = ranks.groupby(donors).mean().to_numpy()
        claims = {name: explained[j] for name, explained in tables.items() if explained[j] >= 0.1}
        taken = 0.0
        for name in set(properties) & set(claims):
            others = [columns[other] for other in properties if other != name]
            share = max(_added_share(means, [columns[name]], kept) for kept in ([], others))
            claims[name] = share * tables[groups][j]
            if share:
                taken = max(taken, share, _added_share(means, list(columns.values()), []))
        if groups in claims:
            claims[groups] *= 1 - taken
        to_beat = max(0.1, *(claims.get(name, 0) for name in (groups, *properties))) + 1e-12
        for name in factors.columns.difference([groups, *properties]):
            if any(_stands_out(ranks, 1.0 * (factors[name] == level), donors) for level in factors[name].unique()):
                claims[name] = max(claims.get(name, 0), to_beat)
        found.append(max((name for name in claims if claims[name] > 0), key=claims.__getitem__, default=None))
    return found
