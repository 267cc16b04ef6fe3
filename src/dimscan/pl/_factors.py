"""The plot of what each dimension is about."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._core.options import whole_number
from .._messages import choose
from .._results.factors import FactorScores
from ._canvas import NEUTRAL, PLAIN, expect, new_axes, shortened, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_COLUMN_INCHES = 0.42
_ROW_INCHES = 0.17
_BAR_WIDTH = 1.8
_GAP = 0.25
_TRENDS = {"+": "rises", "-": "falls", None: "rises and falls"}
_LEGENDS = {
    "explained": "share of rank variance explained",
    "R2": "R²",
    "MI": "MI / H(factor)",
    "Spearman": "Spearman",
    "importance": "importance to the forest",
}


def _note(scores: FactorScores, about: pd.DataFrame, dim: int) -> str:
    name = about["class"].iloc[dim]
    direction = about["direction"].iloc[dim]
    if about["factor"].iloc[dim] is None:
        return "" if (unproven := about["unproven"].iloc[dim]) is None else f"{unproven} is unproven"
    also = f"; also {', '.join(rivals)}" if (rivals := scores._rivals(dim)) else ""
    if name is None:
        return f"{_TRENDS[direction]} with it{also}"
    return f"{'high' if direction == '+' else 'low'} in {name}{also}"


def factors(scores: FactorScores, table: str = "explained", *, max_dims: int = 64, ax: "Axes | None" = None) -> "Axes":
    """Dimensions x factors, with the dimensions grouped by the factor that they are about.

    Beside each row are a bar for its standard deviation, its direction, its class if the factor is discrete, and any
    other factor that explains at least half as much or is confounded with its own.

    Parameters
    ----------
    table
        What the cells show: "explained", "MI", "R2", "Spearman" or "importance".
    max_dims
        Of more dimensions, each group's strongest are shown.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> ax = dimscan.pl.factors(dimscan.score_factors(X, {"type": labels, "depth": X[:, 9]}))
    """
    expect(scores, FactorScores)
    table = choose("table", table, scores._tables)
    groups = scores._grouped()
    about = scores.dimensions()
    turns = np.concatenate([np.arange(len(dims)) for _, dims in groups])
    kept = np.concatenate([dims for _, dims in groups])[np.argsort(turns, kind="stable")]
    groups = [(factor, dims[np.isin(dims, kept[: whole_number("max_dims", max_dims)])]) for factor, dims in groups]
    groups = [(factor, dims) for factor, dims in groups if len(dims)]
    values = scores[table].iloc[np.concatenate([dims for _, dims in groups])]
    count, width = values.shape
    dim_names = shortened(values.index)
    factor_names = shortened(values.columns)
    titles = shortened("none" if factor is None else factor.name for factor, _ in groups)
    notes = shortened((_note(scores, about, j) for _, dims in groups for j in dims), 90)
    before = text_inches(dim_names, _POINTS) + text_inches(titles, _POINTS + 1)
    after = text_inches(notes, _POINTS)
    columns = width + _BAR_WIDTH + 5 * _GAP
    column_inches = _COLUMN_INCHES
    if ax is not None:  # text keeps its size, so the columns take what it leaves
        column_inches = max((ax.bbox.width / ax.figure.dpi - before - after) / columns, _COLUMN_INCHES / 4)
    left = -before / column_inches - 2 * _GAP
    right = left + max(columns + (before + after) / column_inches, 8 * (ax is None))
    heading = 0.7 * text_inches(factor_names, _POINTS) + 0.2
    ax = new_axes(ax, (right - left) * _COLUMN_INCHES + 0.2, count * _ROW_INCHES + heading + 0.8)
    top = max(np.ceil(10 * np.nan_to_num(values.abs().to_numpy()).max()) / 10, 0.5)
    style: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -top} if table == "Spearman" else {"cmap": "Blues", "vmin": 0}
    mesh = ax.pcolormesh(values.to_numpy(), vmax=top, edgecolors="white", linewidth=0.5, **style)
    ax.set(xlim=(left, right), ylim=(count + 0.1, -0.1))
    ax.set_axis_off()

    def write(x: float, y: float, text: str, align: str, **more_style: Any) -> None:
        more_style.setdefault("va", "center")
        more_style.setdefault("fontsize", _POINTS)
        ax.text(x, y + 0.55, text, ha=align, **more_style, **PLAIN)

    for (row, column), value in np.ndenumerate(values.to_numpy()):
        if abs(value) >= 0.005:
            colour = "white" if abs(value) > 0.6 * top else "black"
            write(column + 0.5, row, f"{value:.2f}", "center", fontsize=7, color=colour)
    for column, name in enumerate(factor_names):
        write(column + 0.4, -0.9, name, "left", rotation=45, va="baseline", rotation_mode="anchor")
    spreads = np.concatenate([scores.arrays["sd"][dims] for _, dims in groups])
    ax.barh(np.arange(count) + 0.5, spreads / (spreads.max() or 1) * _BAR_WIDTH, 0.6, width + _GAP, color=NEUTRAL)
    write(width + _GAP + _BAR_WIDTH, -1.2, f"sd, to {spreads.max():.2g}", "right", fontsize=7)
    for row, (name, text) in enumerate(zip(dim_names, notes, strict=True)):
        write(-_GAP / 2, row, name, "right")
        write(width + _BAR_WIDTH + 2 * _GAP, row, text, "left")
    starts = np.cumsum([0, *(len(dims) for _, dims in groups)])
    ax.hlines(starts, left, right, color="black", linewidth=0.6)
    for start, title in zip(starts, titles, strict=False):
        write(left, start, title, "left", weight="bold")
    bar = ax.figure.colorbar(mesh, ax=ax, location="bottom", shrink=0.5, pad=0.1 / (count * _ROW_INCHES + 1), aspect=25)
    shown = f" ({count:,} of {len(scores.dims):,} dimensions)" * (count < len(scores.dims))
    bar.set_label(_LEGENDS[table] + shown, fontsize=_POINTS)
    bar.ax.tick_params(labelsize=7)
    return ax
