"""Methods over data sets and seeds."""

import textwrap
from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._messages import InputError, choose
from .._results.comparison import Comparison
from .._results.intervals import within_dataset
from .._results.leaderboards import ranking_column
from .._results.methods import averages_of, method_column, places_of, run_of
from .._results.ranking_score import before_chance, ranking_score_of, title_of
from ._canvas import (
    MARK,
    PLAIN,
    expect,
    legend_below,
    new_axes,
    new_panels,
    panel_title,
    shortened,
    text_inches,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_PANEL_INCHES = 1.9
_ROW_INCHES = 0.29
_PANELS_ACROSS = 4
_BAR = "#9ecae1"
_CHANCE = "#d0d0d0"
_INK = "#08306b"
_MOST_NAMED_DATASETS = 10


def best_first(comparison: Comparison, by: str, summary: str) -> list[Hashable]:
    means = averages_of(comparison, by, None, [summary]).table(by)["mean"].droplevel("summary")
    return list(means.sort_values(ascending=False, kind="stable").index)


def _spread(count: int) -> Any:
    """Offsets that keep a row's points apart."""
    return np.linspace(-1, 1, count) * min(0.1 * (count - 1), 0.27)


def _dress(ax: "Axes", names: Sequence[str], legend: str) -> None:
    ax.set_yticks(range(len(names)), names, fontsize=_POINTS, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(legend, fontsize=_POINTS, **PLAIN)
    ax.tick_params(axis="x", labelsize=_POINTS - 1)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4)
    ax.spines[["top", "right"]].set_visible(False)


def _draw_runs(ax: "Axes", row: int, runs: pd.DataFrame, handles: dict[str, Any]) -> None:
    values = runs["value"].to_numpy()
    places = row + _spread(len(runs))
    handles["mean"] = ax.barh(row, runs["value"].mean(), 0.72, color=_BAR)
    if runs["chance"].notna().any():
        handles["chance"] = ax.barh(row, runs["chance"].mean(), 0.72, color=_CHANCE)
    if runs["margin"].notna().any():
        ends = values - runs["margin"], values + runs["margin"]
        handles["a run's 95% interval"] = ax.hlines(places, *ends, color=_INK, linewidth=0.6, zorder=3)
    if len(runs) > 1:
        reach = within_dataset(runs["result"].tolist()).margin
        bar = ax.errorbar(runs["value"].mean(), row, xerr=reach, color=MARK, linewidth=1.1, capsize=4)
        handles["95% interval over runs"] = bar.lines[2][0]
    handles["a run"] = ax.scatter(values, places, 7, _INK, linewidths=0, zorder=4)


def methods(
    comparison: Comparison, summary: str | None = None, *, by: str | None = None, axes: "Sequence[Axes] | None" = None
) -> "list[Axes]":
    """A panel for each data set and label column, with a bar for each method and a point for each run.

    The bar is the mean, and is grey up to the chance level. The methods are in the order of their overall ranking.

    Parameters
    ----------
    summary
        Such as "LMS-SMI". By default EMS, whose part above chance ranks leaderboards.
    by
        As in `Comparison.aggregate`.

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> axes = dimscan.pl.methods(dimscan.compare({"full": X, "first two": X[:, :2]}, labels))
    """
    expect(comparison, Comparison)
    by = method_column(comparison, by)
    summary = ranking_column(comparison, summary)
    order = best_first(comparison, by, summary)
    found = [ranking_score_of(result, summary) for result in comparison.values()]
    results = pd.DataFrame(found, places_of(comparison, by))
    results["result"] = [run_of(key, scores, [summary]) for key, scores in comparison.items()]
    panels = results.groupby(["dataset", "labels"], sort=False)
    names = wrapped(order)
    across = min(len(panels), _PANELS_ACROSS)
    size = (
        across * max(_PANEL_INCHES, 3.4 / across) + text_inches(names, _POINTS) + 0.2,
        _ROW_INCHES * len(order) + 0.95,
    )
    drawn = new_panels(axes, len(panels), across, *size)
    handles = dict[str, Any]()
    top = 1.05 * np.nanmax([0.01, *(score.value + np.nan_to_num(score.margin) for score in found)])
    for place, (ax, (group, runs)) in enumerate(zip(drawn, panels, strict=True)):
        for row, method in enumerate(order):
            if len(of_method := runs[runs.index.get_level_values("method").isin([method])]):
                _draw_runs(ax, row, of_method, handles)
            else:
                ax.text(0.02 * top, row, "no run", va="center", fontsize=_POINTS - 1, color="#666666")
        labelled = axes is not None or place % across == 0
        _dress(ax, names if labelled else [""] * len(names), title_of(before_chance(summary)))
        panel_title(ax, comparison, group)
    reach = np.nanmax([ax.dataLim.x1 for ax in drawn])  # an interval over few runs can pass 1, where scores end
    bottom = 1.05 * np.nanmin([0, *(score.value for score in found)])  # only a score from elsewhere can be negative
    for ax in drawn:
        ax.set_xlim(bottom, max(top, 1.03 * min(reach, 1)))
    if axes is None:
        legend_below(drawn[0], handles)
    return drawn


def gain(
    comparison: Comparison,
    relative_to: Hashable,
    summary: str | None = None,
    *,
    by: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each method's mean gain over a baseline, with a point for each data set, or each run if there is one data set.

    The bars and their errors are the `mean`, `low` and `high` of `Comparison.aggregate`, whose arguments these are.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> ax = dimscan.pl.gain(dimscan.compare({"full": X, "first two": X[:, :2]}, labels), "first two")
    """
    expect(comparison, Comparison)
    by = method_column(comparison, by)
    summary = ranking_column(comparison, summary)
    baseline = choose("method", relative_to, places_of(comparison, by).unique("method").tolist())
    averages = averages_of(comparison, by, baseline, [summary])
    table = averages.table(by).droplevel("summary").drop(index=[baseline]).sort_values("mean", ascending=False)
    if table.empty:
        raise InputError(f"no other method has a data set in common with {baseline!r}")
    datasets = averages.runs.index.unique("dataset")
    is_new = ax is None
    points = (averages.by_dataset if len(datasets) > 1 else averages.runs)[summary]
    points = points[points.index.get_level_values("method").isin(table.index)]
    marks = np.where(table["n_datasets"] < len(datasets), " !", "")
    names = [name + mark for name, mark in zip(wrapped(table.index), marks, strict=True)]
    handles = dict[str, Any]()
    ax = new_axes(ax, 3.8 + text_inches(names, _POINTS), _ROW_INCHES * len(table) + 0.8)
    handles["mean"] = ax.barh(range(len(table)), table["mean"], 0.72, color=_BAR)
    errors = averages.errors()
    # Of several data sets, a method that has only one would get an interval of another kind.
    reach = (table["high"] - table["mean"]).where(table["n_datasets"] > (len(datasets) > 1))
    if reach.notna().any():
        bar = ax.errorbar(
            table["mean"], range(len(table)), xerr=reach, fmt="none", color="black", linewidth=0.8, capsize=3
        )
        kinds = dict.fromkeys(errors[method].over for method in reach.dropna().index)
        handles[f"95% interval over {' or '.join(kinds)}"] = bar.lines[2][0]
    rows = table.index.get_indexer(points.index.get_level_values("method")).astype(float)
    for row in range(len(table)):
        rows[rows == row] += _spread(int((rows == row).sum()))
    if 1 < len(datasets) <= _MOST_NAMED_DATASETS:
        for number, (dataset, marker) in enumerate(zip(datasets, cycle("os^Dv"), strict=False)):
            in_dataset = points.index.get_level_values("dataset").isin([dataset])
            handles[f"{dataset} "] = ax.scatter(
                points[in_dataset], rows[in_dataset], 14, f"C{number + 1}", marker=marker, linewidths=0, zorder=3
            )
    else:
        handles["a data set" if len(datasets) > 1 else "a run"] = ax.scatter(
            points, rows, 8, _INK, linewidths=0, zorder=3
        )
    ax.axvline(0, color="black", linewidth=0.8)
    lines = textwrap.wrap(f"gain over {shortened([baseline])[0]} in {title_of(summary)}", 56)
    lines += ["! lacks some data sets"] * any(marks)
    lines += ["data sets that the baseline lacks are left out"] * (len(averages.runs) < len(comparison))
    _dress(ax, names, "\n".join(lines))
    ax.spines["left"].set_visible(False)
    ax.use_sticky_edges = False
    if is_new:
        legend_below(ax, handles)
    return ax
