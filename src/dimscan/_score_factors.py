"""`dimscan.score_factors`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

from ._allocator import plain_allocator
from ._core.options import Dimensions, FactorMethod, Resources, Selection, checked_key
from ._engine.backend import Here, Runner, checked_client, client_for
from ._engine.factors import FACTORS
from ._engine.plan import least_memory
from ._inputs.factors import chosen_kinds, named_factors, read_factors
from ._inputs.request import Request, refuse_not_finite
from ._matrices.matrix import NotFinite
from ._progress import compile_notice, wanted
from ._results.factors import Described, FactorScores

_BYTES_PER_FACTOR = 40  # and cell, if it is continuous


def score_factors(
    data: Any,
    factors: Any,
    *,
    embedding: str | None = None,
    continuous: Iterable[Hashable] | Hashable = (),
    discrete: Iterable[Hashable] | Hashable = (),
    n_bins: int | Sequence[int] = FactorMethod.n_bins,
    binning: Literal["uniform", "quantile"] = FactorMethod.binning,
    split_signs: bool = FactorMethod.split_signs,
    dims: Iterable[Hashable] | None = None,
    dim_names: Iterable[Hashable] | None = None,
    layer: str | None = None,
    metadata: Any = None,
    match_on: str | None = None,
    allow_missing: bool = Selection.allow_missing,
    cells: Any = None,
    ignore_labels: Iterable[Hashable] | Hashable = (),
    min_cells: int = Selection.min_cells,
    n_threads: int | None = None,
    max_memory: float | str | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> FactorScores:
    """Find what each dimension is about: cell type, batch, sequencing depth or any other column.

    `data` and the keywords that are not listed here are those of `score`.

    Parameters
    ----------
    factors
        Names of columns of `data` or `metadata`; a table or matrix of cells x factors; or a mapping from names to
        columns. A cell without a value is left out for that factor alone.
    continuous, discrete
        Factors to take so. Otherwise fractions, and whole numbers with over 100 levels, are continuous.
    n_bins, binning
        A dimension's bins for the mutual information: one count or one per dimension, of equal width or of equal size.
    min_cells
        Smaller classes of a factor are pooled into one.

    Returns
    -------
    FactorScores

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> factors = dimscan.score_factors(X, {"type": labels, "depth": 1000 * 2.0 ** X[:, 9]})
    >>> factors.dimensions().loc["dim_9", ["factor", "direction"]].tolist()
    ['depth', '+']
    """
    given, columns = locals(), named_factors(factors)
    method, selection, resources = FactorMethod.of(given), Selection.of(given), Resources.of(given)
    kinds = chosen_kinds(columns, method)
    request = Request(columns, selection, resources)
    client = checked_client(client)
    with compile_notice(wanted(resources.progress)), plain_allocator(resources.max_memory):
        opened = request.open(data)
        budget, key = opened.budget, None if embedding is None else checked_key("embedding", embedding)
        dataset = opened.dataset(key, Dimensions.of(given), budget)
        matrix, lineup, client = dataset.matrix, opened.lineup(dataset), client_for(dataset.matrix, client)
        method.check_columns(matrix.shape[1])
        least, margin = (0, 0) if client else least_memory(matrix, 1)  # a worker has its own budget
        margin += _BYTES_PER_FACTOR * len(columns) * matrix.shape[0]
        with budget.preparing(least, margin, "scoring {:,} cells x {:,} dimensions".format(*matrix.shape)):
            read = read_factors(kinds, request, lineup, budget)
        runner: Runner = Here(resources)
        if client is not None:
            from ._engine.cluster import Cluster

            runner = Cluster(client, resources, 1)
        try:
            arrays = runner.submit(FACTORS, matrix, read, method, budget)()
        except NotFinite:
            refuse_not_finite(dataset, [factor.known for factor in read])
    request.warn_of_likely_mistakes()
    parameters = method.parameters() | selection.parameters()
    described = [Described(own.name, own.classes, own.sizes, own.n_missing) for own in read]
    return FactorScores(arrays, dataset.signed_dims(method.split_signs), described, parameters)
