"""Means over runs, and then over data sets, so that each of those counts once."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._messages import choose, listing
from .intervals import Error, RunSummaries, over_datasets, within_dataset


def _mean_by(table: pd.DataFrame, *levels: str) -> pd.DataFrame:
    return table.groupby(list(levels), sort=False).mean()


class Averages(NamedTuple):
    """Of some summaries, which are the columns of its tables."""

    runs: pd.DataFrame  # rows (method, dataset, labels, run)
    gaps: list[str]  # what keeps the methods from being like for like
    results: list[RunSummaries]  # one for each of those rows
    relative_to: Hashable | None

    @classmethod
    def of(
        cls, results: list[RunSummaries], places: pd.MultiIndex, summaries: list[str], relative_to: Hashable | None
    ) -> "Averages":
        """With `relative_to`, each run less that method's mean for the same data set and label column."""
        runs = pd.DataFrame([result.values for result in results], places, summaries)
        gaps = []
        methods = places.unique("method").tolist()
        units = places.droplevel(["method", "run"])
        if relative_to is not None:
            relative_to = choose("method", relative_to, methods)
            baseline = _mean_by(runs[places.get_level_values("method").isin([relative_to])], "dataset", "labels")
            if not (covered := units.isin(baseline.index)).all():
                gaps.append(f"{relative_to!r} lacks {_named(units[~covered], units)}, so no gain there is counted")
            runs = runs[covered] - baseline.reindex(units[covered]).to_numpy()
            units = units[covered]
            results = list(compress(results, covered))
        for method in methods:
            of_method = units[runs.index.get_level_values("method").isin([method])]
            if len(lacking := units[~units.isin(of_method)]):
                gaps.append(f"{method!r} lacks {_named(lacking, units)}, so its mean is over other data than the rest")
        is_known = _mean_by(runs, "method", "dataset", "labels").notna()
        for summary in is_known.columns[is_known.any() & ~is_known.all()]:
            lacking = is_known.index[~is_known[summary]].unique("method")
            gaps.append(f"{listing(lacking, 5)} have no {summary!r} for some data, so its means are not over the same")
        return cls(runs, gaps, results, relative_to)

    def errors(self) -> dict[Hashable, Error]:
        """Of each method's mean: over its data sets if it has several, else over its runs and cells."""
        results = defaultdict[Hashable, dict[Hashable, list[RunSummaries]]](lambda: defaultdict(list))
        for (method, dataset, *_), result in zip(self.runs.index, self.results, strict=True):
            results[method][dataset].append(result)
        means = self.by_dataset
        errors = {}
        for method, datasets in results.items():
            (dataset, runs), *others = datasets.items()
            if others or method == self.relative_to:  # the baseline's own gain is exactly 0
                values = means[means.index.get_level_values("method").isin([method])].to_numpy()
                errors[method] = over_datasets(values if others else np.zeros((2, values.shape[1])))
            else:
                errors[method] = within_dataset(runs, results.get(self.relative_to, {}).get(dataset, ()))
        return errors

    @property
    def by_dataset(self) -> pd.DataFrame:
        """Rows (method, dataset). Each label column counts once, however many runs it has."""
        return _mean_by(_mean_by(self.runs, "method", "dataset", "labels"), "method", "dataset")

    def table(self, by: str) -> pd.DataFrame:
        means = self.by_dataset
        runs = _mean_by(self.runs, "method", "dataset", "run")
        by_labels = _mean_by(self.runs, "method", "dataset", "labels").round(12)  # so that rounding breaks no tie
        ranks = by_labels.groupby(["dataset", "labels"], sort=False).rank(ascending=False)
        by_method = means.groupby("method", sort=False)
        runs_by_method = runs.groupby("method", sort=False)
        columns = {
            "mean": by_method.mean(),
            "sd": by_method.std().where(by_method.count() > 1, runs_by_method.std()),
            "n_runs": runs_by_method.count(),
            "n_datasets": by_method.count(),
            "mean_rank": _mean_by(_mean_by(ranks, "method", "dataset"), "method"),
        }
        margins = np.array([error.margin for error in self.errors().values()])
        columns |= {"low": columns["mean"] - margins, "high": columns["mean"] + margins}
        index = pd.MultiIndex.from_product([columns["mean"].index, means.columns], names=[by, "summary"])
        return pd.DataFrame({name: column.to_numpy().ravel() for name, column in columns.items()}, index)


def _named(lacking: pd.Index, units: pd.Index) -> str:
    """A label column is named only where its data set has several."""
    several = units.unique().get_level_values("dataset").value_counts() > 1
    return listing(f"{dataset}: {labels}" if several[dataset] else dataset for dataset, labels in lacking.unique())
