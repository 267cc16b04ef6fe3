"""Every column of one matrix against every column of another."""

from dimscan_kernels.arrays import Array

from ..._inputs.request import Request
from ..._inputs.sides import Side
from ..._threads import reading_with
from .by_columns import by_columns
from .by_rows import by_rows


def correlations(
    first: Side, second: Side, rows: Array | None, by_rank: bool, request: Request, progress: bool | None
) -> Array:
    """Dimensions of `first` x those of `second`, in which the cells of `first` are at `rows`."""
    budget = request.budget.part()
    budget.hold(8 * len(first.dataset.dims) * len(second.dataset.dims), "the table of correlations")
    with reading_with(request.threads):
        if rows is None and not by_rank:
            table = by_rows(first.dataset.matrix, second.dataset.matrix, request.threads, budget, progress)
            if table is not None:
                return table
        return by_columns(first, second, rows, by_rank, request.threads, budget, progress)
