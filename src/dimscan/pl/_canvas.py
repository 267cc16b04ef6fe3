"""What the plots share: axes of a fitting size, and users' names drawn as plain text."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
FOR, AGAINST, NEUTRAL = "#b2182b", "#2166ac", "#8c8c8c"
_MOST_TICKS = 200
_LONGEST_NAME = 60
_CELL_INCHES, _GRID_INCHES, _LEAST_CELL_INCHES = 0.26, 9.0, 0.11


def expect(result: Any, kind: type) -> None:
    if not isinstance(result, kind):
        raise ValueError(f"this plot takes dimscan's {kind.__name__}, not {type(result).__name__}")


def new_axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def shortened(names: Iterable[Any]) -> list[str]:
    half = _LONGEST_NAME // 2
    texts = (" ".join(str(name).splitlines()) for name in names)
    return [text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}" for text in texts]


def text_inches(names: Iterable[str], points: float) -> float:
    return max(map(len, names), default=0) * points * 0.62 / 72


def draw_grid(table: pd.DataFrame, ax: "Axes | None", legend: str, **style: Any) -> "Axes":
    """A dimensions x classes table, drawn with a row for each class so that their long names read across."""
    rows, columns = shortened(table.columns), shortened(table.index)
    longest = max(len(rows), len(columns))
    cell = min(_CELL_INCHES, max(_GRID_INCHES / longest, _LEAST_CELL_INCHES * min(_MOST_TICKS / longest, 1)))
    points, step = float(np.clip(cell * 50, 5.5, 9)), -(-longest // _MOST_TICKS)
    width, height = max(cell * len(columns), 1.5), max(cell * len(rows), 1.5)
    if ax is not None:
        box = ax.get_window_extent()
        points = float(np.clip(min(box.width / len(columns), box.height / len(rows)) * step * 45 / ax.figure.dpi, 4, 9))
    ax = new_axes(ax, width + text_inches(rows, points) + 1.3, height + text_inches(columns, points) + 0.5)
    image = ax.imshow(table.to_numpy().T, aspect="auto", interpolation="nearest", **style)
    ax.set_xticks(range(0, len(columns), step), columns[::step], rotation=90, fontsize=points, **PLAIN)
    ax.set_yticks(range(0, len(rows), step), rows[::step], fontsize=points, **PLAIN)
    ax.tick_params(length=2)
    clipped = "vmax" in style and table.abs().max(axis=None) > style["vmax"]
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
