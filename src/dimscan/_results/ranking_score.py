"""The one number that ranks a leaderboard, and which rows cannot be told from the best by it."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from .estimates import ABOVE_CHANCE, EMS, LESS_CHANCE, MEAN_LMS, OVERALL
from .scores import Scores
from .uncertainty import margin, standard_error


class RankingScore(NamedTuple):
    """What a leaderboard shows of a run. What was not computed is NaN."""

    summaries: tuple[str, ...]  # those of single metrics that it is the mean of
    merit: float  # what ranks: the value, less chance where the ranking takes that off
    merit_margin: float  # half the width of its 95% interval
    value: float
    chance: float
    margin: float  # likewise, of the value
    p_value: float
    leads: bool = False  # it is the best, or cannot be told from the best


def title_of(by: str) -> str:
    titles = {OVERALL: "overall score", EMS: "EMS", ABOVE_CHANCE: "mean LMS above chance", MEAN_LMS: "mean LMS"}
    return titles.get(by, by)


def before_chance(by: str) -> str:
    """The summary whose chance level this one takes off, if it does."""
    return LESS_CHANCE.get(by, by)


def ranking_score_of(scores: Scores, by: str) -> RankingScore:
    plain = scores._estimate(before_chance(by))
    merit = scores._estimate(by)
    return RankingScore(
        plain.summaries, merit.value, merit.margin, plain.value, plain.chance, plain.margin, plain.p_value
    )


def _gap_margin(first: Scores, second: Scores, by: str) -> float:
    """Paired, where both were scored on the same halves. Without error bars it is 0."""
    one = first._estimate(by)
    other = second._estimate(by)
    if first.splits and second.splits and first.splits.digest == second.splits.digest:
        return float(np.nan_to_num(margin(standard_error(one.by_split - other.by_split), one.freedom)))
    return float(np.nan_to_num(np.hypot(one.margin, other.margin)))


def ranking_scores(results: Mapping[Hashable, Scores], by: str) -> dict[Hashable, RankingScore]:
    """Best first."""
    found = {name: ranking_score_of(scores, by) for name, scores in results.items()}
    merit = {name: -math.inf if np.isnan(score.merit) else score.merit for name, score in found.items()}
    order = sorted(found, key=lambda name: -merit[name])
    best = order[0]
    leads = {name: merit[best] - merit[name] <= _gap_margin(results[name], results[best], by) for name in order}
    return {name: found[name]._replace(leads=bool(leads[name])) for name in order}
