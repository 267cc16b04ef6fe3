"""Which runs of a comparison are one method, and their averages."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._messages import InputError, choose, listing, warn
from .averaging import Averages
from .intervals import RunSummaries
from .leaderboards import RowKey, about_run, cells_of, describing_columns, on_other_cells, ranking_group_of
from .runs import variants
from .scores import Scores
from .settings import as_text, setting_suffixes

if TYPE_CHECKING:
    from .comparison import Comparison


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
        about.append(run | {"method": _joined(values)})
    for values, suffix in zip(methods, setting_suffixes(about) if "method" in columns else (), strict=False):
        if suffix:
            values[first] = f"{values[first]}{suffix}"
    return list(map(tuple, methods))


def _joined(values: Sequence[Any]) -> Any:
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
        (_joined(method), dataset, labels, name)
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


def averaged(comparison: "Comparison", columns: Sequence[str], relative_to: Any, summaries: list[str]) -> pd.DataFrame:
    """The table of `Comparison.aggregate`."""
    is_several = isinstance(relative_to, tuple) and len(columns) > 1
    averages = averages_of(comparison, columns, _joined(relative_to) if is_several else relative_to, summaries)
    if averages.gaps:
        warn("; ".join(averages.gaps))
    table = averages.table(columns[0])
    if len(columns) == 1:
        return table
    values = {_joined(method): method for method in methods_of(comparison, columns)}
    rows = [(*values[method], summary) for method, summary in table.index]
    return table.set_axis(pd.MultiIndex.from_tuples(rows, names=[*columns, "summary"]))
