"""`dimscan.compare`."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, Literal

from ._core.options import Method, Resampling, Selection, embedding_keys
from ._engine.jobs import Failure, Job, Result
from ._engine.sweep import Sweep
from ._inputs.given import several_columns
from ._messages import InputError, cause_of, choose
from ._results.boards import RowKey
from ._results.comparison import Comparison
from ._sources.opening import distinct_files, is_path


def compare(
    data: Any,
    labels: Any,
    *,
    embeddings: str | Iterable[str | None] | None = None,
    embedding: str | None = None,
    errors: Literal["raise", "skip"] = "raise",
    metrics: str | Iterable[str] = Method.metrics,
    n_bins: int | Sequence[int] = Method.n_bins,
    binning: Literal["uniform", "quantile"] = Method.binning,
    split_signs: bool = Method.split_signs,
    directions: bool = Method.directions,
    chance: bool = Resampling.chance,
    n_splits: int = Resampling.n_splits,
    groups: Any = None,
    random_state: int = Resampling.random_state,
    dims: Iterable[Hashable] | None = None,
    dim_names: Sequence[Hashable] | None = None,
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
) -> Comparison:
    """Score many embeddings against many label columns, with one read and one sort of each embedding.

    The keywords that are not listed here are those of `score`, but `chance` is on, since it ranks the leaderboard.

    Parameters
    ----------
    data
        An AnnData or a file; a list of files; or a mapping from names to anything that `score` takes.
    labels
        One or more column names, labels as `score` takes them, or a mapping from names to either.
    embeddings, embedding
        The `obsm` keys to score, or one key. For a single AnnData or file the default is every key that holds
        a numeric table; in a list or mapping it is `X`. With several files and keys, rows are named `<file>:<key>`.
    errors
        With "skip", an embedding or label column that fails is named in a warning and in `failures`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> dimscan.compare({"full": X, "first two": X[:, :2]}, labels).table["above_chance"].idxmax()
    ('full', 'cell_type')
    """
    sweep = Sweep.of(several_columns(labels), locals())
    keys, given = embedding_keys(locals()), embedding if embeddings is None else embeddings
    skips = choose("errors", errors, ("raise", "skip")) == "skip"
    if is_listed := isinstance(data, list | tuple) and all(map(is_path, data)):
        data = {str(path): path for path in distinct_files(data)}
    elif isinstance(data, list | tuple) and len(getattr(data[0], "shape", ())) == 2:
        raise InputError('a list must hold file paths: give other embeddings names, as in {"pca": X1, "scvi": X2}')
    # MuData and anndata's lazy frames are mappings too.
    many = isinstance(data, Mapping) and not hasattr(data, "shape")
    if not ((data if many else True) and keys and sweep.request.columns):
        raise InputError("there is nothing to compare: give at least one embedding and one label column")

    def title(job: Job) -> Hashable:
        own = job.embedding or layer or "X"
        return own if not many else job.data if len(keys) == 1 else f"{job.data}:{own}"

    results, failures = dict[RowKey, tuple[Job, Result]](), dict[RowKey, str]()
    for job, outcome in sweep.run(data if many else {None: data}, keys if many or given is not None or layer else None):
        if not isinstance(outcome, Failure):
            results[title(job), job.labels] = job, outcome
        elif skips:
            for own in product(keys if outcome.scope < 2 else [job.embedding], sweep.request.columns):
                if (lost := Job(job.data, *own))[: outcome.scope] == job[: outcome.scope]:
                    results.pop(key := (title(lost), lost.labels), None)
                    failures.setdefault(key, cause_of(outcome.error))
        elif isinstance(outcome.error, ValueError) and (many or outcome.scope > 1):
            raise InputError(
                f"{job.data if outcome.scope == 1 else title(job)}: {outcome.error}"
            ) from outcome.error.__cause__
        else:
            raise outcome.error

    def description(job: Job) -> dict[str, Any]:
        """Where the user has named the runs, that name stands for the embedding."""
        item, is_named = data[job.data] if many else data, many and not is_listed and len(keys) == 1
        file = {"file": str(item)} if is_path(item) else {}
        return file | {"embedding": job.data if is_named else job.embedding or layer or "X"}

    comparison = Comparison(
        {key: result.scores for key, (_, result) in results.items()},
        {key: result.cell_set for key, (_, result) in results.items()},
        {key: description(job) for key, (job, _) in results.items()},
        failures,
        {key: sweep.origin_of(data[job.data] if many else data, job.embedding) for key, (job, _) in results.items()},
    )
    comparison._report_failures()
    return comparison
