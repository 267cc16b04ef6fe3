"""The two steps of a correlation that NumPy and SciPy are slow at: standardising columns, and a sparse product.

Columns lie end to end: column j has the values from `starts[j]` to `starts[j + 1]`, and is zero in its other cells.
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Array, plain
from .compiling import helper, kernel, prange
from .threads import using_threads, workers_for

_LEAST_EXPONENT = -1000  # so that the scale of the tiniest numbers is still finite
_CACHED_VALUES = 1 << 16


class Standardised(NamedTuple):
    """Columns that are scaled to about 1 and, unless that would fill in their zeros, centred."""

    values: Array
    means: Array  # over all cells; NaN if a value is not finite
    lengths: Array  # the root of the sum of squares about the mean; exactly 0 if the column is constant


class SparseColumns(NamedTuple):
    values: Array
    rows: Array
    starts: Array


def _shares(starts: Array, threads: int) -> Array:
    """The bounds of a stretch of columns for each thread, with about equally many values in each."""
    inner = np.searchsorted(starts, np.arange(1, threads) * starts[-1] // threads)
    return np.array([0, *inner, len(starts) - 1], np.int64)


@kernel
def standardise_columns(shares: Array, values: Array, starts: Array, cells: int, out: Standardised) -> None:
    for share in prange(len(shares) - 1):
        _standardise_columns(shares[share], shares[share + 1], values, starts, cells, out)


@helper
def _standardise_columns(first: int, last: int, values: Array, starts: Array, cells: int, out: Standardised) -> None:
    for column in range(first, last):
        start = starts[column]
        stop = starts[column + 1]
        out.means[column], out.lengths[column] = _standardise(values[start:stop], cells, out.values[start:stop])


@helper
def _standardise(values: Array, cells: int, out: Array) -> tuple[float, float]:
    """The mean and length of what is written to `out`."""
    zeros = cells - len(values)
    low = high = 0.0 if zeros else np.float64(values[0])
    weight = 1.0 / cells
    mean = 0.0
    for i in range(len(values)):
        value = np.float64(values[i])
        low = min(low, value)
        high = max(high, value)
        mean += value * weight
    if not math.isfinite(mean):
        return math.nan, math.nan
    # A power of two rounds nothing, and keeps the squares of huge and tiny numbers in range.
    scale = math.ldexp(1.0, -max(math.frexp(max(-low, high))[1], _LEAST_EXPONENT))
    centre = mean * scale
    shift = 0.0 if zeros else centre
    excess = -zeros * centre  # what rounding has left of the mean, times the cells
    squares = zeros * centre * centre
    for i in range(len(values)):
        value = values[i] * scale
        out[i] = value - shift
        excess += value - centre
        squares += (value - centre) * (value - centre)
    length = 0.0 if low == high else math.sqrt(max(squares - excess * excess * weight, 0.0))
    return centre - shift + excess * weight, length


def standardise(values: Array, starts: Array, cells: int, threads: int) -> Standardised:
    values = plain(values, np.float32 if values.dtype == np.float32 else np.float64)
    count = len(starts) - 1
    out = Standardised(np.empty(len(values)), np.empty(count), np.empty(count))
    workers = workers_for(len(values) // 8, threads)
    with using_threads(workers):
        standardise_columns(_shares(starts, workers), values, starts, cells, out)
    return out


@kernel
def multiply_columns(shares: Array, columns: SparseColumns, cursors: Array, dense: Array, products: Array) -> None:
    for share in prange(len(shares) - 1):
        _multiply_columns(shares[share], shares[share + 1], columns, cursors, dense, products)


@helper
def _multiply_columns(
    first: int, last: int, columns: SparseColumns, cursors: Array, dense: Array, products: Array
) -> None:
    """All columns use one stretch of the dense rows before any goes on to the next, so that it is read from cache."""
    cells, width = dense.shape
    height = max(_CACHED_VALUES // width, 1)
    values, rows, starts = columns
    for bottom in range(height, cells + height, height):
        for column in range(first, last):
            sums = products[column]
            i = cursors[column]
            # Four at a time, since each addition to the sums waits for the one before.
            while i + 4 <= starts[column + 1] and rows[i] < bottom:
                a, b, c, d = dense[rows[i]], dense[rows[i + 1]], dense[rows[i + 2]], dense[rows[i + 3]]
                at_a, at_b, at_c, at_d = values[i], values[i + 1], values[i + 2], values[i + 3]
                for j in range(width):
                    sums[j] += at_a * a[j] + at_b * b[j] + at_c * c[j] + at_d * d[j]
                i += 4
            cursors[column] = i
    for column in range(first, last):
        for i in range(cursors[column], starts[column + 1]):
            for j in range(width):
                products[column, j] += values[i] * dense[rows[i], j]


def sparse_products(columns: SparseColumns, dense: Array, threads: int) -> Array:
    """Sparse columns x dense columns. `dense` is float64 with a row for each cell."""
    cursors = columns.starts[:-1].copy()
    products = np.zeros((len(cursors), dense.shape[1]))
    workers = workers_for(len(columns.values), threads)
    with using_threads(workers):
        multiply_columns(_shares(columns.starts, workers), columns, cursors, plain(dense), products)
    return products
