"""The one number that ranks a leaderboard, and which rows cannot be told from the best by it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS
from .aggregation import AGGREGATIONS
from .scores import Scores
from .uncertainty import margin, mean_of_known, standard_error

_LMS = list(AGGREGATIONS).index("LMS")


class Standing(NamedTuple):
    """The mean of LMS over the metrics that rank. What was not computed is NaN."""

    metrics: tuple[str, ...]
    value: float
    chance: float
    margin: float  # half the width of its 95% interval
    leads: bool = False  # it is the best, or cannot be told from the best

    @property
    def above_chance(self) -> float:
        return self.value - self.chance


def overall(scores: Scores) -> Standing:
    """One extreme cell erases a score over bins of equal width, so that ranks only where there is no other."""
    summary, uniform = scores.summary(), scores.parameters.get("binning") == "uniform"
    defined = [metric for metric in scores.metrics if not np.isnan(summary[f"LMS-{metric}"])] or list(scores.metrics)
    metrics = [metric for metric in defined if not (uniform and METRICS[metric].needs_bins)] or defined
    rows, chance, reach = list(map(scores.metrics.index, metrics)), np.nan, np.nan
    if scores.chance is not None:
        chance = float(scores.chance.summaries[rows, _LMS].mean())
    if scores.splits is not None:
        reach = float(
            margin(standard_error(mean_of_known(scores.splits.differences[rows, _LMS])), scores.splits.freedom)
        )
    return Standing(tuple(metrics), float(np.mean([summary[f"LMS-{metric}"] for metric in metrics])), chance, reach)


def paired_differences(first: Scores, second: Scores) -> dict[str, Array] | None:
    """By summary and split: how the gap between two results differs between the halves. None if the splits differ."""
    if first.splits is None or second.splits is None or first.splits.digest != second.splits.digest:
        return None
    return {
        f"{method}-{metric}": first.splits.differences[i, m]
        - second.splits.differences[second.metrics.index(metric), m]
        for i, metric in enumerate(first.metrics)
        if metric in second
        for m, method in enumerate(AGGREGATIONS)
    }


def _gap_margin(
    results: Mapping[Hashable, Scores], found: Mapping[Hashable, Standing], name: Hashable, best: Hashable
) -> float:
    paired, splits = paired_differences(results[name], results[best]), results[best].splits
    if paired is None or splits is None or found[name].metrics != found[best].metrics:
        return float(np.nan_to_num(np.hypot(found[name].margin, found[best].margin)))
    by_split = mean_of_known(np.array([paired[f"LMS-{metric}"] for metric in found[best].metrics]))
    return float(np.nan_to_num(margin(standard_error(by_split), splits.freedom)))


def standings(results: Mapping[Hashable, Scores]) -> dict[Hashable, Standing]:
    """Best first: by the value above chance, or by the value itself unless all have a chance level."""
    found = {name: overall(scores) for name, scores in results.items()}
    adjusted = all(scores.chance is not None for scores in results.values())
    merit = {name: np.nan_to_num(own.above_chance if adjusted else own.value, nan=-2) for name, own in found.items()}
    best, *_ = order = sorted(found, key=lambda name: -merit[name])
    return {
        name: found[name]._replace(leads=bool(merit[best] - merit[name] <= _gap_margin(results, found, name, best)))
        for name in order
    }
