"""The plot of correlations between two matrices, and of the consistency between runs."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._core.options import whole_number
from .._messages import InputError
from .._results.correlations import Correlations, strongest
from ._canvas import PLAIN, draw_grid, expect, matched_order, new_axes, shortened, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NUMBERED_RUNS = 20
_RUN_INCHES = 0.42


def correlations(
    found: Correlations | pd.DataFrame, *, max_dims: int = 128, n_top: int = 3, ax: "Axes | None" = None
) -> "Axes":
    """A heatmap of what `correlate` or `consistency` returned.

    Of `correlate`, it has a row for each dimension of the narrower matrix. The matched pairs are dotted on the
    diagonal, with the strongest first.

    Parameters
    ----------
    max_dims
        The most rows and columns.
    n_top
        Where a matrix has more dimensions than `max_dims`, as one of genes does, each row brings up to so many of its
        most correlated ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X, _ = dimscan.datasets.simulate()
    >>> ax = dimscan.pl.correlations(dimscan.correlate(X, -X[:, ::-1]))
    """
    if isinstance(found, pd.DataFrame):
        return _consistency(found, ax)
    expect(found, Correlations)
    table = found.table
    down, across = shortened(found.sides)
    if len(found.dims) > len(found.other_dims):
        table = table.T
        down, across = across, down
    shown = table.iloc[_shown(table.to_numpy(), whole_number("max_dims", max_dims), whole_number("n_top", n_top))]
    ax = draw_grid(shown.T, ax, f"{found.method.title()} r", cmap="RdBu_r", vmin=-1, vmax=1)
    ax.set_ylabel(_axis_title(down, len(shown.index), len(table.index)), fontsize=9, **PLAIN)
    ax.set_xlabel(_axis_title(across, len(shown.columns), len(table.columns)), fontsize=9, **PLAIN)
    if shown.shape == table.shape:
        ax.set_title(f"Mean correlation coefficient {found.mcc:.3f}", fontsize=9)
        pairs = np.arange(len(shown))
        ax.scatter(pairs, pairs, s=9, color="white", edgecolors="black", linewidths=0.5)
    return ax


def _axis_title(side: str, shown: int, count: int) -> str:
    return side if shown == count else f"{side} ({shown:,} of {count:,})"


def _shown(values: Array, most: int, n_top: int) -> tuple[Array, Array]:
    """The rows and columns to draw, of a table that has no more rows than columns."""
    if values.shape[1] <= most:
        columns, rows = matched_order(abs(values).T, most)
        return rows, columns
    rows = np.argsort(-abs(values).max(axis=1), kind="stable")[:most]
    return rows, pd.unique(strongest(values[rows], min(n_top, most // len(rows))).ravel())


def _consistency(table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    values = table.to_numpy()
    if not (table.index.equals(table.columns) and values.dtype.kind == "f" and ((values >= 0) & (values <= 1)).all()):
        raise InputError("this plot takes the result of correlate, or a table of runs x runs from consistency")
    is_numbered = len(table) <= _MOST_NUMBERED_RUNS
    if is_numbered:
        inches = max(_RUN_INCHES * len(table), 2.0) + text_inches(shortened(table.index), 9)
        ax = new_axes(ax, inches + 1.3, inches + 0.3)
    ax = draw_grid(table.T, ax, "mean correlation coefficient", cmap="Blues", vmin=0, vmax=1)
    for (row, column), value in np.ndenumerate(values) if is_numbered else ():
        colour = "white" if value > 0.6 else "black"
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=colour)
    return ax
