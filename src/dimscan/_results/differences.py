"""One run's or one method's lead over another."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import pandas as pd

from .._messages import InputError, choose, listing, named
from .averaging import Averages
from .estimates import ABOVE_CHANCE, EMS, MEAN_LMS, OVERALL
from .leaderboards import RowKey, predates_ems, shared_summaries, unlike_shuffles
from .methods import method_column, places_of, run_of
from .ranking_score import before_chance

if TYPE_CHECKING:
    from .comparison import Comparison


def _check_cells(comparison: "Comparison", keys: list[RowKey]) -> None:
    """Of one data set and label column."""
    if (
        len({comparison.cell_sets[key] for key in keys} - {""}) > 1
        or len({comparison[key].n_cells for key in keys} - {0}) > 1
    ):
        raise InputError(
            f"{listing((name for name, _ in keys), 6)} were not scored on the same cells, or only some of them have "
            "cell names, so they cannot be paired"
        )


def _check_splits(comparison: "Comparison", first: RowKey, second: RowKey) -> None:
    one = comparison[first]
    other = comparison[second]
    if (one.splits and one.splits.digest) != (other.splits and other.splits.digest):
        raise InputError(
            f"the splits of {first[0]!r} and {second[0]!r} differ, so they cannot be paired: score both with the "
            "same labels, cell names, n_splits, groups and random_state"
        )


def _sides(comparison: "Comparison", first: Hashable, second: Hashable) -> pd.DataFrame:
    """A row for each result that the other side has a counterpart of. `method` is 0 or 1, and `key` the result's."""
    places = places_of(comparison, method_column(comparison, None)).to_frame(index=False).assign(key=list(comparison))
    runs = list(dict.fromkeys(places["run"]))
    sides = []
    for side, name in enumerate((first, second)):
        column = "run" if named(runs, name) else "method"
        name = choose("embedding or method", name, runs if column == "run" else dict.fromkeys([*places[column], *runs]))
        sides.append(places[places[column].isin([name])].assign(method=side))
    both = pd.concat(sides, ignore_index=True)
    if all(side["run"].nunique() == 1 for side in sides):  # two runs on other cells are refused with that cause
        both["dataset"] = 0
    return both[both.groupby(["dataset", "labels"], sort=False)["method"].transform("nunique") == 2]


def _differences(comparison: "Comparison", results: pd.DataFrame) -> pd.DataFrame:
    """A row for each summary."""
    keys = results["key"].tolist()
    for _, alike in results.groupby("dataset", sort=False):
        _check_cells(comparison, alike["key"].tolist())
    if len(keys) == 2:
        _check_splits(comparison, *keys)
    scores = [comparison[key] for key in keys]
    has_chance = all(one.chance for one in scores) and not unlike_shuffles(comparison._of(keys))
    names = shared_summaries(dict(enumerate(scores)))
    if len({tuple(sorted(one._ranking_metrics)) for one in scores}) == 1:
        names += [ABOVE_CHANCE if has_chance else MEAN_LMS] if any(map(predates_ems, scores)) else [EMS, OVERALL]
    # Chance is taken off all of them, or none.
    asked = [before_chance(name) for name in names]
    runs = [run_of(key, one, asked, less_chance=has_chance) for key, one in zip(keys, scores, strict=True)]
    places = pd.MultiIndex.from_frame(results[["method", "dataset", "labels", "run"]])
    averages = Averages.of(runs, places, names, relative_to=1)
    leads = averages.by_dataset.loc[0].mean()
    error = averages.errors()[0]
    columns = {"difference": leads, "se": error.se, "low": leads - error.margin, "high": leads + error.margin}
    return pd.DataFrame(columns).assign(over=error.over)


def difference(comparison: "Comparison", first: Hashable, second: Hashable) -> pd.DataFrame:
    results = _sides(comparison, first, second)
    if results.empty or not shared_summaries({place: comparison[key] for place, key in results["key"].items()}):
        raise InputError(f"{first!r} and {second!r} have no data set, label column and metric in common")
    columns = list(dict.fromkeys(results["labels"]))
    if len(columns) > 1 and results.groupby("dataset")["labels"].nunique().max() == 1:
        parts = [(", ".join(map(str, columns)), results)]  # each data set has its own name for the labels
    else:
        parts = [(labels, results[results["labels"].isin([labels])]) for labels in columns]
    tables = [(labels, _differences(comparison, part)) for labels, part in parts]
    rows = [(labels, summary) for labels, table in tables for summary in table.index]
    index = pd.MultiIndex.from_tuples(rows, names=["labels", "summary"])
    return pd.concat([table for _, table in tables]).set_axis(index)
