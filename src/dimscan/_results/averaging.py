"""Means over runs, and then over data sets, so that each of those counts once."""

from collections.abc import Hashable
from typing import NamedTuple

import pandas as pd

from .._messages import choose, listing


def _mean_by(table: pd.DataFrame, *levels: str) -> pd.DataFrame:
    return table.groupby(list(levels), sort=False).mean()


class Averages(NamedTuple):
    """Of some summaries, which are the columns of both tables."""

    runs: pd.DataFrame  # rows (method, dataset, labels, run)
    gaps: list[str]  # what keeps the methods from being like for like

    @classmethod
    def of(cls, runs: pd.DataFrame, relative_to: Hashable | None) -> "Averages":
        """With `relative_to`, each run less that method's mean for the same data set and label column."""
        gaps = []
        methods = runs.index.unique("method").tolist()
        units = runs.index.droplevel(["method", "run"])
        if relative_to is not None:
            relative_to = choose("method", relative_to, methods)
            of_method = runs.index.get_level_values("method").isin([relative_to])
            baseline = _mean_by(runs[of_method], "dataset", "labels")
            if not (covered := units.isin(baseline.index)).all():
                gaps.append(f"{relative_to!r} lacks {_named(units[~covered], units)}, so no gain there is counted")
            runs = runs[covered] - baseline.reindex(units[covered]).to_numpy()
            units = units[covered]
        for method in methods:
            of_method = units[runs.index.get_level_values("method").isin([method])]
            if len(lacking := units[~units.isin(of_method)]):
                gaps.append(f"{method!r} lacks {_named(lacking, units)}, so its mean is over other data than the rest")
        return cls(runs, gaps)

    @property
    def by_dataset(self) -> pd.DataFrame:
        """Rows (method, dataset). Each label column counts once, however many runs it has."""
        return _mean_by(_mean_by(self.runs, "method", "dataset", "labels"), "method", "dataset")

    def table(self, by: str) -> pd.DataFrame:
        means = self.by_dataset
        runs = _mean_by(self.runs, "method", "dataset", "run")
        by_labels = _mean_by(self.runs, "method", "dataset", "labels").round(12)  # so that rounding breaks no tie
        ranks = by_labels.groupby(["dataset", "labels"], sort=False).rank(ascending=False)
        over_datasets = means.groupby("method", sort=False)
        over_runs = runs.groupby("method", sort=False)
        columns = {
            "mean": over_datasets.mean(),
            "sd": over_datasets.std().where(over_datasets.count() > 1, over_runs.std()),
            "n_runs": over_runs.count(),
            "n_datasets": over_datasets.count(),
            "mean_rank": _mean_by(_mean_by(ranks, "method", "dataset"), "method"),
        }
        index = pd.MultiIndex.from_product([columns["mean"].index, means.columns], names=[by, "summary"])
        return pd.DataFrame({name: column.to_numpy().ravel() for name, column in columns.items()}, index)


def _named(lacking: pd.Index, units: pd.Index) -> str:
    """A label column is named only where its data set has several."""
    several = units.unique().get_level_values("dataset").value_counts() > 1
    return listing(f"{dataset}: {labels}" if several[dataset] else dataset for dataset, labels in lacking.unique())
