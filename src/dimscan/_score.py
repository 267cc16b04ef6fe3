"""`dimscan.score`."""

import sys
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

from ._engine.batch import Batch
from ._engine.options import DEFAULT_METRICS, Method, Resources
from ._engine.run import runner_for
from ._inputs.request import LabelRequest, one_column
from ._progress import compile_notice, wanted
from ._results.scores import Scores


def score(
    data: Any,
    labels: Any,
    *,
    embedding: str | None = None,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    n_bins: int | Sequence[int] = 10,
    binning: Literal["uniform", "quantile"] = "uniform",
    split_signs: bool = False,
    dim_names: Iterable[Hashable] | None = None,
    layer: str | None = None,
    metadata: Any = None,
    cells: Any = None,
    ignore_labels: Iterable[Hashable] | Hashable = (),
    min_cells: int = 1,
    n_threads: int | None = None,
    max_memory: float | str | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> Scores:
    """Score every dimension against every class, one class against the rest.

    Parameters
    ----------
    data
        Cells x dimensions: an array, data frame, sparse matrix, tensor, HDF5, Zarr or Dask array; an AnnData; or
        the path of an `.h5ad`, `.zarr`, `.npy`, Parquet, CSV or TSV file.
    labels
        One label per cell, a cells x classes 0/1 matrix, or the name of a column of `data` or `metadata`.
        Cells are matched by name where both sides have names. Cells with a missing label are left out.
    embedding
        A key of `obsm`; None means `X`. For a table, the prefix of the columns to score.
    metrics
        Any of "SMI", "SPN", "BMMI", "ASC" and "AUROC".
    n_bins, binning
        SMI's bins: one count or one per dimension, of equal width or of equal size.
    split_signs
        Score max(x, 0) and max(-x, 0) as two dimensions, `<name>+` and `<name>-`.
    dim_names
        Names for the dimensions, in place of the data's own.
    layer
        A key of `layers`, to score in place of `X`.
    metadata
        A table or file that holds the label column.
    cells
        A boolean mask of the cells to score, or the name of such a column.
    ignore_labels
        Labels to treat as missing.
    min_cells
        Smaller classes are not scored; their cells still count among the rest.
    n_threads
        None uses Numba's setting, which is every available core.
    max_memory
        A bound on what is allocated, in bytes or as "2GB". None fits what the process may use.
    progress
        None shows a bar for long work on a terminal or in a notebook.
    client
        A Dask client to spread the work over. A Dask array uses the current client, if there is one.

    Raises
    ------
    ValueError
        For any bad value, naming the cause.
    """
    method = Method.checked(metrics, n_bins, binning, split_signs)
    resources = Resources.checked(n_threads, max_memory, progress)
    columns = one_column(labels)
    request = LabelRequest(
        columns,
        metadata=metadata,
        cells=cells,
        ignore_labels=ignore_labels,
        min_cells=min_cells,
        max_memory=resources.max_memory,
    )
    source = request.open(data)
    matrix = request.matrix(source, embedding, layer)
    if client is None and matrix.dask_array is not None and "distributed" in sys.modules:
        with suppress(ValueError):  # there is no current client
            client = sys.modules["distributed"].get_client()
    with compile_notice(wanted(progress)):
        batch = Batch(source, request, method, resources, runner_for(client, resources))
        (scores,) = batch.start(matrix, list(columns), dim_names)()
    request.warn_of_likely_mistakes()
    return scores
