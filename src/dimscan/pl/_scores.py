"""Plots of one embedding's scores."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS, strength
from .._core.options import Dimensions, Resources, Selection
from .._messages import choose
from .._results.scores import Scores
from ._canvas import FOR, MARK, NEUTRAL, PLAIN, draw_grid, expect, matched_order, new_axes, plain_legend, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._sources.source import Dataset

MOST_DIMS = 64
ClassRanks = Mapping[str, int]  # each class's place in a figure, by its text


class HeatmapView(NamedTuple):
    """What a heatmap shows."""

    table: pd.DataFrame  # dimensions x classes
    matched: Array  # a (dimension, class) pair of places in the table for each match
    colours: str
    note: str


def heatmap_view(scores: Scores, metric: str, max_dims: int, class_ranks: ClassRanks | None = None) -> HeatmapView:
    """The matched dimensions come in the order of their classes, which by default is from the strongest match down."""
    strengths = strength(metric, scores.matrices[metric])
    dims, classes = matched_order(strengths, max_dims)
    n_matches = min(len(dims), len(classes))
    rows = np.arange(n_matches)
    if class_ranks is not None:
        order = np.argsort([class_ranks[str(name)] for name in scores.classes[classes]], kind="stable")
        classes = classes[order]
        rows = np.flatnonzero(order < n_matches)
        dims[:n_matches] = dims[order[rows]]
    matched = np.column_stack([np.arange(n_matches), rows])
    return HeatmapView(
        scores[metric].iloc[dims, classes],
        matched[~np.isnan(strengths[dims[:n_matches], classes[rows]])],
        "RdBu_r" if METRICS[metric].two_sided else "Blues",
        f"the strongest {len(dims)} of {scores.n_dims:,} dimensions" * (len(dims) < scores.n_dims),
    )


def draw_heatmap(view: HeatmapView, metric: str, vmax: float | None, ax: "Axes | None", legend: str | None) -> "Axes":
    table, matched, colours, note = view
    ax = draw_grid(table, ax, legend, cmap=colours, vmin=0, vmax=1 if METRICS[metric].two_sided else vmax)
    corners = np.array([[-1, 1, 1, -1, -1, np.nan], [-1, -1, 1, 1, -1, np.nan]]) / 2
    outline = (matched.T[..., None] + corners[:, None]).reshape(2, -1)
    ax.plot(*outline, color=MARK, linewidth=min(30 / len(table), 1), scalex=False, scaley=False, clip_on=False)
    ax.set_xlabel(note, fontsize=8)
    return ax


def heatmap(
    scores: Scores,
    metric: str | None = None,
    *,
    max_dims: int = MOST_DIMS,
    vmax: float | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Every class against the dimensions, with LMS's matching outlined on the diagonal.

    Parameters
    ----------
    metric
        By default the first.
    max_dims
        All matched dimensions are shown, then the strongest others up to this many in all.
    vmax
        The top of the colour scale; by default the best score.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = dimscan.pl.heatmap(dimscan.score(*dimscan.datasets.simulate()), "SMI")
    """
    expect(scores, Scores)
    metric = scores.metrics[0] if metric is None else choose("metric", metric, scores.metrics)
    view = heatmap_view(scores, metric, max_dims)
    note = "\n".join(filter(None, [view.note, "outlined: the best one-to-one matching"]))
    return draw_heatmap(view._replace(note=note), metric, vmax, ax, legend=metric)


def _column_values(dataset: "Dataset", column: int, scored: Array) -> Array:
    """One dimension's values in the `scored` cells."""
    from .._inputs.not_finite import refuse_not_finite

    matrix = dataset.matrix.take(range(column, column + 1))
    values = np.concatenate([rows[:, 0].copy() for _, rows in matrix.row_blocks(1 << 20, scored)])[scored]
    if not np.isfinite(values).all():
        refuse_not_finite(dataset, [scored])
    return np.asarray(values)


def dimension(
    data: Any,
    labels: Any,
    dim: Hashable,
    label: Hashable,
    *,
    embedding: str | None = None,
    layer: str | None = None,
    dim_names: Any = None,
    bins: int = 50,
    ax: "Axes | None" = None,
    **selection: Any,
) -> "Axes":
    """The values of one dimension, by name or position, in one class and in the rest, with BMMI's threshold.

    A name from `split_signs`, such as "dim_3-", shows that part of the dimension.
    `data`, `labels` and the keywords, including `metadata`, `cells` and `ignore_labels`, are as in `score`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = dimscan.pl.dimension(*dimscan.datasets.simulate(), "dim_1", "type_1")
    """
    from .._inputs.dimensions import find_dims
    from .._inputs.given import one_column
    from .._inputs.prepare import OpenData, prepare
    from .._inputs.request import Request
    from .._score import score

    for option in selection:
        choose(
            "keyword", option, [known.name for group in (Dimensions, Selection, Resources) for known in group.options()]
        )
    given = selection | {"layer": layer, "dim_names": dim_names}
    request = Request(one_column(labels), Selection.of(given), Resources.of(given))
    with prepare(OpenData(data, request), embedding, Dimensions.of(given)) as (dataset, aligned, _):
        target = aligned.target(*request.columns)
    request.warn_of_likely_mistakes()
    dims = dataset.dims.tolist()
    classes = target.classes.tolist()
    sign = str(dim)[-1:] if dim not in dims and str(dim)[:-1] in map(str, dims) and str(dim)[-1] in "+-" else ""
    dim = str(dim)[:-1] if sign else dim
    (j,) = find_dims([dim], dims)
    c = classes.index(choose("class", label, classes))
    x = _column_values(dataset, j, target.scored)
    member = target.members(c)
    if sign:
        x = np.maximum(x if sign == "+" else -x.astype(np.promote_types(x.dtype, np.float32)), 0)
    scores = score(x, member, metrics="BMMI")
    x = x.astype(float)
    threshold = float(scores.thresholds.iloc[0, 0])

    ax = new_axes(ax, 5.2, 3.2)
    edges = np.histogram_bin_edges(x, bins)
    dim_name, class_name = shortened((f"{dims[j]}{sign}", classes[c]))
    handles: list[Any] = [
        ax.stairs(np.histogram(x[cells], edges)[0] / cells.sum(), edges, fill=True, color=colour, alpha=0.6)
        for cells, colour in ((member, FOR), (~member, NEUTRAL))
    ]
    texts = [f"{class_name} ({member.sum():,})", f"other cells ({(~member).sum():,})"]
    if not np.isnan(threshold):
        handles.append(ax.axvline(threshold, color="black", linestyle="--", linewidth=1))
        texts.append(f"threshold {threshold:.3g}, BMMI {scores['BMMI'].iloc[0, 0]:.2f}")
    ax.set_ylim(top=1.35 * ax.get_ylim()[1])  # room for the legend
    plain_legend(ax, dict(zip(texts, handles, strict=True)), fontsize=8)
    ax.set_xlabel(dim_name, **PLAIN)
    ax.set_ylabel("share of the group's cells")
    ax.spines[["top", "right"]].set_visible(False)
    return ax
