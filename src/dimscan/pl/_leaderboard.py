"""The leaderboard of a comparison."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

import numpy as np

from .._messages import choose
from .._results.comparison import COUNTS, MARKS, Comparison
from ._canvas import PLAIN, expect, new_axes, shortened, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_COLUMN_INCHES, _ROW_INCHES, _COUNT_WIDTH, _GAP = 0.46, 0.23, 1.45, 0.2


def leaderboard(comparison: Comparison, columns: Sequence[str] | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """A table of summaries, such as "LMS-SMI", ranked by the first within each label column, with the counts.

    Shading runs from 0 to the column's best value, which is in bold. Rows that are not like for like are marked.
    """
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    expect(comparison, Comparison)
    records = comparison.records()
    available = list(next(iter(comparison.values())).summary().index)
    asked = available if columns is None else [columns] if isinstance(columns, str) else columns
    shown = [choose("column", name, available) for name in asked]
    groups = comparison.ranked(shown[0])
    notes = [f"{sign} {meaning}" for key, (sign, meaning) in MARKS.items() if any(row[key] for row in records.values())]
    metrics = [name.split("-")[1] for name in shown]
    centres = np.arange(len(shown)) + 0.5 + _GAP * np.cumsum([0, *(a != b for a, b in pairwise(metrics))])
    count_edges = centres[-1] + 0.5 + _COUNT_WIDTH * np.arange(1, len(COUNTS) + 1)
    names = shortened([*groups, *(name for name, _ in records)])
    left = -(text_inches(names, _POINTS) + 0.35) / _COLUMN_INCHES
    lines = 2 + len(groups) + len(records) + len(notes)
    ax = new_axes(ax, (count_edges[-1] - left) * _COLUMN_INCHES + 0.15, (lines + 0.5) * _ROW_INCHES + 0.1)
    ax.set(xlim=(left, count_edges[-1] + 0.1), ylim=(lines + 0.3, -0.1))
    ax.set_axis_off()

    def write(x: float, line: int, text: str, align: str = "center", **style: str) -> None:
        ax.text(x, line + 0.55, text, ha=align, va="center", fontsize=_POINTS, **style, **PLAIN)  # type: ignore[arg-type]

    for metric, neighbours in groupby(range(len(shown)), metrics.__getitem__):
        write(centres[list(neighbours)].mean(), 0, metric, weight="bold")
    for x, name in zip(centres, shown, strict=True):
        write(x, 1, name.split("-")[0])
    for x, title in zip(count_edges, COUNTS.values(), strict=True):
        write(x, 1, title, "right")
    line = 2
    for labels, rows in groups.items():
        ax.axhline(line, color="black", linewidth=0.5)
        write(left, line, shortened([labels])[0], "left", weight="bold")
        best = {name: max((row[name] for _, _, row in rows if row[name] > 0), default=np.inf) for name in shown}
        for embedding, signs, row in rows:
            line += 1
            write(left + 0.25, line, f"{shortened([embedding])[0]} {signs}".strip(), "left")
            for x, name in zip(centres, shown, strict=True):
                shade = colormaps["Blues"](0.55 * np.nan_to_num(row[name] / best[name]))
                ax.add_patch(Rectangle((x - 0.48, line + 0.04), 0.96, 0.92, facecolor=shade))
                value = "n/a" if np.isnan(row[name]) else f"{row[name]:.3f}"
                write(x, line, value, weight="bold" if row[name] == best[name] else "normal")
            for x, key in zip(count_edges, COUNTS, strict=True):
                write(x, line, f"{row[key]:,}", "right")
        line += 1
    for y in (0, line):
        ax.axhline(y, color="black", linewidth=1)
    for i, text in enumerate(notes):
        write(left, line + i, text, "left", color="#444444")
    return ax
