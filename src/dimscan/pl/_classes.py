"""A comparison class by class."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.metrics import METRICS, strength
from .._core.options import whole_number
from .._messages import InputError, choose
from .._results.comparison import Comparison
from .._results.leaderboards import metric_of, ranking_column, shared_summaries
from .._results.methods import method_column, places_of
from .._results.scores import Scores
from ._canvas import PLAIN, expect, new_panels, panel_title, shortened, text_inches, wrapped
from ._methods import best_first
from ._scores import draw_heatmap, heatmap_view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_COLUMN_INCHES = 0.36
_ROW_INCHES = 0.18
_PAGE_INCHES = 11
_MOST_HEATMAPS = 24


def _metric(comparison: Comparison, metric: str | None) -> str:
    shared = list(dict.fromkeys(filter(None, map(metric_of, shared_summaries(comparison)))))
    if not shared:
        raise InputError("the runs have no metric in common")
    return shared[0] if metric is None else choose("metric", metric, shared)


def _best(scores: Scores, metric: str) -> pd.Series:
    """By the classes' text, which is the same whichever kind of file they were read from."""
    best = pd.Series(np.fmax.reduce(strength(metric, scores.matrices[metric]), axis=0), scores.classes.map(str))
    return best.groupby(level=0, sort=False).mean()


def _tables(comparison: Comparison, metric: str, by: str) -> tuple[dict[Any, pd.DataFrame], list[Hashable]]:
    """Classes x methods for each data set and label column, and the methods from best to worst."""
    alike = len({frozenset(scores.metrics) for scores in comparison.values()}) == 1
    order = best_first(comparison, by, ranking_column(comparison, None if alike else f"LMS-{metric}"))
    tables = {}
    best = [_best(scores, metric) for scores in comparison.values()]
    for group, runs in pd.Series(range(len(best)), places_of(comparison, by)).groupby(
        ["dataset", "labels"], sort=False
    ):
        means = pd.DataFrame([best[place] for place in runs], runs.index).groupby("method", sort=False).mean()
        tables[group] = means.reindex([method for method in order if method in means.index]).T
    return tables, order


def _most_telling(table: pd.DataFrame, most: int) -> pd.DataFrame:
    table = table.loc[(table.max(axis=1) - table.min(axis=1)).fillna(0).nlargest(most).index]
    return table.loc[table.mean(axis=1).sort_values(ascending=False).index]


def _draw_table(ax: "Axes", table: pd.DataFrame, top: float) -> Any:
    leading = table.max(axis=1).to_numpy()
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        style = {"weight": "bold" if value == leading[row] else "normal", "color": "w" if value > 0.6 * top else "k"}
        text = "" if np.isnan(value) else f"{value:.2f}"
        ax.text(column + 0.5, row + 0.55, text, style, ha="center", va="center", size=6.5, in_layout=False)
    ax.tick_params(length=0, labelsize=_POINTS, labeltop=True, labelbottom=False)
    ax.set_yticks(np.arange(len(table)) + 0.5, shortened(table.index), **PLAIN)
    ax.spines[:].set_visible(False)
    return ax.pcolormesh(table.to_numpy(), cmap="Blues", vmin=0, vmax=top, edgecolors="white", linewidth=0.5)


def _add_colour_bar(colours: Any, axes: "list[Axes]", legend: str) -> None:
    figure: Any = axes[0].figure
    shrink = min(2.2 * figure.dpi / figure.bbox.height, 1)
    bar = figure.colorbar(colours, ax=axes, shrink=shrink, aspect=14, pad=0.02)
    bar.set_label(legend, fontsize=_POINTS)
    bar.ax.tick_params(labelsize=7)


def classes(
    comparison: Comparison,
    metric: str | None = None,
    *,
    by: str | None = None,
    max_classes: int = 60,
    axes: "Sequence[Axes] | None" = None,
) -> "list[Axes]":
    """Each class's best score in each method, as a mean over its runs, with a panel per data set and label column.

    The best method of each class is in bold. Of more than `max_classes`, those where methods differ most are shown.

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> axes = dimscan.pl.classes(dimscan.compare({"full": X, "first two": X[:, :2]}, labels), "BMMI")
    """
    expect(comparison, Comparison)
    by = method_column(comparison, by)
    metric = _metric(comparison, metric)
    most = whole_number("max_classes", max_classes)
    tables, order = _tables(comparison, metric, by)
    shown = {group: _most_telling(table, most) for group, table in tables.items()}
    names = dict(zip(order, wrapped(order), strict=True))
    tallest = max(map(len, shown.values()))
    heading = text_inches(names.values(), _POINTS)
    width = max(text_inches(shortened(table.index), _POINTS) for table in shown.values()) + _COLUMN_INCHES * len(order)
    across = min(len(tables), max(int(_PAGE_INCHES / (width + 0.2)), 1))
    across = -(-len(tables) // -(-len(tables) // across))
    height = _ROW_INCHES * tallest + heading + 0.6
    drawn = new_panels(axes, len(tables), across, max(across * (width + 0.2), 2.2) + 0.7, height)
    top = max(np.ceil(10 * max(np.nan_to_num(table.to_numpy()).max() for table in shown.values())) / 10, 0.1)
    for ax, (group, table) in zip(drawn, shown.items(), strict=True):
        mesh = _draw_table(ax, table, top)
        turn = 90 * (heading > _COLUMN_INCHES)
        ax.set_xticks(np.arange(table.shape[1]) + 0.5, [names[method] for method in table], rotation=turn, **PLAIN)
        ax.set(xlim=(0, len(order)), ylim=(tallest, 0))
        if len(table) < len(tables[group]):
            ax.set_xlabel(f"{len(table)} of {len(tables[group]):,} classes", fontsize=_POINTS)
        panel_title(ax, comparison, group, loc="left")
    _add_colour_bar(mesh, drawn, f"best {'|2 AUROC - 1|' if METRICS[metric].two_sided else metric}")
    return drawn


def heatmaps(
    comparison: Comparison, metric: str | None = None, *, max_dims: int = 24, axes: "Sequence[Axes] | None" = None
) -> "list[Axes]":
    """The `heatmap` of each of up to 24 results, with one colour scale and one order of the classes.

    `Comparison.select` picks some of a larger comparison.

    Returns
    -------
    list of matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> axes = dimscan.pl.heatmaps(dimscan.compare({"full": X, "last eight": X[:, 8:]}, labels))
    """
    expect(comparison, Comparison)
    if len(comparison) > _MOST_HEATMAPS:
        raise InputError(f"{len(comparison):,} heatmaps do not fit a page: pick up to {_MOST_HEATMAPS} with select()")
    metric = _metric(comparison, metric)
    every = comparison.values()
    top = max(np.nanmax(scores.matrices[metric], initial=0.01) for scores in every)
    rows = max(result.n_classes for result in every)
    columns = max(min(result.n_dims, max(max_dims, result.n_classes)) for result in every)
    left, below = (
        max(text_inches(shortened(getattr(result, side)), 7) for result in every) for side in ("classes", "dims")
    )
    width = min(0.13 * columns, 9) + left + 0.4
    height = min(0.13 * rows, 9) + below + 0.8
    across = min(len(comparison), max(int(_PAGE_INCHES / width), 1))
    drawn = new_panels(axes, len(comparison), across, across * width + 0.8, height)
    best_scores = pd.concat([_best(scores, metric) for scores in every]).groupby(level=0, sort=False).mean()
    class_ranks = best_scores.rank(method="first", ascending=False, na_option="bottom").to_dict()
    for ax, ((name, labels), scores) in zip(drawn, comparison.items(), strict=True):
        draw_heatmap(heatmap_view(scores, metric, max_dims, class_ranks), metric, top, ax, legend=None)
        ax.set_title("\n".join(shortened([name, labels])), fontsize=_POINTS, **PLAIN)
    _add_colour_bar(drawn[0].images[0], drawn, metric)
    return drawn
