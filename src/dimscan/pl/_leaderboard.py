"""The leaderboard of a comparison."""

import textwrap
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.options import whole_number
from .._messages import choose, printable
from .._results.comparison import Comparison
from .._results.estimates import ABOVE_CHANCE, EMS, MEAN_LMS, OVERALL
from .._results.leaderboards import COUNTS, MARKS, Row, metric_of, ranked, ranking_column, shared_summaries, shuffles_of
from .._results.ranking_score import RankingScore, before_chance, title_of
from ._canvas import PLAIN, expect, new_axes, shortened, text_inches

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 8
_COLUMN_INCHES = 0.46
_ROW_INCHES = 0.23
_COUNT_WIDTH = 1.45
_GAP = 0.2
_RANK_WIDTH = 1.4
_HEADER_LETTERS = 10
_LONGEST_HEADER = 30
_BAR_WIDTH = 4.0
_HEADERS = {OVERALL: ("", "overall"), EMS: ("", "EMS"), ABOVE_CHANCE: ("above", "chance"), MEAN_LMS: ("mean", "LMS")}
_Box = tuple[float, float, float, float, Any]  # x, y, width, height and colour


def _number(value: float) -> str:
    return "n/a" if np.isnan(value) else f"{value:z.3f}" if abs(value) < 10 else f"{value:.3g}"


def _header(name: str) -> tuple[str, str]:
    """Its two lines. A metric stands above its summaries, and any other name is wrapped."""
    if name in _HEADERS:
        return _HEADERS[name]
    if metric := metric_of(name):
        return metric, name.partition("-")[0]
    first, *rest = textwrap.wrap(shortened([name], _LONGEST_HEADER)[0], _HEADER_LETTERS, break_long_words=False) or [""]
    return (first, " ".join(rest)) if rest else ("", first)


def _width(name: str) -> float:
    """In columns of numbers."""
    return max(text_inches(_header(name), _POINTS) / _COLUMN_INCHES, 1)


def _legend(ranking_scores: list[RankingScore], shuffled: str) -> str:
    names = dict.fromkeys(name for ranking_score in ranking_scores for name in ranking_score.summaries)
    parts = [f"Bar: {'the mean of ' * (len(names) > 1)}{', '.join(names)}"]
    if any(ranking_score.chance >= 0 for ranking_score in ranking_scores):
        parts.append(f"grey up to chance ({printable(shuffled)})")
    if any(ranking_score.margin >= 0 for ranking_score in ranking_scores):
        parts.append("with its 95% interval. Bold rows cannot be told from the best")
    return ", ".join(parts)


def _last_columns(row: Row) -> dict[str, str]:
    p_value = {"p-value": _number(row.ranking_score.p_value)} if row.ranking_score.p_value > 0 else {}
    return p_value | {title: f"{row.record[key]:,}" for key, title in COUNTS.items()}


def _draw_bar(ax: "Axes", ranking_score: RankingScore, y: float, top: float) -> list[_Box]:
    """On a scale from 0 to `top`. Returns its bars."""
    scale = (_BAR_WIDTH - 2 * _GAP) / top
    if ranking_score.margin >= 0:
        ends = _RANK_WIDTH + np.maximum(ranking_score.value + np.array([-1, 1]) * ranking_score.margin, 0) * scale
        ax.plot(ends, [y, y], color="black", linewidth=1, marker="|", markersize=5)
    bars = (top, "#f4f4f4"), (ranking_score.value, "#4292c6"), (ranking_score.chance, "#b0b0b0")
    return [(_RANK_WIDTH, y - 0.3, np.nan_to_num(length).clip(0) * scale, 0.6, colour) for length, colour in bars]


def _fill(ax: "Axes", boxes: list[_Box]) -> None:
    """As one artist, which is far quicker to draw."""
    from matplotlib.collections import PolyCollection

    corners = [[(x, y), (x + width, y), (x + width, y + height), (x, y + height)] for x, y, width, height, _ in boxes]
    ax.add_collection(PolyCollection(corners, facecolors=[box[-1] for box in boxes], linewidths=0), autolim=False)


def leaderboard(
    comparison: Comparison,
    columns: Sequence[str] | None = None,
    *,
    rank_by: str | None = None,
    max_rows: int = 100,
    ax: "Axes | None" = None,
) -> "Axes":
    """A table of summaries, such as "LMS-SMI", with the counts, ranked within each data set and label column.

    What ranks a row is drawn before them: a bar from the chance level to EMS, with its 95% interval. Rows that
    cannot be told from the best are in bold. Shading runs from 0 to a column's best value. Rows that are not like for
    like are marked.

    Parameters
    ----------
    rank_by
        One summary to rank by, in place of `overall`.
    max_rows
        Of more results, the best of each ranking are shown.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> ax = dimscan.pl.leaderboard(dimscan.compare({"full": X, "first two": X[:, :2]}, labels), ["LMS-SMI"])
    """
    from matplotlib import colormaps

    expect(comparison, Comparison)
    rank_by = ranking_column(comparison, rank_by)
    available = shared_summaries(comparison)
    asked = available if columns is None else [columns] if isinstance(columns, str) else columns
    chosen = (choose("column", name, dict.fromkeys([*available, rank_by])) for name in asked)
    shown = [name for name in chosen if name in available]  # what ranks is always shown
    groups = ranked(comparison, rank_by)
    most = None if len(comparison) <= whole_number("max_rows", max_rows) else max(max_rows // len(groups), 1)
    groups = {group: rows[:most] for group, rows in groups.items()}
    every_row = [row for rows in groups.values() for row in rows]
    notes = [f"{sign} {meaning}" for key, (sign, meaning) in MARKS.items() if any(row.record[key] for row in every_row)]
    notes += [f"These are the best {len(every_row):,} of {len(comparison):,} results"] * (
        len(every_row) < len(comparison)
    )
    notes.insert(0, _legend([row.ranking_score for row in every_row], shuffles_of(comparison.values())))
    metrics = list(map(metric_of, shown))
    spans = np.array(list(map(_width, shown)))
    gaps = _GAP * np.array([a != b for a, b in pairwise([*metrics[:1], *metrics])])
    centres = _RANK_WIDTH + _BAR_WIDTH + np.cumsum(spans + gaps) - spans / 2
    last_titles = max((list(_last_columns(row)) for row in every_row), key=len)
    count_edges = _RANK_WIDTH + _BAR_WIDTH + (spans + gaps).sum() + _COUNT_WIDTH * np.arange(1, len(last_titles) + 1)
    names = shortened([*groups, *(row.title for row in every_row)])
    left = -(text_inches(names, _POINTS) + 0.35) / _COLUMN_INCHES
    width = int((count_edges[-1] - left) * _COLUMN_INCHES / text_inches(["n"], _POINTS))
    notes = [line for note in notes for line in textwrap.wrap(note, width)]
    lines = 2 + len(groups) + len(every_row) + len(notes)
    headers = _header(rank_by) if _width(rank_by) <= _RANK_WIDTH else ("", "value")
    ax = new_axes(ax, (count_edges[-1] - left) * _COLUMN_INCHES + 0.15, (lines + 0.5) * _ROW_INCHES + 0.1, filling=True)
    ax.set(xlim=(left, count_edges[-1] + 0.1), ylim=(lines + 0.3, -0.1))
    ax.set_axis_off()

    def write(x: float, line: int, text: str, align: str = "center", **style: str) -> None:
        ax.text(x, line + 0.55, text, ha=align, va="center", fontsize=_POINTS, **style, **PLAIN)  # type: ignore[arg-type]

    for metric, neighbours in groupby(range(len(shown)), metrics.__getitem__):
        write(centres[list(neighbours)].mean(), 0, metric or "", weight="bold")
    for x, name, metric in zip(centres, shown, metrics, strict=True):
        upper, lower = _header(name)
        if not metric:
            write(x, 0, upper)
        write(x, 1, lower)
    for x, title in zip(count_edges, last_titles, strict=True):
        write(x, 1, title, "right")
    for header, title in enumerate(headers):
        write(_RANK_WIDTH / 2, header, title, weight="bold")
    top = max(
        np.nanmax([0.01, row.ranking_score.value, row.ranking_score.value + row.ranking_score.margin])
        for row in every_row
    )
    top = np.ceil(10 * top) / 10
    write(
        _RANK_WIDTH + (_BAR_WIDTH - 2 * _GAP) / 2,
        0,
        shortened([title_of(before_chance(rank_by))], _LONGEST_HEADER)[0],
        weight="bold",
    )
    write(_RANK_WIDTH, 1, "0", "left")
    write(_RANK_WIDTH + _BAR_WIDTH - 2 * _GAP, 1, f"{top:g}", "right")
    line = 2
    boxes = list[_Box]()
    blues = colormaps["Blues"]
    for labels, rows in groups.items():
        ax.axhline(line, color="black", linewidth=0.5)
        write(left, line, shortened([labels])[0], "left", weight="bold")
        best = {
            name: max((other.record[name] for other in rows if other.record[name] > 0), default=np.inf)
            for name in shown
        }
        for entry in rows:
            _, title, row, ranking_score = entry
            line = line + 1
            weight = "bold" if ranking_score.leads else "normal"
            write(left + 0.25, line, f"{shortened([title])[0]} {entry.signs}".strip(), "left", weight=weight)
            write(_RANK_WIDTH / 2, line, _number(ranking_score.merit), weight=weight)
            boxes += _draw_bar(ax, ranking_score, line + 0.5, top)
            for x, name, span in zip(centres, shown, spans, strict=True):
                shade = blues(0.55 * np.nan_to_num(row[name] / best[name]))
                boxes.append((x - span / 2 + 0.02, line + 0.04, span - 0.04, 0.92, shade))
                write(x, line, _number(row[name]), weight=weight)
            for x, name in zip(count_edges, last_titles, strict=True):
                write(x, line, _last_columns(entry).get(name, "n/a"), "right")
        line += 1
    _fill(ax, boxes)
    for y in (0, line):
        ax.axhline(y, color="black", linewidth=1)
    for i, text in enumerate(notes):
        write(left, line + i, text, "left", color="#444444")
    return ax
