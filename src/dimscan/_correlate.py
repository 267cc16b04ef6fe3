"""`dimscan.correlate` and `dimscan.consistency`."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from ._allocator import plain_allocator
from ._core.options import Dimensions, Resources, Selection
from ._engine.correlating import correlations
from ._inputs.dimensions import all_embeddings
from ._inputs.named_data import NamedData
from ._inputs.request import Request
from ._inputs.sides import Side, blaming, open_data, open_side, pair_cells, rows_of_all_pairs
from ._messages import InputError, choose, listing
from ._progress import bar, compile_notice, wanted
from ._results.correlations import Correlations, mean_correlation

_METHODS: tuple[Literal["pearson", "spearman"], ...] = ("pearson", "spearman")


def correlate(
    data: Any,
    other: Any,
    *,
    embedding: str | None = None,
    other_embedding: str | None = None,
    method: Literal["pearson", "spearman"] = "pearson",
    dims: Iterable[Hashable] | None = None,
    other_dims: Iterable[Hashable] | None = None,
    dim_names: Iterable[Hashable] | None = None,
    other_dim_names: Iterable[Hashable] | None = None,
    layer: str | None = None,
    other_layer: str | None = None,
    min_abs: float | None = None,
    match_on: str | None = None,
    n_threads: int | None = None,
    max_memory: float | str | None = None,
    progress: bool | None = None,
) -> Correlations:
    """Correlate each dimension of one matrix with each dimension, or gene, of another matrix of the same cells.

    The keywords that are not listed here are those of `score`.

    Parameters
    ----------
    data, other
        Each is anything that `score` takes. Their cells are matched by name if both have names, and else in order.
    embedding, dims, dim_names, layer
        Which values of `data` to use. The default for an AnnData is `X`.
    other_embedding, other_dims, other_dim_names, other_layer
        The same for `other`.
    min_abs
        Leave out each dimension, of either side, whose absolute value never reaches this.
    method
        "pearson" correlates the values, and "spearman" their ranks.

    Returns
    -------
    Correlations

    Examples
    --------
    >>> X, _ = dimscan.datasets.simulate(n_dims=3)
    >>> dimscan.correlate(X, -X[:, ::-1]).matches()["other"].tolist()
    ['dim_2', 'dim_1', 'dim_0']
    """
    given = dict(locals())
    method = choose("method", method, _METHODS)
    dimensions = Dimensions.of(given)
    with blaming("other"):
        other_dimensions = Dimensions.of(
            {"dims": other_dims, "dim_names": other_dim_names, "layer": other_layer, "min_abs": min_abs}
        )
    resources = Resources.of(given)
    request = Request({}, Selection.of(given), resources)
    with compile_notice(wanted(progress)), plain_allocator(resources.max_memory):
        opened = open_data("data", data, request)
        first = open_side("data", opened, embedding, dimensions)
        other_opened = opened if other is data else open_data("other", other, request)
        second = open_side("other", other_opened, other_embedding, other_dimensions)
        rows = pair_cells(first, second, request).rows
        values = correlations(first, second, rows, method == "spearman", request, progress)
    return Correlations(
        values=values,
        dims=first.dataset.dims,
        other_dims=second.dataset.dims,
        method=method,
        n_cells=first.dataset.cells.count,
        sides=(embedding or layer or "data", other_embedding or other_layer or "other"),
    )


def consistency(
    data: Any,
    *,
    embeddings: str | Iterable[str | None] | None = None,
    embedding: str | None = None,
    method: Literal["pearson", "spearman"] = "pearson",
    dims: Iterable[Hashable] | None = None,
    layer: str | None = None,
    min_abs: float | None = None,
    match_on: str | None = None,
    n_threads: int | None = None,
    max_memory: float | str | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Whether several runs on the same cells, such as the seeds of one model, find the same dimensions.

    `data`, `embeddings` and `embedding` are those of `compare`. The other keywords are those of `correlate`, and apply
    to every run.

    Returns
    -------
    pandas.DataFrame
        Runs x runs, with the mean correlation coefficient, `correlate(...).mcc`, of each two. The diagonal is 1.

    Examples
    --------
    >>> X, _ = dimscan.datasets.simulate()
    >>> float(dimscan.consistency({"seed 0": X, "seed 1": -X[:, ::-1]}).loc["seed 0", "seed 1"].round(6))
    1.0
    """
    given = dict(locals())
    by_rank = choose("method", method, _METHODS) == "spearman"
    resources = Resources.of(given)
    request = Request({}, Selection.of(given), resources)
    with compile_notice(wanted(progress)), plain_allocator(resources.max_memory):
        runs = _open_runs(NamedData.of(given), Dimensions.of(given), request)
        sides = list(runs.values())
        table = np.eye(len(sides))
        with bar("correlating", math.comb(len(sides), 2), progress) as advance:
            for i, j, rows in rows_of_all_pairs(sides, request):
                values = correlations(sides[i], sides[j], rows, by_rank, request, progress=False)
                table[i, j] = table[j, i] = mean_correlation(values)
                advance(1)
    names = pd.Index(list(runs), tupleize_cols=False)
    return pd.DataFrame(table, names, names.copy())


def _open_runs(named: NamedData, dimensions: Dimensions, request: Request) -> dict[Hashable, Side]:
    runs = {}
    for name, data in named.items.items():
        opened = open_data("data" if name is None else str(name), data, request)
        for embedding in all_embeddings(opened.source, opened.budget) if named.takes_all else named.keys:
            title = named.title(name, embedding)
            runs[title] = open_side(str(title), opened, embedding, dimensions)
    if len(runs) < 2:
        raise InputError(f"consistency needs at least two runs, but was given {listing(runs)}")
    return runs
