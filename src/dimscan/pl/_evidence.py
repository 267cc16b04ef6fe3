"""Plots of an explanation. Its values do not add up to the log-odds, so there is no waterfall."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._messages import listing
from ._canvas import AGAINST, FOR, PLAIN, draw_grid, matched_order, new_axes, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._explain.explanation import Explanation


def evidence_by_class(explanation: "Explanation", *, max_dims: int = 64, ax: "Axes | None" = None) -> "Axes":
    """The mean evidence of each dimension in each class, ordered and limited as in `heatmap`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> explanation = dimscan.explain(*dimscan.datasets.simulate())
    >>> ax = dimscan.pl.evidence_by_class(explanation)
    """
    from matplotlib.colors import AsinhNorm

    table = explanation.by_class()
    dims, classes = matched_order(table.abs().to_numpy(), max_dims)
    strongest = table.abs().max()
    reach = float(strongest.max()) or 1.0
    # The scale is linear up to a usual class's best, so that one that stands far apart does not wash out the rest.
    usual = float(strongest.quantile(0.5, interpolation="lower")) or reach
    scale = AsinhNorm(usual, -reach, reach)
    ax = draw_grid(table.iloc[dims, classes], ax, "mean evidence (nats)", cmap="RdBu_r", norm=scale)
    bar: Any = ax.images[-1].colorbar
    round_values = sorted({float(f"{value:.1g}") for value in np.asarray(scale.inverse([0.65, 0.8, 0.95]))})
    ticks = [tick for tick in (*np.negative(round_values), 0, *round_values) if abs(tick) <= reach]
    bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    bar.minorticks_off()
    return ax


def evidence_for_cell(
    explanation: "Explanation", cell: Hashable, *, max_dims: int = 15, ax: "Axes | None" = None
) -> "Axes":
    """The dimensions that weigh most for or against one cell, given by name or position.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> explanation = dimscan.explain(*dimscan.datasets.simulate())
    >>> ax = dimscan.pl.evidence_for_cell(explanation, 0)
    """
    rows = np.flatnonzero(explanation.cell_names.isin([cell]))
    if not len(rows) and isinstance(cell, int | np.integer) and 0 <= cell < len(explanation.cell_names):
        rows = np.array([cell])
    if len(rows) != 1:
        raise ValueError(f"{len(rows)} cells are named {cell!r}; names look like {listing(explanation.cell_names, 3)}")
    values = explanation.values[rows[0]]
    log_odds = explanation.log_odds[rows[0]]
    if np.isnan(log_odds):
        raise ValueError(f"cell {cell!r} was not explained: it is unlabelled or left out. Name a target to include it")
    dims = np.argsort(-np.abs(values), kind="stable")[:max_dims]
    dims = dims[np.argsort(values[dims], kind="stable")]
    label = explanation.labels[rows[0]] if explanation.target is None else explanation.target
    ax = new_axes(ax, 5.2, 1.5 + 0.22 * len(dims))
    ax.barh(range(len(dims)), values[dims], color=[FOR if value > 0 else AGAINST for value in values[dims]])
    ax.set_yticks(range(len(dims)), shortened(explanation.dims[dims]), fontsize=9, **PLAIN)
    ax.axvline(0, color="black", linewidth=0.8)
    rival = explanation.rivals[rows[0]]
    cell_name, class_name, rival_name = shortened((explanation.cell_names[rows[0]], label, rival))
    title = f"{cell_name}\n{class_name}: log-odds {log_odds:.1f}" + f"\nchief rival: {rival_name}" * pd.notna(rival)
    ax.set_title(title, fontsize=10, **PLAIN)
    ax.set_xlabel("weight of evidence (nats)")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
