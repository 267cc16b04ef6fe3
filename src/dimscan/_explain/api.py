"""`dimscan.explain`."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import UNCORRECTED
from dimscan_kernels.circuits.rows import Evaluator
from dimscan_kernels.runtime.threads import workers_for

from .._allocator import plain_allocator
from .._atomic import PathLike, atomic_write
from .._core.options import Dimensions, Model, Resources, Selection, checked_key
from .._inputs.given import one_column
from .._inputs.labels import is_among
from .._inputs.request import Request, refuse_not_finite
from .._inputs.target import Target
from .._matrices.matrix import Matrix
from .._memory import MB
from .._messages import InputError, choose
from .._progress import bar, compile_notice, wanted
from .._sources.opening import is_path
from .explanation import Explanation
from .fit import MIXTURE_SAMPLE, fit, sum_by_class

_BATCH_VALUES = 1 << 19
_BATCH_LEAVES = 1 << 27  # a fraction of a second, so that Ctrl-C is heard
_BYTES_PER_BATCH_VALUE = 48
_BYTES_PER_CELL = 24  # its label, log-odds and masks
_BYTES_PER_LEAF, _BYTES_PER_LEAF_AND_THREAD = 400, 256


def explain(
    data: Any,
    labels: Any,
    *,
    embedding: str | None = None,
    n_components: int = Model.n_components,
    target: Hashable | None = None,
    random_state: int = Model.random_state,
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
    out: PathLike | None = None,
) -> Explanation:
    """Weigh the evidence of each dimension for or against each cell's label.

    Parameters
    ----------
    n_components
        Diagonal Gaussians per class. A class gets at most one for every 20 cells.
    target
        A class to weigh the evidence for in every cell, unlabelled ones included, in place of each cell's own.
    random_state
        Seeds the fit of several components.
    out
        A `.npy` file to stream the values to. `values` is then a read-only memory map of it.

    The other arguments are those of `score`.
    """
    given = locals()
    n_components, random_state = Model.of(given).n_components, Model.of(given).random_state
    if out is not None and is_path(data) and Path(out).expanduser().resolve() == Path(data).expanduser().resolve():
        raise InputError(f"out is the input file, {out}: choose another")
    embedding = None if embedding is None else checked_key("embedding", embedding)
    request = Request(one_column(labels), Selection.of(given), Resources.of(given))
    with compile_notice(wanted(progress)), plain_allocator(request.budget.limit), ExitStack() as stack:
        (name,), opened = request.columns, request.open(data)
        dataset = opened.dataset(embedding, Dimensions.of(given), opened.budget)
        matrix, lineup, (n_cells, n_dims) = dataset.matrix, opened.lineup(dataset), dataset.matrix.shape
        job = f"explaining {n_cells:,} cells x {n_dims:,} dimensions"
        job += " in memory (`out` writes the values to a file)" * (out is None)
        least = n_cells * (_BYTES_PER_CELL + 8 * n_dims * (out is None)) + matrix.row_room() + MB
        with opened.budget.preparing(least, 2 * n_cells + MB, job):
            labelled = lineup.target(name)
            names = key.to_index() if (key := lineup.names(name)) else lineup.numbers()
        request.warn_of_likely_mistakes()
        if labelled.membership is not None:
            raise InputError("explain needs at most one class per cell, but some rows of the 0/1 matrix have several")
        k, sizes = len(labelled.classes), labelled.sizes[: None if labelled.sizes[-1] else -1]
        code = None if target is None else _class_code(labelled.classes, target)
        explained = labelled.codes < k if code is None else lineup.mask
        explained = np.ones(n_cells, bool) if explained is None else explained
        batch, workers = _plan(
            matrix, sizes, n_components, request.threads, partial(opened.budget.room, job=job), least
        )
        advance = stack.enter_context(bar("explaining", 4 * n_cells, progress))

        def batches(chosen: Array, share: int) -> Iterator[tuple[slice, Array, Array]]:
            """(all rows, which of them are chosen, their values)."""
            for start, rows in matrix.row_blocks(batch, chosen):
                own = slice(start, start + len(rows))
                rows = rows if chosen[own].all() else rows[chosen[own]]
                if not np.isfinite(rows).all():
                    refuse_not_finite(dataset, [chosen])
                yield own, chosen[own], rows
                advance(share * (own.stop - start))

        def training() -> Iterator[tuple[Array, Array]]:
            return (
                (labelled.codes[own][chosen], rows) for own, chosen, rows in batches(labelled.scored, 1) if len(rows)
            )

        model = fit(training, sizes, n_dims, n_components, random_state)
        evaluator = Evaluator(model.program(), UNCORRECTED, workers, leave_one_out=True)
        log_odds, totals = np.full(n_cells, np.nan), np.zeros((k + 1, n_dims))
        values = np.empty((n_cells if out is None else 0, n_dims))
        if out is not None:
            file = stack.enter_context(atomic_write(out))
            np.lib.format.write_array_header_1_0(
                file, {"descr": values.dtype.str, "fortran_order": False, "shape": matrix.shape}
            )
        for own, chosen, rows in batches(explained, 3):
            block = values[own] if out is None else np.empty((len(chosen), n_dims))
            weights, codes = block if chosen.all() else np.empty(rows.shape), labelled.codes[own][chosen]
            y = codes if code is None else np.full(len(codes), code)
            log_odds[own][chosen] = evaluator.run(model.magnified(rows), y, weights)[0]
            totals += sum_by_class(np.minimum(codes, k), weights, k + 1)
            if weights is not block:
                block[chosen], block[~chosen] = weights, np.nan
            if out is not None:
                file.write(block.data)
    return Explanation(
        values=values if out is None else np.load(Path(out).expanduser(), mmap_mode="r"),
        log_odds=log_odds,
        labels=_categorical(labelled),
        stored_names=names,
        dims=dataset.dims,
        target=None if code is None else labelled.classes.tolist()[code],
        class_means=totals[:k] / sizes[:k, None],
        model=model,
    )


def _class_code(classes: pd.Index, target: Hashable) -> int:
    found = np.flatnonzero(is_among(classes, [target]))
    return int(found[0]) if len(found) else int(classes.tolist().index(choose("target", target, classes.tolist())))


def _categorical(labelled: Target) -> pd.Categorical:
    return pd.Categorical.from_codes(
        np.where(labelled.codes < len(labelled.classes), labelled.codes, np.int32(-1)), labelled.classes
    )


def _plan(
    matrix: Matrix, sizes: Array, n_components: int, threads: int, room: Callable[..., int], for_cells: int
) -> tuple[int, int]:
    """The values in a batch of rows, and the threads, that fit the budget."""
    (n_cells, n_dims), leaves = matrix.shape, len(sizes) * n_components * (matrix.shape[1] + 8)
    sample = 24 * n_dims * int(np.minimum(sizes, MIXTURE_SAMPLE).sum()) if n_components > 1 else 0
    per_thread = leaves * _BYTES_PER_LEAF_AND_THREAD
    least = for_cells + leaves * _BYTES_PER_LEAF + per_thread + sample
    threads = workers_for(n_cells * leaves // 8, threads)
    spare = room(least, most=least + threads * per_thread) - least + MB
    batch = min(
        _BATCH_VALUES, spare // 2 // _BYTES_PER_BATCH_VALUE, max(_BATCH_LEAVES // leaves, 16 * threads) * n_dims
    )
    return batch, min(threads, 1 + spare // 2 // per_thread)
