"""The short way for two dense embeddings with their cells in one order: Pearson's r from one pass over their rows."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.threads import workers_for

from ..._matrices.dense import DenseMatrix
from ..._matrices.matrix import Matrix
from ..._memory import Budget
from ..._progress import bar
from .blas import pool_for_products

_MOST_COLUMNS = 1024  # of both together
_STRETCH_VALUES = 1 << 19  # that a thread takes at a time
_BYTES_PER_VALUE = 48  # of a stretch: as read, shifted and multiplied
_SAFE_SQUARES = 1e-280, 1e280
_ORIGIN_ROWS = 512


def _in_step(first: Matrix, second: Matrix, height: int) -> Iterator[tuple[Array, Array]]:
    """The same rows of both, although their files may come in chunks of different heights."""
    others = second.row_blocks(height * second.shape[1])
    right = np.empty(0)
    for _, left in first.row_blocks(height * first.shape[1]):
        while len(left):
            if not len(right):
                _, right = next(others)
            count = min(len(left), len(right))
            yield left[:count], right[:count]
            left = left[count:]
            right = right[count:]


@np.errstate(all="ignore")
def _sums(origins: list[Array], *stretches: Array) -> tuple[Array, Array, Array]:
    """Of the values less their origins: the sums and the squares of both sides end to end, and the products."""
    left, right = sides = [stretch.astype(np.float64) for stretch in stretches]
    for side, origin in zip(sides, origins, strict=True):
        side -= origin
    sums = np.concatenate([np.ones(len(side)) @ side for side in sides])
    squares = np.concatenate([np.einsum("ij,ij->j", side, side) for side in sides])
    return sums, squares, left.T @ right


@np.errstate(all="ignore")
def by_rows(first: Matrix, second: Matrix, threads: int, budget: Budget, progress: bool | None) -> Array | None:
    """None where this way does not serve: for wide or sparse matrices, and for constant, extreme or missing values."""
    cells, dims = first.shape
    columns = dims + second.shape[1]
    if not (isinstance(first, DenseMatrix) and isinstance(second, DenseMatrix)) or columns > _MOST_COLUMNS:
        return None
    workers = workers_for(cells * columns // 64, threads)
    needed = first.row_room() + second.row_room() + workers * _STRETCH_VALUES * _BYTES_PER_VALUE
    if budget.room(0, "correlating", needed) < needed:
        return None
    blocks = _in_step(first, second, workers * _STRETCH_VALUES // columns)
    head = next(blocks)
    # Counting from a typical value keeps a large offset from swamping the squares.
    origins = [np.median(rows[:_ORIGIN_ROWS].astype(np.float64), axis=0) for rows in head]
    sums, squares, products = totals = np.zeros(columns), np.zeros(columns), np.zeros((dims, columns - dims))
    with pool_for_products(workers) as pool, bar("correlating", cells, progress) as advance:
        for block in chain([head], blocks):
            for found in pool.map(partial(_sums, origins), *(np.array_split(rows, workers) for rows in block)):
                for total, part in zip(totals, found, strict=True):
                    total += part
            advance(len(block[0]))
    squares -= sums**2 / cells
    if not ((squares > _SAFE_SQUARES[0]) & (squares < _SAFE_SQUARES[1])).all():
        return None
    products -= np.outer(sums[:dims], sums[dims:]) / cells
    lengths = np.sqrt(squares)
    return np.asarray(products / np.outer(lengths[:dims], lengths[dims:])).clip(-1, 1)
