"""What the plots share: axes of a fitting size, and users' names drawn as plain text."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._messages import InputError, printable
from .._results.leaderboards import cells_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from .._results.comparison import Comparison

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
FOR = "#b2182b"
AGAINST = "#2166ac"
NEUTRAL = "#8c8c8c"
MARK = "#d94801"
_MOST_TICKS = 200
_EDGE_INCHES = 0.05
_LONGEST_NAME = 60
_LINE_LETTERS = 28
_is_off_screen = ContextVar("off_screen", default=False)
_CELL_INCHES = 0.26
_GRID_INCHES = 9.0
_LEAST_CELL_INCHES = 0.11


def expect(result: Any, kind: type) -> None:
    if not isinstance(result, kind):
        raise ValueError(f"this plot takes dimscan's {kind.__name__}, not {type(result).__name__}")


@contextmanager
def off_screen() -> Iterator[None]:
    """New figures are unknown to pyplot, so a notebook neither shows nor keeps them. A PDF's text stays editable."""
    import matplotlib

    before = _is_off_screen.set(True)
    try:
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            yield
    finally:
        _is_off_screen.reset(before)


def _new_figure(width: float, height: float, layout: Any = "constrained") -> "Figure":
    if _is_off_screen.get():
        from matplotlib.figure import Figure

        return Figure((width, height), layout=layout)
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout=layout)


def new_axes(ax: "Axes | None", width: float, height: float, *, filling: bool = False) -> "Axes":
    """Axes that are `filling` have all their text inside, and spare the layout a pass over it."""
    if ax is not None:
        return ax
    if not filling:
        return _new_figure(width, height).add_subplot()
    x = _EDGE_INCHES / width
    y = _EDGE_INCHES / height
    return _new_figure(width, height, layout=None).add_axes((x, y, 1 - 2 * x, 1 - 2 * y))


def new_panels(axes: "Sequence[Axes] | None", count: int, across: int, width: float, height: float) -> "list[Axes]":
    """`height` is that of one row of panels."""
    if axes is not None:
        if len(given := list(np.ravel(np.array(axes, object)))) != count:
            raise InputError(f"this plot has {count} panels, but {len(given)} axes were given")
        return given
    down = -(-count // across)
    grid = (figure := _new_figure(width, down * height)).add_gridspec(down, across)
    return [figure.add_subplot(grid[place]) for place in range(count)]


def panel_title(ax: "Axes", comparison: "Comparison", group: tuple[Any, Any], **style: Any) -> None:
    """The data set, unless there is only one and it has no name, and the label column."""
    unnamed = len(set(cells_of(comparison).values())) == 1 and not any(
        "dataset" in description for description in comparison.descriptions.values()
    )
    lines = [textwrap.fill(name, _LINE_LETTERS) for name in shortened(group[unnamed:])]
    ax.set_title("\n".join(lines), fontsize=8, **style, **PLAIN)


def plain_legend(owner: Any, handles: Mapping[str, Any], **style: Any) -> None:
    """The texts are set afterwards, since a legend drops those that start with an underscore."""
    legend = owner.legend(list(handles.values()), ["x"] * len(handles), frameon=False, **style)
    for shown, text in zip(legend.get_texts(), handles, strict=True):
        shown.set(text=text, **PLAIN)


def legend_below(ax: "Axes", handles: Mapping[str, Any]) -> None:
    """The figure grows to make room for it."""
    figure: Any = ax.figure
    width, height = figure.get_size_inches()
    names = shortened(handles)
    across = min(max(int(width / (text_inches(names, 7) + 0.45)), 1), len(names))
    figure.set_size_inches(width, height + 0.16 * -(-len(names) // across))
    named = dict(zip(names, handles.values(), strict=True))
    plain_legend(
        figure, named, loc="outside lower center", ncols=across, fontsize=7, handlelength=1.2, columnspacing=1.4
    )


def shortened(names: Iterable[Any], most: int = _LONGEST_NAME) -> list[str]:
    half = most // 2
    texts = (printable(" ".join(str(name).splitlines())) for name in names)
    return [text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}" for text in texts]


def wrapped(names: Iterable[Any]) -> list[str]:
    """On two lines where they are long. The end is kept, since that is where long names tend to differ."""
    lines = (textwrap.wrap(name, _LINE_LETTERS) or [""] for name in shortened(names))
    return [
        "\n".join([parts[0], "…" + " ".join(parts[1:])[-_LINE_LETTERS:]] if len(parts) > 2 else parts)
        for parts in lines
    ]


def text_inches(names: Iterable[str], points: float) -> float:
    return max((len(line) for name in names for line in name.splitlines()), default=0) * points * 0.62 / 72


def draw_grid(table: pd.DataFrame, ax: "Axes | None", legend: str | None, **style: Any) -> "Axes":
    """A dimensions x classes table, drawn with a row for each class so that their long names read across."""
    rows = shortened(table.columns)
    columns = shortened(table.index)
    longest = max(len(rows), len(columns))
    cell = min(_CELL_INCHES, max(_GRID_INCHES / longest, _LEAST_CELL_INCHES * min(_MOST_TICKS / longest, 1)))
    points = float(np.clip(cell * 50, 5.5, 9))
    step = -(-longest // _MOST_TICKS)
    width = max(cell * len(columns), 1.5)
    height = max(cell * len(rows), 1.5)
    if ax is not None:
        box = ax.get_window_extent()
        points = float(np.clip(min(box.width / len(columns), box.height / len(rows)) * step * 45 / ax.figure.dpi, 4, 9))
    ax = new_axes(ax, width + text_inches(rows, points) + 1.3, height + text_inches(columns, points) + 0.5)
    image = ax.imshow(table.to_numpy().T, aspect="auto", interpolation="nearest", **style)
    ax.set_xticks(range(0, len(columns), step), columns[::step], rotation=90, fontsize=points, **PLAIN)
    ax.set_yticks(range(0, len(rows), step), rows[::step], fontsize=points, **PLAIN)
    ax.tick_params(length=2)
    if legend is None:
        return ax
    clipped = style.get("vmax") is not None and table.abs().max(axis=None) > style["vmax"]
    bar = ax.figure.colorbar(
        image, ax=ax, extend="both" if clipped else "neither", shrink=min(1, 3 / height), pad=0.02, aspect=15
    )
    bar.set_label(legend, fontsize=9)
    bar.ax.tick_params(labelsize=8)
    return ax


def matched_order(strengths: Any, most_dims: int) -> tuple[Any, Any]:
    """Dimensions and classes with the one-to-one matching on the diagonal, strongest first, then the others."""
    from .._results.aggregation import best_matching

    strengths = np.nan_to_num(strengths)
    dims, classes = best_matching(strengths)
    order = np.argsort(-strengths[dims, classes], kind="stable")
    other_dims = np.setdiff1d(np.arange(len(strengths)), dims)
    other_dims = other_dims[np.argsort(-strengths[other_dims].max(axis=1), kind="stable")]
    other_classes = np.setdiff1d(np.arange(strengths.shape[1]), classes)
    return np.append(dims[order], other_dims)[: max(most_dims, len(dims))], np.append(classes[order], other_classes)
