"""How the runs of a comparison are grouped, marked and ranked."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core.metrics import METRICS
from .._core.options import Dimensions, Effect, Method, Resampling, Selection
from .._messages import InputError, choose, listing, spelt, warn
from .aggregation import summary_names
from .chance import Shuffling
from .estimates import ABOVE_CHANCE, EMS, LESS_CHANCE, MEAN_LMS, MEANS, OVERALL
from .identity import SOURCE_COLUMNS
from .ranking_score import RankingScore, ranking_scores
from .scores import Scores

if TYPE_CHECKING:
    from .comparison import Comparison

RowKey = tuple[Hashable, Hashable]
_MOST_SHUFFLES = 3
COUNTS = {"n_cells": "cells", "n_unlabelled": "unlabelled", "n_dims": "dims", "n_classes": "classes"}
MARKS = {
    "lms_capped": ("*", "fewer dimensions than classes, so LMS cannot exceed their ratio"),
    "different_cells": ("!", "not scored on the same cells as the others"),
    "smi_collapsed": ("~", "SMI has collapsed: in some dimension, over 99% of the cells share one bin"),
}
# The tables have these beside the columns that describe the runs, and any other scores.
RESULT_COLUMNS = {*COUNTS, *MARKS, *summary_names(METRICS), *LESS_CHANCE, *MEANS}
RESULT_COLUMNS |= {"dims_per_class", "ties_with_best", "folder", "shuffled"}
RESULT_COLUMNS |= {"summary", "value", "chance", "se", "low", "high", "held_out", "p_value"}
RESULT_COLUMNS |= {"mean", "sd", "n_runs", "n_datasets", "mean_rank"}


class RankingGroup(NamedTuple):
    """What the runs that are ranked together share."""

    dataset: Hashable  # None where the runs name none
    labels: Hashable

    def __str__(self) -> str:
        return str(self.labels) if self.dataset is None else f"{self.dataset}: {self.labels}"


class Row(NamedTuple):
    """Of a leaderboard."""

    key: RowKey
    title: str  # the run's name, less its data set
    record: dict[str, Any]
    ranking_score: RankingScore

    @property
    def signs(self) -> str:
        return "".join(sign for mark, (sign, _) in MARKS.items() if self.record[mark])


def about_run(comparison: "Comparison", key: RowKey) -> dict[str, Any]:
    return {"run": key[0], "embedding": key[0], **comparison.descriptions[key], "labels": key[1]}


def describing_columns(comparison: "Comparison") -> list[str]:
    found = dict.fromkeys(column for key in comparison for column in about_run(comparison, key))
    last = [column for column in (*SOURCE_COLUMNS, "labels") if column in found]
    return [column for column in found if column not in last] + last


def ranking_group_of(comparison: "Comparison", key: RowKey) -> RankingGroup:
    return RankingGroup(comparison.descriptions[key].get("dataset"), key[1])


def cells_of(comparison: "Comparison") -> dict[RowKey, tuple[int, str]]:
    """Equal for the same cells. A run without a digest takes that of a rival with as many, if it counts them."""
    rivals = dict[Hashable, tuple[int, str]]()
    for key, digest in reversed(comparison.cell_sets.items()):
        group = ranking_group_of(comparison, key)
        count = comparison[key].n_cells
        for wanted in (count, 0) if count else ():
            if digest or (group, wanted) not in rivals:
                rivals[group, wanted] = count, digest
    return {
        key: (scores.n_cells, digest)
        if (digest := comparison.cell_sets[key])
        else rivals.get((ranking_group_of(comparison, key), scores.n_cells), (0, ""))
        for key, scores in comparison.items()
    }


def on_other_cells(comparison: "Comparison") -> set[RowKey]:
    """The results whose cells are not those that most of their leaderboard have."""
    cells = {key: (ranking_group_of(comparison, key), cell_set) for key, cell_set in cells_of(comparison).items()}
    sharing = Counter(cells.values())
    rows = Counter(group for group, _ in cells.values())
    return {key for key, (group, cell_set) in cells.items() if 2 * sharing[group, cell_set] <= rows[group]}


def records_of(comparison: "Comparison") -> dict[RowKey, dict[str, Any]]:
    """The rows of `table`, in plain Python values."""
    different = on_other_cells(comparison)
    return {
        key: scores.summaries
        | {count: getattr(scores, count) for count in COUNTS}
        | {
            "lms_capped": scores.n_dims < scores.n_classes,
            "different_cells": key in different,
            "smi_collapsed": scores.n_collapsed > 0,
            ABOVE_CHANCE: scores._estimate(ABOVE_CHANCE).value,
            OVERALL: scores.overall,
            "dims_per_class": scores.dims_per_class,
            "p_value": scores._estimate(OVERALL).p_value,
        }
        for key, scores in comparison.items()
    }


def shared_summaries(results: Mapping[Any, Scores]) -> list[str]:
    first = next(iter(results.values())).summaries
    return [name for name in first if all(name in scores.summaries for scores in results.values())]


def metric_of(summary: str) -> str | None:
    """None for one that combines metrics, or comes from elsewhere."""
    return summary.partition("-")[2] if summary in summary_names(METRICS) else None


def headline_summaries(results: Mapping[Any, Scores]) -> list[str]:
    """Those that a printed table has room for: each metric's LMS, and the scores from elsewhere."""
    names = dict.fromkeys(name for scores in results.values() for name in scores.summaries)
    return [name for name in names if name.startswith("LMS-") or not metric_of(name)]


def predates_ems(scores: Scores) -> bool:
    """Whether it has chance or error bars, but not for EMS, as in a file of format 2."""
    if scores.chance:
        return bool(np.isnan(scores.chance.summaries[:, -1]).all())
    return scores.splits is not None and bool(np.isnan(scores.splits.held_out[:, -1]).all())


def shuffles_of(results: Iterable[Scores]) -> str:
    """In words, with the label columns if they were not all shuffled alike."""
    columns = defaultdict[Shuffling, dict[Hashable, None]](dict)
    for scores in results:
        if scores.chance:
            columns[scores.chance.shuffling][scores.labels] = None
    if len(columns) < 2:
        return "".join(map(str, columns))
    texts = [f"{shuffling} for {listing(names, 3)}" for shuffling, names in columns.items()]
    return "; ".join(texts[:_MOST_SHUFFLES]) + "; ..." * (len(texts) > _MOST_SHUFFLES)


def unlike_shuffles(comparison: "Comparison") -> list[Shuffling]:
    """The first that differ among results on the same cells and labels. Their chance levels cannot be compared."""
    seen = defaultdict[Hashable, dict[Hashable, Shuffling]](dict)
    for key, cells in cells_of(comparison).items():
        if chance := comparison[key].chance:
            shuffling = chance.shuffling
            seen[ranking_group_of(comparison, key), cells][shuffling.kind, shuffling.n_groups] = shuffling
    return next((list(kinds.values()) for kinds in seen.values() if len(kinds) > 1), [])


def combined_summaries(comparison: "Comparison") -> list[str]:
    """Those of several metrics that mean the same in every run, from the best ranking to the worst."""
    if len({frozenset(scores.metrics) for scores in comparison.values()}) > 1:
        return []
    with_chance = sum(bool(scores.chance) for scores in comparison.values())
    all_have_chance = with_chance == len(comparison) and not unlike_shuffles(comparison)
    if any(map(predates_ems, comparison.values())):
        return [ABOVE_CHANCE] * all_have_chance + [MEAN_LMS, EMS]
    return [OVERALL] * (all_have_chance or not with_chance) + [ABOVE_CHANCE] * all_have_chance + [EMS, MEAN_LMS]


def ranking_column(comparison: "Comparison", by: str | None) -> str:
    """By default `overall`, or the next best that every run has."""
    combined = combined_summaries(comparison)
    single = shared_summaries(comparison)
    by = choose("summary", by or next(iter(combined), OVERALL), [*LESS_CHANCE, *MEANS, *single])
    if by in (*combined, *single):
        return by
    if not combined:
        raise InputError(
            "results with different metrics cannot be ranked together, unless by a summary that all have, given as "
            f"{spelt('rank_by')}: {listing(single)}"
        )
    raise InputError(
        f"some runs were scored without chance, with other groups or by release 0.2.0, so {by!r} cannot rank them. "
        f"Score them again, or use {listing(combined)} or a summary such as 'LMS-SMI'"
    )


def ranked(comparison: "Comparison", by: str) -> dict[RankingGroup, list[Row]]:
    """The leaderboards, best first."""
    records = records_of(comparison)
    groups = dict[RankingGroup, dict[Hashable, Scores]]()
    for key, scores in comparison.items():
        groups.setdefault(ranking_group_of(comparison, key), {})[key[0]] = scores

    def row(group: RankingGroup, name: Hashable, ranking_score: RankingScore) -> Row:
        title = str(name) if group.dataset is None else f"/{name}/".replace(f"/{group.dataset}/", "/", 1)[1:-1]
        return Row((name, group.labels), title or str(name), records[name, group.labels], ranking_score)

    return {group: [row(group, *pair) for pair in ranking_scores(runs, by).items()] for group, runs in groups.items()}


def _differing(comparison: "Comparison", values: Mapping[RowKey, Hashable]) -> list[Hashable]:
    """The values of the first leaderboard in which those of some results are not all the same."""
    seen = defaultdict[Hashable, dict[Hashable, None]](dict)
    for key, value in values.items():
        seen[ranking_group_of(comparison, key)][value] = None
    return next((list(distinct) for distinct in seen.values() if len(distinct) > 1), [])


def warn_of_unlike(comparison: "Comparison") -> None:
    """A result from before an option existed was scored as with its default."""
    for group in (Method, Dimensions, Selection, Resampling):
        for option in group.names(Effect.SCORES):
            values = {
                key: scores.parameters.get(option, getattr(group, option))
                for key, scores in comparison.items()
                if option not in comparison.descriptions[key]  # else the table of runs asked for the difference
            }
            if unlike := _differing(comparison, values):
                warn(f"results that are ranked together were scored with different {option}: {listing(unlike, 5)}")
    factors = {
        key: scores.parameters["factors"] for key, scores in comparison.items() if "factors" in scores.parameters
    }
    if unlike := _differing(comparison, factors):
        warn(f"MIG, modularity and SAP cannot be compared, since they are of different factors: {listing(unlike, 5)}")
