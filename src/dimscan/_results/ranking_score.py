"""The one number that ranks a leaderboard, and which rows cannot be told from the best by it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS
from .scores import Scores
from .uncertainty import margin, mean_of_known, standard_error

ABOVE_CHANCE = "above_chance"
MEAN_LMS = "mean_lms"


class RankingScore(NamedTuple):
    """The mean of the summaries that rank. What was not computed is NaN."""

    summaries: tuple[str, ...]
    value: float
    chance: float
    margin: float  # half the width of its 95% interval
    leads: bool = False  # it is the best, or cannot be told from the best

    @property
    def above_chance(self) -> float:
        return self.value - self.chance

    def merit(self, by: str) -> float:
        return self.above_chance if by == ABOVE_CHANCE else self.value


def title_of(by: str) -> str:
    return {ABOVE_CHANCE: "mean LMS above chance", MEAN_LMS: "mean LMS"}.get(by, by)


def _ranking_summaries(scores: Scores) -> list[str]:
    """One extreme cell erases a score over bins of equal width, so that ranks only where there is no other."""
    summary = scores.summaries
    uniform = scores.parameters.get("binning") == "uniform"
    defined = [metric for metric in scores.metrics if not np.isnan(summary[f"LMS-{metric}"])] or list(scores.metrics)
    metrics = [metric for metric in defined if not (uniform and METRICS[metric].needs_bins)] or defined
    return [f"LMS-{metric}" for metric in metrics]


def _differences(scores: Scores) -> dict[str, Array]:
    if scores.splits is None:
        return {}
    return dict(zip(scores.summaries, scores.splits.differences.reshape(len(scores.summaries), -1), strict=True))


def ranking_score_of(scores: Scores, by: str) -> RankingScore:
    """`by` is one summary, or the mean of LMS over the metrics."""
    names = _ranking_summaries(scores) if by in (ABOVE_CHANCE, MEAN_LMS) else [by]
    chance = np.nan
    reach = np.nan
    if scores.chance is not None:
        chance = float(scores.chance.summaries.ravel()[list(map(list(scores.summaries).index, names))].mean())
    if scores.splits is not None:
        by_split = mean_of_known(np.array(list(map(_differences(scores).get, names))))
        reach = float(margin(standard_error(by_split), scores.splits.freedom))
    return RankingScore(tuple(names), float(np.mean([scores.summaries[name] for name in names])), chance, reach)


def paired_differences(first: Scores, second: Scores) -> dict[str, Array] | None:
    """By summary and split: how the gap between two results differs between the halves. None if the splits differ."""
    if first.splits is None or second.splits is None or first.splits.digest != second.splits.digest:
        return None
    others = _differences(second)
    return {name: differences - others[name] for name, differences in _differences(first).items() if name in others}


def _gap_margin(
    results: Mapping[Hashable, Scores], found: Mapping[Hashable, RankingScore], name: Hashable, best: Hashable
) -> float:
    paired = paired_differences(results[name], results[best])
    splits = results[best].splits
    if paired is None or splits is None or found[name].summaries != found[best].summaries:
        return float(np.nan_to_num(np.hypot(found[name].margin, found[best].margin)))
    by_split = mean_of_known(np.array([paired[summary] for summary in found[best].summaries]))
    return float(np.nan_to_num(margin(standard_error(by_split), splits.freedom)))


def ranking_scores(results: Mapping[Hashable, Scores], by: str) -> dict[Hashable, RankingScore]:
    """Best first."""
    found = {name: ranking_score_of(scores, by) for name, scores in results.items()}
    merit = {name: np.nan_to_num(score.merit(by), nan=-2) for name, score in found.items()}
    best, *_ = order = sorted(found, key=lambda name: -merit[name])
    return {
        name: found[name]._replace(leads=bool(merit[best] - merit[name] <= _gap_margin(results, found, name, best)))
        for name in order
    }
