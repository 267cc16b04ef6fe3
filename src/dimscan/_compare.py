"""`dimscan.compare`."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from ._engine.batch import Batch
from ._engine.options import DEFAULT_METRICS, Method, Resources
from ._engine.run import runner_for
from ._inputs.request import LabelRequest, one_column
from ._inputs.sources import is_path
from ._progress import bar, compile_notice, wanted
from ._results.comparison import Comparison, Key
from ._results.scores import Scores


def _label_columns(labels: Any) -> dict[Hashable, Any]:
    if isinstance(labels, Mapping):
        return dict(labels)
    if isinstance(labels, pd.DataFrame) and not any(map(pd.api.types.is_numeric_dtype, labels.dtypes)):
        return dict(labels.items())
    if isinstance(labels, list | tuple) and labels:
        # Keys never repeat, and labels that can be scored always do.
        keys = all(isinstance(item, str) for item in labels) and len(set(labels)) == len(labels)
        if keys or any(isinstance(item, pd.Series | pd.Categorical | np.ndarray) for item in labels[:100]):
            columns = {name: column for item in labels for name, column in one_column(item).items()}
            if len(columns) < len(labels):
                raise ValueError(
                    "several label columns have the same name, or none: pass a mapping from name to labels"
                )
            return columns
    return one_column(labels)


@contextmanager
def _blaming(name: Hashable) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def compare(
    data: Any,
    labels: Any,
    *,
    embeddings: str | Iterable[str | None] | None = None,
    embedding: str | None = None,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    n_bins: int | Sequence[int] = 10,
    binning: Literal["uniform", "quantile"] = "uniform",
    split_signs: bool = False,
    dim_names: Sequence[Hashable] | None = None,
    layer: str | None = None,
    metadata: Any = None,
    cells: Any = None,
    ignore_labels: Iterable[Hashable] | Hashable = (),
    min_cells: int = 1,
    n_threads: int | None = None,
    max_memory: float | str | None = None,
    progress: bool | None = None,
    client: Any = None,
) -> Comparison:
    """Score many embeddings against many label columns, with one read and one sort of each embedding.

    Parameters
    ----------
    data
        An AnnData or a file; a list of files; or a mapping from names to anything that `score` takes.
    labels
        One or more column names, labels as `score` takes them, or a mapping from names to either.
    embeddings, embedding
        The `obsm` keys to score, or one key. For a single AnnData or file the default is every key that starts
        with `X_`; in a list or mapping it is `X`. With several files and keys, rows are named `<file>:<key>`.

    The other keywords are those of `score`.
    """
    method = Method.checked(metrics, n_bins, binning, split_signs)
    resources = Resources.checked(n_threads, max_memory, progress)
    columns = _label_columns(labels)
    request = LabelRequest(
        columns,
        metadata=metadata,
        cells=cells,
        ignore_labels=ignore_labels,
        min_cells=min_cells,
        max_memory=resources.max_memory,
    )
    if embeddings is not None and embedding is not None:
        raise ValueError("give embeddings or embedding, not both")
    given = embedding if embeddings is None else embeddings
    keys = [given] if given is None or isinstance(given, str) else list(dict.fromkeys(given))
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        data = {str(path): path for path in data}
    elif isinstance(data, list | tuple) and len(getattr(data[0], "shape", ())) == 2:
        raise ValueError('a list must hold file paths: give other embeddings names, as in {"pca": X1, "scvi": X2}')
    many = isinstance(data, Mapping)
    if not many:
        data = {None: request.open(data)}
        keys = data[None].embeddings() if given is None and layer is None else keys
    if not (data and keys and columns):
        raise ValueError("there is nothing to compare: give at least one embedding and one label column")

    def title(name: Hashable, key: str | None) -> Hashable:
        own = key or layer or "X"
        return own if not many else name if len(keys) == 1 else f"{name}:{own}"

    total = len(data) * len(keys)
    runner = runner_for(client, replace(resources, progress=progress if total == 1 else False), total)
    scores: dict[Key, Scores] = {}
    cell_sets: dict[Key, str] = {}
    pending: dict[Hashable, Callable[[], list[Scores]]] = {}
    with compile_notice(wanted(progress)), bar("comparing", total, progress) as advance:

        def collect() -> None:
            for row in list(pending):
                with _blaming(row):
                    scores.update(zip(((row, column) for column in columns), pending.pop(row)(), strict=True))
                advance(1)

        for name, item in data.items():
            with _blaming(name):
                batch = Batch(request.open(item), request, method, resources, runner)
            for key in keys:
                row = title(name, key)
                with _blaming(row):
                    pending[row] = batch.start(request.matrix(batch.source, key, layer), list(columns), dim_names)
                    cell_sets |= {(row, column): batch.cell_set(column) if len(data) > 1 else "" for column in columns}
                if client is None:
                    collect()  # so that only one embedding is held at a time
        collect()
    request.warn_of_likely_mistakes()
    return Comparison(scores, cell_sets)
