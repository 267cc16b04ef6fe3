"""`dimscan.compare`."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import product
from typing import Any, Literal

from ._core.options import Method, Resampling, Selection
from ._engine.jobs import Failure, Job, Reach
from ._engine.sweep import Sweep
from ._inputs.given import several_columns
from ._inputs.named_data import NamedData
from ._messages import InputError, cause_of, choose
from ._results.comparison import Comparison
from ._results.identity import Entry
from ._results.joining import comparison_of
from ._results.leaderboards import RowKey


def compare(
    data: Any,
    labels: Any,
    *,
    embeddings: str | Iterable[str | None] | None = None,
    embedding: str | None = None,
    errors: Literal["raise", "skip"] = "raise",
    factors: Any = None,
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
    factors
        As `score_factors` takes them. Each embedding's MIG, modularity and SAP for these join its summaries.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> dimscan.compare({"full": X, "first two": X[:, :2]}, labels).table["above_chance"].idxmax()
    ('full', 'cell_type')
    """
    given = dict(locals())
    sweep = Sweep.of(several_columns(labels), given)
    named = NamedData.of(given)
    items = named.items
    keys = named.keys
    skips = choose("errors", errors, ("raise", "skip")) == "skip"
    if not (items and keys and sweep.request.columns):
        raise InputError("there is nothing to compare: give at least one embedding and one label column")

    def title(job: Job) -> Hashable:
        return named.title(job.data, job.embedding)

    entries: dict[RowKey, Entry] = {}
    failures: dict[RowKey, str] = {}
    for job, outcome in sweep.run(items, None if named.takes_all else keys, with_cell_sets=len(items) > 1):
        if not isinstance(outcome, Failure):
            origin = sweep.origin_of(items[job.data], job.embedding)
            description = named.description(job.data, job.embedding)
            entry = Entry(title(job), job.labels, outcome.scores, outcome.cell_set, description, origin)
            entries[entry.name, entry.labels] = entry
        elif skips:
            for lost in _affected(job, outcome.reach, keys, sweep.request.columns):
                entries.pop((title(lost), lost.labels), None)
                failures.setdefault((title(lost), lost.labels), cause_of(outcome.error))
        elif isinstance(outcome.error, ValueError) and (named.are_many or outcome.reach is not Reach.DATA):
            where = job.data if outcome.reach is Reach.DATA else title(job)
            raise InputError(f"{where}: {outcome.error}") from outcome.error.__cause__
        else:
            raise outcome.error
    comparison = comparison_of(list(entries.values()), failures)
    comparison._report_failures()
    return comparison


def _affected(job: Job, reach: Reach, embeddings: list[str | None], columns: Iterable[Hashable]) -> list[Job]:
    """The jobs that fail along with this one."""
    lost_embeddings = embeddings if reach is Reach.DATA else [job.embedding]
    lost_columns = [job.labels] if reach is Reach.LABELS else columns
    return [Job(job.data, embedding, labels) for embedding, labels in product(lost_embeddings, lost_columns)]
