"""How the runs of a comparison are grouped, marked and ranked."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from .._core.options import Dimensions, Effect, Method, Resampling, Selection
from .._messages import InputError, choose, listing, warn
from .averaging import Averages
from .identity import SOURCE_COLUMNS
from .ranking_score import ABOVE_CHANCE, MEAN_LMS, RankingScore, ranking_score_of, ranking_scores
from .runs import variants
from .scores import Scores

if TYPE_CHECKING:
    from .comparison import Comparison

RowKey = tuple[Hashable, Hashable]
COUNTS = {"n_cells": "cells", "n_unlabelled": "unlabelled", "n_dims": "dims", "n_classes": "classes"}
MARKS = {
    "lms_capped": ("*", "fewer dimensions than classes, so LMS cannot exceed their ratio"),
    "different_cells": ("!", "not scored on the same cells as the others"),
    "smi_collapsed": ("~", "SMI has collapsed: in some dimension, over 99% of the cells share one bin"),
}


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
    """Equal for the same cells. A run without a digest counts as having those of a rival with as many."""
    digests = {
        (ranking_group_of(comparison, key), comparison[key].n_cells): digest
        for key, digest in reversed(comparison.cell_sets.items())
        if digest
    }
    return {
        key: (
            scores.n_cells,
            comparison.cell_sets[key] or digests.get((ranking_group_of(comparison, key), scores.n_cells), ""),
        )
        for key, scores in comparison.items()
    }


def records_of(comparison: "Comparison") -> dict[RowKey, dict[str, Any]]:
    """The rows of `table`, in plain Python values."""
    cells = {key: (ranking_group_of(comparison, key), cell_set) for key, cell_set in cells_of(comparison).items()}
    sharing = Counter(cells.values())
    rows = Counter(ranking_group_of(comparison, key) for key in comparison)
    return {
        key: scores.summaries
        | {count: getattr(scores, count) for count in COUNTS}
        | {
            "lms_capped": scores.n_dims < scores.n_classes,
            "different_cells": 2 * sharing[cells[key]] <= rows[ranking_group_of(comparison, key)],
            "smi_collapsed": scores.n_collapsed > 0,
            ABOVE_CHANCE: ranking_score_of(scores, ABOVE_CHANCE).above_chance,
        }
        for key, scores in comparison.items()
    }


def shared_summaries(comparison: "Comparison") -> list[str]:
    first = next(iter(comparison.values())).summaries
    return [name for name in first if all(name in scores.summaries for scores in comparison.values())]


def ranking_column(comparison: "Comparison", by: str | None) -> str:
    """By default `above_chance`, or `mean_lms` unless every run has a chance level."""
    has_chance = all(scores.chance is not None for scores in comparison.values())
    by = choose(
        "summary",
        by or (ABOVE_CHANCE if has_chance else MEAN_LMS),
        [ABOVE_CHANCE, MEAN_LMS, *shared_summaries(comparison)],
    )
    if by == ABOVE_CHANCE and not has_chance:
        raise InputError(f"some runs were scored without chance: use {MEAN_LMS!r}, or a summary such as 'LMS-SMI'")
    if by in (ABOVE_CHANCE, MEAN_LMS) and len({frozenset(scores.metrics) for scores in comparison.values()}) > 1:
        raise InputError(
            "results with different metrics cannot be ranked together, unless by a summary that all have "
            f"(--rank-by): {listing(shared_summaries(comparison))}"
        )
    return by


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
    return choose("column", by or ("method" if "method" in columns else "embedding" if varies else "run"), columns)


def places_of(comparison: "Comparison", by: str) -> pd.MultiIndex:
    """Each result's (method, dataset, labels, run). Where runs name no data set, other cells are another."""
    cells = cells_of(comparison)
    unnamed = dict[tuple[int, str], str]()
    places = []
    for key, variant in zip(comparison, variants(comparison._entries()), strict=True):
        about = {"method": key[0]} | about_run(comparison, key)  # a run that names no method is its own
        if about.get(by) is None:
            raise InputError(f"the run {key[0]!r} has no {by!r} to be averaged by")
        if (dataset := about.get("dataset")) is None:
            dataset = unnamed.setdefault(cells[key], f"set {len(unnamed) + 1} ({cells[key][0]:,} cells)")
        # Results with other options are not further seeds of the same method.
        method = about[by] if str(about[by]).endswith(variant) else f"{about[by]}{variant}"
        places.append((method, dataset, key[1], key[0]))
    return pd.MultiIndex.from_tuples(places, names=["method", "dataset", "labels", "run"])


def averages_of(comparison: "Comparison", by: str, relative_to: Hashable | None, summaries: list[str]) -> Averages:
    values = [
        [
            scores.summaries[name] if name in scores.summaries else ranking_score_of(scores, name).merit(name)
            for name in summaries
        ]
        for scores in comparison.values()
    ]
    averages = Averages.of(pd.DataFrame(values, places_of(comparison, by), summaries), relative_to)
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
                values[ranking_group_of(comparison, key)][scores.parameters.get(option, getattr(group, option))] = None
            if unlike := [seen for seen in values.values() if len(seen) > 1]:
                warn(f"results that are ranked together were scored with different {option}: {listing(unlike[0], 5)}")
