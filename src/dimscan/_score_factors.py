"""`dimscan.score_factors`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from ._allocator import plain_allocator
from ._core.options import Dimensions, FactorMethod, Grouping, Resources, Selection
from ._engine.backend import checked_client
from ._engine.factor_scores import FactorScoring
from ._engine.runners import Runners, scoring_work
from ._inputs.factors import named_factors
from ._inputs.needs import MemoryForWork
from ._inputs.prepare import OpenData, prepare
from ._inputs.request import Request
from ._matrices.matrix import Matrix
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
    dci: bool = FactorMethod.dci,
    random_state: int = FactorMethod.random_state,
    dims: Iterable[Hashable] | None = None,
    dim_names: Iterable[Hashable] | None = None,
    min_abs: float | None = None,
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
    dci, random_state
        Also fit a random forest to each factor, with this seed, for the disentanglement, completeness and
        informativeness (DCI) of Eastwood and Williams.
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
    request = Request(columns, selection, resources, groups=groups)
    scoring = FactorScoring(request, method)
    runners = Runners(checked_client(client), resources)

    def work(matrix: Matrix) -> MemoryForWork:
        needed = scoring_work(matrix, 1, client)
        return needed._replace(margin=needed.margin + _BYTES_PER_FACTOR * len(columns) * matrix.shape[0])

    with compile_notice(wanted(resources.progress)), plain_allocator(resources.max_memory):
        with prepare(OpenData(data, request), embedding, dimensions, work) as prepared:
            design = scoring.design(prepared)
        scores = scoring.score(prepared, design, runners.for_matrix(prepared.dataset.matrix))
    request.warn_of_likely_mistakes()
    grouping = {} if groups is None else Grouping(groups).parameters()
    return replace(scores, parameters=scores.parameters | selection.parameters() | grouping)
