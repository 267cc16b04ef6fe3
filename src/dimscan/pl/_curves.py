"""A summary over a setting, such as the number of dimensions."""

from collections.abc import Hashable, Sequence
from itertools import cycle
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._messages import InputError, choose
from .._results.comparison import Comparison
from .._results.intervals import within_dataset
from .._results.leaderboards import about_run, describing_columns, ranking_column
from .._results.methods import method_column, methods_of, places_of, run_of
from .._results.ranking_score import title_of
from ._canvas import PLAIN, expect, legend_below, new_panels, panel_title, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_PANEL_INCHES = (3.0, 2.5)
_PANELS_ACROSS = 3
_MOST_TICKS = 10
_LOGARITHMIC_RATIO = 16


def _points(comparison: Comparison, x: str, summary: str, by: str | None) -> pd.DataFrame:
    """A row per result. Where runs name no method, one line joins them all."""
    has_lines = by is not None or "method" in describing_columns(comparison)
    columns = [method_column(comparison, by), x] if has_lines else [x]
    if len(set(columns)) < len(columns):
        raise InputError(f"{x!r} cannot both tell the lines apart and run along them")
    points = places_of(comparison, columns).to_frame(index=False)
    methods = methods_of(comparison, columns)
    if others := [method[-1] for method in methods if not isinstance(method[-1], Real)]:
        raise InputError(f"a curve needs numbers, but the column {x!r} holds {others[0]!r}")
    points["method"] = [method[0] if has_lines else "" for method in methods]
    points["x"] = [method[-1] for method in methods]
    points["result"] = [run_of(key, scores, [summary]) for key, scores in comparison.items()]
    return points


def _draw_line(ax: "Axes", points: pd.DataFrame, style: dict[str, Any]) -> Any:
    runs = points.groupby("x")["result"].agg(list)
    means = [pd.Series([run.values[0] for run in at_x]).mean() for at_x in runs]
    margins = [within_dataset(at_x).margin[0] for at_x in runs]
    bars = ax.errorbar(runs.index, means, margins, linewidth=1.2, elinewidth=0.8, markersize=4, capsize=2, **style)
    return bars.lines[0]


def curves(
    comparison: Comparison,
    x: str,
    summary: str | None = None,
    *,
    by: str | None = None,
    axes: "Sequence[Axes] | None" = None,
) -> "list[Axes]":
    """A panel for each data set and label column, with a line for each method over a column of numbers.

    Each point is the mean of the runs there, with its 95% interval over those and, with `n_splits`, over the cells.

    Parameters
    ----------
    x
        A column that describes the runs, such as "n_latent" or "epoch"; or "n_dims", the dimensions that were scored.
        Runs without a value there are left out.
    summary
        Such as "LMS-SMI" or "MIG". By default `overall`.
    by
        The column that says which line a run is on. By default "method".

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> axes = dimscan.pl.curves(dimscan.compare({size: X[:, :size] for size in (2, 4, 8)}, labels), "n_dims")
    """
    expect(comparison, Comparison)
    x = choose("column", x, [*describing_columns(comparison), "n_dims"])
    if x != "n_dims":
        comparison = comparison._of(key for key in comparison if x in about_run(comparison, key))
    summary = ranking_column(comparison, summary)
    points = _points(comparison, x, summary, by)
    panels = points.groupby(["dataset", "labels"], sort=False)
    across = min(len(panels), _PANELS_ACROSS)
    drawn = new_panels(axes, len(panels), across, max(across, 1.4) * _PANEL_INCHES[0], _PANEL_INCHES[1])
    methods = points["method"].unique()
    styles = {
        method: {"color": f"C{number}", "marker": marker}
        for number, (method, marker) in enumerate(zip(methods, cycle("os^Dv<P"), strict=False))
    }
    lines = dict[Hashable, Any]()
    ticks = np.sort(points["x"].unique())
    for ax, (group, runs) in zip(drawn, panels, strict=True):
        for method, of_method in runs.groupby("method", sort=False):
            lines[method] = _draw_line(ax, of_method, styles[method])
        if ticks[0] > 0 and ticks[-1] >= _LOGARITHMIC_RATIO * ticks[0]:
            ax.set_xscale("log")
        if len(ticks) <= _MOST_TICKS:
            ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            ax.minorticks_off()
        if axes is None and ax is not drawn[0]:
            ax.sharey(drawn[0])
            ax.autoscale(axis="y")
        ax.set_xlabel(shortened([x])[0], fontsize=_POINTS, **PLAIN)
        ax.set_ylabel(shortened([title_of(summary)])[0], fontsize=_POINTS, **PLAIN)
        ax.tick_params(labelsize=_POINTS - 1)
        ax.spines[["top", "right"]].set_visible(False)
        panel_title(ax, comparison, group)
    if axes is None and list(lines) != [""]:
        legend_below(drawn[0], {str(method): line for method, line in lines.items()})
    return drawn
