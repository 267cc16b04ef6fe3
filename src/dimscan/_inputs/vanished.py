"""Leave out the dimensions that a model does not use, whose values all stay near zero."""

from dataclasses import replace

import numpy as np

from dimscan_kernels.arrays import Array

from .._matrices.matrix import Matrix, pick
from .._memory import Budget
from .._messages import InputError, spelt
from .._sources.source import Dataset

_MOST_VALUES = 1 << 18  # in a block, which then stays in cache
_NARROW = 64
_BYTES_PER_VALUE = 32


def _reach(matrix: Matrix, budget: Budget) -> Array:
    """Columns x 2: how far each goes above and below zero. NaN is passed over here, and refused when it is scored."""
    from .._matrices.sparse import SparseMatrix

    room = budget.room(matrix.row_room() + _BYTES_PER_VALUE * matrix.shape[1], "finding the vanished dimensions")
    values = min((room - matrix.row_room()) // _BYTES_PER_VALUE, _MOST_VALUES)
    highest = np.full(matrix.shape[1], np.nan)
    lowest = highest.copy()
    if isinstance(matrix, SparseMatrix):
        highest[:] = lowest[:] = 0
        for _, stored in matrix.sparse_rows(values):
            np.fmax.at(highest, stored.indices, stored.data)
            np.fmin.at(lowest, stored.indices, stored.data)
    else:
        for _, rows in matrix.row_blocks(values):
            rows = np.asarray(rows, order="F" if rows.shape[1] < _NARROW else "K")  # NumPy is slow along short rows
            np.fmax(highest, np.fmax.reduce(rows), out=highest)
            np.fmin(lowest, np.fmin.reduce(rows), out=lowest)
    return np.column_stack([highest, -lowest])


def without_vanished(dataset: Dataset, min_abs: float, budget: Budget) -> Dataset:
    reach = _reach(dataset.matrix, budget)
    reaches = ~(reach < min_abs)
    if not reaches.any():
        raise InputError(
            f"no dimension reaches {spelt('min_abs')} {min_abs:g}: the largest absolute value is {reach.max():g}"
        )
    kept = np.flatnonzero(reaches.any(axis=1))
    matrix = dataset.matrix.take(pick(range(len(reaches)), kept))
    return replace(dataset, matrix=matrix, dims=dataset.dims[kept], reaches=reaches)
