"""The error for NaN or infinity in a scored cell."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from dimscan_kernels.arrays import Array

from .._messages import InputError, spelt
from .._sources.source import Dataset


def refuse_not_finite(dataset: Dataset, scored: Sequence[Array]) -> NoReturn:
    """Name the first NaN or infinity in a cell that any of the masks has, and count such cells."""
    wanted = np.logical_or.reduce(scored)
    spoilt = np.zeros(dataset.matrix.shape[0], bool)
    first = None
    for rows, columns, values in dataset.matrix.not_finite():
        if (in_scored := np.flatnonzero(wanted[rows])).size:
            spoilt[rows[in_scored]] = True
            i = in_scored[np.lexsort((rows[in_scored], columns[in_scored]))[0]]
            found = int(columns[i]), int(rows[i]), "NaN" if np.isnan(values[i]) else "infinity"
            first = min(found, first or found)
    if first is None:
        raise InputError("the matrix changed while it was being read")
    column, row, what = first
    raise InputError(
        f"dimension {dataset.dims.tolist()[column]!r} (column {column}) holds {what}, first in row {row}. "
        f"{spoilt.sum():,} of {wanted.sum():,} rows have NaN or infinity: to leave those cells out, give a true/false "
        f"column as {spelt('cells')}"
    )
