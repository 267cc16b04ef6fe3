"""`dimscan.score`."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

from ._core.options import Method, Resampling, Selection
from ._engine.sweep import Sweep
from ._inputs.given import one_column
from ._results.scores import Scores


def score(
    data: Any,
    labels: Any,
    *,
    embedding: str | None = None,
    metrics: str | Iterable[str] = Method.metrics,
    n_bins: int | Sequence[int] = Method.n_bins,
    binning: Literal["uniform", "quantile"] = Method.binning,
    split_signs: bool = Method.split_signs,
    directions: bool = Method.directions,
    chance: bool | None = None,
    n_splits: int = Resampling.n_splits,
    groups: Any = None,
    random_state: int = Resampling.random_state,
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
) -> Scores:
    """Score every dimension against every class, one class against the rest.

    Parameters
    ----------
    data
        Cells x dimensions: an array, data frame, sparse matrix, tensor, HDF5, Zarr or Dask array, or a list of
        batches; an AnnData or MuData; or the path of an `.h5ad`, `.h5mu`, `.zarr`, `.npy`, Parquet, CSV or TSV file.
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
    directions
        False leaves out the directions, their AUROC, the thresholds and the mark of collapsed SMI. SMI alone then needs
        no sort, and is about three times as fast.
    chance
        Also score shuffled labels, for `estimates()` and `matches()`. None does so if `groups` is given.
    n_splits
        Error bars and held-out summaries from this many splits of the cells into halves, such as 20.
    groups
        Each cell's donor or sample, or the name of such a column. Labels are then shuffled between the groups if they
        belong to those, and else within them, and a split keeps each group whole. None takes a column with a name like
        `donor` or `sample_id`, if the labels belong to its groups. False takes every cell as independent.
    random_state
        Seeds the shuffles and the splits.
    dims
        The dimensions to score, by name or position, or as a boolean mask.
    dim_names
        Names for the dimensions, in place of the data's own; or the name of a column of `var` that holds them.
    min_abs
        Leave out each dimension, or with `split_signs` each direction, whose absolute value never reaches this.
    layer
        A key of `layers`, to score in place of `X`.
    metadata
        A table or file that holds the label column.
    match_on
        The column that identifies cells, in `data`, in `metadata` or in both. By default it is found by its values.
        If `metadata` has a row for each donor, name the column of donors that both have.
    allow_missing
        Count cells that have no row among the labels as unlabelled, rather than refuse them.
    cells
        A boolean mask of the cells to score, or the name of such a column.
    ignore_labels
        Labels to treat as missing.
    min_cells
        Smaller classes are not scored; their cells still count among the rest.
    n_threads
        None uses Numba's setting, which is every available core.
    max_memory
        A bound on the growth of the process, in bytes or as "2GB". None fits what the process may use.
    progress
        None shows a bar for long work on a terminal or in a notebook.
    client
        A Dask client to spread the work over. A Dask array uses the current client, if there is one.

    Returns
    -------
    Scores

    Raises
    ------
    ValueError
        For any bad value, naming the cause.

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> dimscan.score(X, labels).matches("SMI").loc["type_1", ["dim", "direction"]].tolist()
    ['dim_1', '-']
    """
    if chance is None:
        chance = groups is not None and groups is not False
    return Sweep.of(one_column(labels), locals()).score_one(data, embedding)  # each option is taken by its name
