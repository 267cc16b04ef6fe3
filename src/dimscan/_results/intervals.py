"""How far a method's mean, or its lead over another, can be trusted."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .uncertainty import margin, mean_of_known, standard_error

_ROUNDING = 1e-12


class RunSummaries(NamedTuple):
    """One result, with a value for each of some summaries."""

    name: Hashable
    labels: Hashable
    values: Array
    by_split: Array  # splits x summaries: the first half's value less the second's
    freedom: float
    halves: str | None  # a digest that is equal for the same splits, or None without any


class Error(NamedTuple):
    """For each summary."""

    se: Array
    freedom: Array
    over: str  # what it allows to vary: "data sets", "runs" or "cells"

    @property
    def margin(self) -> Array:
        return np.asarray(np.where(self.se == 0, 0, margin(self.se, self.freedom)))


def _variance_of_mean(values: Array) -> tuple[Array, Array]:
    """With its degrees of freedom, from rows x summaries. A score from elsewhere may be NaN in some rows."""
    freedom = (~np.isnan(values)).sum(axis=0) - 1.0
    freedom[freedom < 1] = np.nan
    return mean_of_known((values - mean_of_known(values)) ** 2) / freedom, freedom


def over_datasets(means: Array) -> Error:
    """Student's t, from data sets x summaries."""
    variance, freedom = _variance_of_mean(means)
    return Error(np.sqrt(variance), freedom, "data sets")


def _over_seeds(runs: Sequence[RunSummaries]) -> Array:
    """Runs x summaries: each run's mean over its label columns, once each column's own mean is taken off."""
    by_labels = defaultdict(list)
    for run in runs:
        by_labels[run.labels].append(run.values)
    means = {labels: mean_of_known(np.array(values)) for labels, values in by_labels.items()}
    by_name = defaultdict(list)
    for run in runs:
        by_name[run.name].append(run.values - means[run.labels])
    return np.array([mean_of_known(np.array(deviations)) for deviations in by_name.values()])


def _variance_over_cells(method: Sequence[RunSummaries], baseline: Sequence[RunSummaries]) -> Array:
    """Runs that share their halves are paired. The errors of several label columns are taken to go together."""
    errors = []
    for labels in dict.fromkeys(run.labels for run in method):
        by_halves: dict[str | None, Array] = {}
        for sign, side in ((1, method), (-1, baseline)):
            runs = [run for run in side if run.labels == labels]
            for run in runs:
                by_halves[run.halves] = by_halves.get(run.halves, 0) + sign * run.by_split / len(runs)
        errors.append(np.sqrt(sum(standard_error(by_split) ** 2 for by_split in by_halves.values())))
    return np.asarray(np.mean(errors, axis=0) ** 2)


def within_dataset(method: Sequence[RunSummaries], baseline: Sequence[RunSummaries] = ()) -> Error:
    """Welch's t, from the spread of each side's runs and, if all have splits, the sampling of the cells."""
    seeds = [deviations for side in (method, baseline) if side and len(deviations := _over_seeds(side)) > 1]
    parts = list[tuple[Array, Any]](map(_variance_of_mean, seeds))
    over = "runs" if parts else "cells"
    of_cells = np.full(len(method[0].values), np.nan)
    freedom = np.inf
    if all(run.halves for run in (*method, *baseline)):
        of_cells = _variance_over_cells(method, baseline)  # NaN for a score from elsewhere
        freedom = min(run.freedom for run in method)
    # Seeds that all give one value, as those of PCA do, say nothing about its error.
    varies = sum(variance for variance, _ in parts) > _ROUNDING**2
    parts.append((np.where(np.isnan(of_cells) & varies, 0, of_cells), freedom))
    total = np.sum([variance for variance, _ in parts], axis=0)
    shares = [(variance / np.where(total > 0, total, np.nan)) ** 2 / freedom for variance, freedom in parts]
    return Error(np.sqrt(total), 1 / np.sum(shares, axis=0), over)
