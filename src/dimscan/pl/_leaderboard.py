"""The leaderboard of a comparison."""

import textwrap
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

import numpy as np

from .._messages import choose
from .._results.comparison import COUNTS, MARKS, Comparison
from .._results.standing import Standing
from ._canvas import PLAIN, expect, new_axes, shortened, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_COLUMN_INCHES, _ROW_INCHES, _COUNT_WIDTH, _GAP = 0.46, 0.23, 1.45, 0.2
_RANK_WIDTH, _BAR_WIDTH = 1.4, 4.0


def _number(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:z.3f}"


def _legend(standings: list[Standing]) -> str:
    metrics = dict.fromkeys(metric for standing in standings for metric in standing.metrics)
    parts = [f"Bar: mean LMS of {', '.join(metrics)}"]
    if any(standing.chance >= 0 for standing in standings):
        parts.append("grey up to chance")
    if any(standing.margin >= 0 for standing in standings):
        parts.append("with its 95% interval. Bold: cannot be told from the best")
    return ", ".join(parts)


def _draw_standing(ax: "Axes", standing: Standing, y: float, top: float) -> None:
    """On a scale from 0 to `top`."""
    scale = (_BAR_WIDTH - 2 * _GAP) / top
    for length, colour in ((top, "#f4f4f4"), (standing.value, "#4292c6"), (standing.chance, "#b0b0b0")):
        ax.barh(y, np.nan_to_num(length) * scale, 0.6, _RANK_WIDTH, color=colour)
    if standing.margin >= 0:
        ends = _RANK_WIDTH + np.maximum(standing.value + np.array([-1, 1]) * standing.margin, 0) * scale
        ax.plot(ends, [y, y], color="black", linewidth=1, marker="|", markersize=5)


def leaderboard(comparison: Comparison, columns: Sequence[str] | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """A table of summaries, such as "LMS-SMI", with the counts, ranked within each label column.

    What ranks a row is drawn before them: a bar from the chance level to the mean LMS, with its 95% interval. Rows that
    cannot be told from the best are in bold. Shading runs from 0 to a column's best value. Rows that are not like for
    like are marked.
    """
    from matplotlib import colormaps
    from matplotlib.patches import Rectangle

    expect(comparison, Comparison)
    records = comparison.records()
    available = list(next(iter(comparison.values())).summary().index)
    asked = available if columns is None else [columns] if isinstance(columns, str) else columns
    shown = [choose("column", name, available) for name in asked]
    groups = comparison.ranked()
    notes = [f"{sign} {meaning}" for key, (sign, meaning) in MARKS.items() if any(row[key] for row in records.values())]
    every_row = [row for rows in groups.values() for row in rows]
    notes.insert(0, _legend([row.standing for row in every_row]))
    metrics = [name.split("-")[1] for name in shown]
    centres = (
        _RANK_WIDTH
        + _BAR_WIDTH
        + np.arange(len(shown))
        + 0.5
        + _GAP * np.cumsum([a != b for a, b in pairwise([*metrics[:1], *metrics])])
    )
    count_edges = (
        centres.max(initial=_BAR_WIDTH + _RANK_WIDTH - 0.5) + 0.5 + _COUNT_WIDTH * np.arange(1, len(COUNTS) + 1)
    )
    names = shortened([*groups, *(name for name, _ in records)])
    left = -(text_inches(names, _POINTS) + 0.35) / _COLUMN_INCHES
    width = int((count_edges[-1] - left) * _COLUMN_INCHES / text_inches(["n"], _POINTS))
    notes = [line for note in notes for line in textwrap.wrap(note, width)]
    lines = 2 + len(groups) + len(records) + len(notes)
    adjusted = all(scores.chance for scores in comparison.values())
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
    for header, title in enumerate(("above", "chance") if adjusted else ("mean", "LMS")):
        write(_RANK_WIDTH / 2, header, title, weight="bold")
    top = max(np.nanmax([0.01, row.standing.value, row.standing.value + row.standing.margin]) for row in every_row)
    top = np.ceil(10 * top) / 10
    write(_RANK_WIDTH + (_BAR_WIDTH - 2 * _GAP) / 2, 0, "mean LMS", weight="bold")
    write(_RANK_WIDTH, 1, "0", "left")
    write(_RANK_WIDTH + _BAR_WIDTH - 2 * _GAP, 1, f"{top:g}", "right")
    line = 2
    for labels, rows in groups.items():
        ax.axhline(line, color="black", linewidth=0.5)
        write(left, line, shortened([labels])[0], "left", weight="bold")
        best = {name: max((row[name] for _, row, _ in rows if row[name] > 0), default=np.inf) for name in shown}
        for entry in rows:
            (embedding, row, standing), line = entry, line + 1
            weight = "bold" if standing.leads else "normal"
            write(left + 0.25, line, f"{shortened([embedding])[0]} {entry.signs}".strip(), "left", weight=weight)
            write(_RANK_WIDTH / 2, line, _number(standing.above_chance if adjusted else standing.value), weight=weight)
            _draw_standing(ax, standing, line + 0.5, top)
            for x, name in zip(centres, shown, strict=True):
                shade = colormaps["Blues"](0.55 * np.nan_to_num(row[name] / best[name]))
                ax.add_patch(Rectangle((x - 0.48, line + 0.04), 0.96, 0.92, facecolor=shade))
                write(x, line, _number(row[name]), weight=weight)
            for x, key in zip(count_edges, COUNTS, strict=True):
                write(x, line, f"{row[key]:,}", "right")
        line += 1
    for y in (0, line):
        ax.axhline(y, color="black", linewidth=1)
    for i, text in enumerate(notes):
        write(left, line + i, text, "left", color="#444444")
    return ax
