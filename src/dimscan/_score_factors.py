"""`dimscan.score_factors`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

from ._allocator import plain_allocator
from ._core.options import Dimensions, FactorMethod, Grouping, Resources, Selection
from ._engine.attribution import described
from ._engine.backend import checked_client
from ._engine.factors import FACTORS
from ._engine.runners import Runners, scoring_work
from ._inputs.design import design_of
from ._inputs.factors import chosen_kinds, named_factors, read_factors
from ._inputs.needs import MemoryForWork
from ._inputs.not_finite import refuse_not_finite
from ._inputs.prepare import OpenData, prepare
from ._inputs.request import Request
from ._matrices.matrix import Matrix, NotFinite
from ._progress import compile_notice, wanted
from ._results.factors import FactorScores

_BYTES_PER_FACTOR = 40  # and cell, if it is continuous


def score_factors(
    data: Any,
    factors: Any,
    *,
    embedding: str | None = None,
    continuous: Iterable[Hashable] | Hashable = (),
    discrete: Iterable[Hashable] | Hashable = (),
    groups: Any = None,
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
    groups
        Each cell's donor or sample, or the name of such a column. A factor that is constant within groups, such as sex,
        is judged by them and not by cells. They are also looked for among the factors and in the cells' table,
        unless this is False.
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
    given = dict(locals())
    columns = named_factors(factors)
    method = FactorMethod.of(given)
    dimensions = Dimensions.of(given)
    selection = Selection.of(given)
    resources = Resources.of(given)
    kinds = chosen_kinds(columns, method)
    request = Request(columns, selection, resources, groups=groups)
    runners = Runners(checked_client(client), resources)

    def work(matrix: Matrix) -> MemoryForWork:
        scoring = scoring_work(matrix, 1, client)
        return scoring._replace(margin=scoring.margin + _BYTES_PER_FACTOR * len(columns) * matrix.shape[0])

    with compile_notice(wanted(resources.progress)), plain_allocator(resources.max_memory):
        with prepare(OpenData(data, request), embedding, dimensions, work) as (dataset, aligned, budget):
            method.check_columns(dataset.matrix.shape[1])
            varying = read_factors(kinds, request, aligned, budget)
            donors = None if groups is False else aligned.donor_columns(columns)
            design = design_of(varying, aligned.given_groups(), donors, budget)
        try:
            arrays = runners.for_matrix(dataset.matrix).submit(FACTORS, dataset.matrix, [design], method, budget)()
        except NotFinite:
            refuse_not_finite(dataset, [factor.known for factor in varying])
    request.warn_of_likely_mistakes()
    parameters = method.parameters() | dimensions.parameters() | selection.parameters()
    parameters |= {} if groups is None else Grouping(groups).parameters()
    return FactorScores(arrays, dataset.signed_dims(method.split_signs), described(design), parameters)
