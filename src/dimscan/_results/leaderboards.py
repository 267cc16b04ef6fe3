"""How the runs of a comparison are grouped, marked and ranked."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.metrics import METRICS
from .._core.options import Dimensions, Effect, Method, Resampling, Selection
from .._messages import InputError, choose, listing, spelt, warn
from .aggregation import summary_names
from .averaging import Averages
from .chance import Shuffling
from .estimates import ABOVE_CHANCE, EMS, LESS_CHANCE, MEAN_LMS, MEANS, OVERALL
from .identity import SOURCE_COLUMNS
from .intervals import RunSummaries
from .ranking_score import RankingScore, ranking_scores
from .runs import variants
from .scores import Scores
from .settings import as_text, setting_suffixes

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


def method_column(comparison: "Comparison", by: str | None) -> str:
    """By default the first of "method", "embedding" and "run" that can tell runs apart."""
    columns = describing_columns(comparison)
    varies = len({about_run(comparison, key)["embedding"] for key in comparison}) > 1
    default = "method" if "method" in columns else "embedding" if varies else "run"
    return choose("column", by or default, [*columns, "n_dims"])


def methods_of(comparison: "Comparison", columns: Sequence[str]) -> list[tuple[Hashable, ...]]:
    """Each result's values in some columns. Results with other options or settings get those after their method."""
    methods = []
    about = []
    first = columns.index("method") if "method" in columns else 0
    for key, dataset, variant in zip(comparison, _datasets(comparison), variants(comparison._entries()), strict=True):
        run = {"method": key[0]} | about_run(comparison, key) | {"dataset": dataset}  # one without a method is its own
        values = [comparison[key].n_dims if column == "n_dims" else run.get(column) for column in columns]
        if None in values:
            raise InputError(f"the run {key[0]!r} has no {columns[values.index(None)]!r} to be averaged by")
        if not str(values[first]).endswith(variant):
            values[first] = f"{values[first]}{variant}"
        methods.append(values)
        about.append(run | {"method": joined(values)})
    for values, suffix in zip(methods, setting_suffixes(about) if "method" in columns else (), strict=False):
        if suffix:
            values[first] = f"{values[first]}{suffix}"
    return list(map(tuple, methods))


def joined(values: Sequence[Any]) -> Any:
    """One name for a method that several columns make."""
    return values[0] if len(values) == 1 else "/".join(map(as_text, values))


def _datasets(comparison: "Comparison") -> list[Hashable]:
    """Of each result. Where runs name no data set, other cells are another."""
    unnamed = dict[tuple[int, str], str]()
    datasets = []
    for key, cells in cells_of(comparison).items():
        if (name := comparison.descriptions[key].get("dataset")) is None:
            name = unnamed.setdefault(cells, f"set {len(unnamed) + 1} ({cells[0]:,} cells)")
        datasets.append(name)
    return datasets


def places_of(comparison: "Comparison", by: str | Sequence[str]) -> pd.MultiIndex:
    """Each result's (method, dataset, labels, run)."""
    methods = methods_of(comparison, [by] if isinstance(by, str) else by)
    places = [
        (joined(method), dataset, labels, name)
        for method, dataset, (name, labels) in zip(methods, _datasets(comparison), comparison, strict=True)
    ]
    return pd.MultiIndex.from_tuples(places, names=["method", "dataset", "labels", "run"])


def run_of(key: RowKey, scores: Scores, summaries: list[str], *, less_chance: bool = False) -> RunSummaries:
    estimates = [scores._estimate(name) for name in summaries]
    if less_chance:
        estimates = [
            estimate if name in scores.others else estimate.less_chance(scores.chance)
            for name, estimate in zip(summaries, estimates, strict=True)
        ]
    values = np.array([estimate.value for estimate in estimates])
    by_split = np.transpose([estimate.by_split for estimate in estimates])
    return RunSummaries(*key, values, by_split, estimates[0].freedom, scores.splits.digest if scores.splits else None)


def averages_of(
    comparison: "Comparison", by: str | Sequence[str], relative_to: Hashable | None, summaries: list[str]
) -> Averages:
    runs = [run_of(key, scores, summaries) for key, scores in comparison.items()]
    averages = Averages.of(runs, places_of(comparison, by), summaries, relative_to)
    marked = {ranking_group_of(comparison, key) for key in on_other_cells(comparison)}
    if mixed := [str(group) for group in marked if group.dataset is not None]:
        averages.gaps.append(f"the runs of {listing(sorted(mixed))} were not all scored on the same cells")
    unnamed = not any("dataset" in description for description in comparison.descriptions.values())
    if averages.gaps and unnamed and len(set(cells_of(comparison).values())) > 1:
        averages.gaps.append("the runs were grouped by their cells, since they have no column 'dataset'")
    return averages


def warn_of_unlike(comparison: "Comparison") -> None:
    """A result from before an option existed was scored as with its default."""
    for group in (Method, Dimensions, Selection, Resampling):
        for option in group.names(Effect.SCORES):
            values = defaultdict[Hashable, dict[Hashable, None]](dict)
            for key, scores in comparison.items():
                if option not in comparison.descriptions[key]:  # else the table of runs asked for the difference
                    values[ranking_group_of(comparison, key)][scores.parameters.get(option, getattr(group, option))] = (
                        None
                    )
            if unlike := [seen for seen in values.values() if len(seen) > 1]:
                warn(f"results that are ranked together were scored with different {option}: {listing(unlike[0], 5)}")
    factors = defaultdict[Hashable, dict[Hashable, None]](dict)
    for key, scores in comparison.items():
        if "factors" in scores.parameters:
            factors[ranking_group_of(comparison, key)][scores.parameters["factors"]] = None
    if unlike := [seen for seen in factors.values() if len(seen) > 1]:
        warn(
            f"MIG, modularity and SAP cannot be compared, since they are of different factors: {listing(unlike[0], 5)}"
        )
