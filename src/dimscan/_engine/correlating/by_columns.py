"""The way that serves any two matrices: by blocks of whole columns.

One side is *held* in memory as float64, or as many of its columns at a time as fit. The other is *streamed* past it, a
few columns at a time. Spearman's correlation is Pearson's on the ranks.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dimscan_kernels.arrays import Array
from dimscan_kernels.correlation import SparseColumns, sparse_products, standardise
from dimscan_kernels.order.ranks import rank_columns
from dimscan_kernels.threads import workers_for

from ..._inputs.sides import Side, refuse_not_finite
from ..._matrices.matrix import Block, Matrix, NotFinite, Picks, Reading, as_index, spans
from ..._matrices.precision import working_type
from ..._matrices.sparse import SparseMatrix
from ..._matrices.validate import csr_view
from ..._memory import MB, Budget
from ..._progress import bar
from .blas import pool_for_products

_PART_VALUES = 1 << 24  # that are standardised at a time
_BYTES_PER_PART_VALUE = 64  # sorted, ranked, standardised and reordered, beside the part before
_BYTES_PER_DENSE_VALUE = 8  # that is held
_BYTES_PER_SPARSE_VALUE = 48  # with its index, as read, joined, reordered and turned
_SORT_TABLES = 2 * MB


class _Columns(NamedTuple):
    """Some standardised columns of a matrix."""

    places: Picks
    values: Any  # columns x cells, dense or sparse
    means: Array
    lengths: Array


class _Plan(NamedTuple):
    held_columns: int  # at a time
    part_values: int
    reading: Reading


def _is_sparse(matrix: Matrix) -> bool:
    return isinstance(matrix, SparseMatrix)


def _plan(held: Matrix, streamed: Matrix, threads: int, budget: Budget) -> _Plan:
    """Memory beyond the least goes first to the held side, since the other is read once for each strip of it."""
    cells, dims = held.shape
    value_bytes = _BYTES_PER_SPARSE_VALUE if _is_sparse(held) else _BYTES_PER_DENSE_VALUE
    column_bytes = value_bytes * max(held.longest, 1)
    whole_bytes = max(value_bytes * held.values, column_bytes)
    least_part = max(held.longest, streamed.longest) + dims
    least_reading = max(held.least_room(), streamed.least_room())
    least = column_bytes + _BYTES_PER_PART_VALUE * least_part + least_reading + 16 * cells + _SORT_TABLES
    job = f"correlating {dims:,} with {streamed.shape[1]:,} dimensions of {cells:,} cells"
    spare = budget.room(least, job, least + 256 * (held.values + streamed.values)) - least
    held_bytes = min(whole_bytes, column_bytes + 3 * spare // 4)
    spare -= held_bytes - column_bytes
    part_values = least_part + min(spare // 2 // _BYTES_PER_PART_VALUE, _PART_VALUES)
    room = least_reading + spare - _BYTES_PER_PART_VALUE * (part_values - least_part)
    held_columns = dims if held_bytes == whole_bytes else held_bytes // column_bytes
    return _Plan(held_columns, part_values, Reading(room, threads, threads, False, None))


@dataclass(frozen=True)
class _Reader:
    by_rank: bool
    plan: _Plan

    def parts(self, side: Side, matrix: Matrix) -> Iterator[_Columns]:
        """Of `matrix`, which is some or all of the side's."""
        try:
            with closing(matrix.blocks(self.plan.reading)) as blocks:
                for block in blocks:
                    # A column costs its values, and its products with the held columns.
                    costs = block.starts + self.plan.held_columns * np.arange(len(block.starts))
                    for first, stop in spans(costs, self.plan.part_values):
                        yield self._standardised(_part_of(block, first, stop), matrix.shape[0])
                    del block  # before the next is read
        except NotFinite:
            refuse_not_finite(side)

    def _standardised(self, block: Block, cells: int) -> _Columns:
        threads = self.plan.reading.threads
        numbers = block.bits.view(working_type(block.precision))
        if self.by_rank:
            numbers, _, are_finite = rank_columns(numbers, block.starts, cells, threads)
            if not are_finite:
                raise NotFinite
        values, means, lengths = standardise(numbers, block.starts, cells, threads)
        if np.isnan(means).any():
            raise NotFinite
        values = values.reshape(-1, cells) if block.rows is None else csr_view(values, block.rows, block.starts, cells)
        return _Columns(block.places, values, means, lengths)


def _part_of(block: Block, first: int, stop: int) -> Block:
    stored = slice(block.starts[first], block.starts[stop])
    rows = None if block.rows is None else block.rows[stored]
    starts = block.starts[first : stop + 1] - block.starts[first]
    return Block(block.places[first:stop], block.precision, block.bits[stored], starts, rows)


def _joined(parts: Iterator[_Columns], matrix: Matrix, rows: Array | None, for_sparse: bool) -> _Columns:
    """All columns of `matrix`, in the order of `rows`. A sparse product needs each cell's values side by side."""
    cells, dims = matrix.shape
    means = np.empty(dims)
    lengths = np.empty(dims)
    sparse_parts = []
    dense = None if _is_sparse(matrix) else np.empty((dims, cells), order="F" if for_sparse else "C")
    for part in parts:
        places = as_index(part.places)
        means[places] = part.means
        lengths[places] = part.lengths
        if dense is None:
            sparse_parts.append(part.values if rows is None else part.values[:, rows])
        else:
            dense[places] = part.values if rows is None else part.values.take(rows, axis=1)
    return _Columns(range(dims), sparse.vstack(sparse_parts).tocsc() if dense is None else dense, means, lengths)


def _dense_products(first: Array, second: Array, threads: int) -> Array:
    # Each thread makes a whole table of products. Together they must not outgrow the values by much.
    workers = min(workers_for(first.size // 64, threads), 1 + 4 * first.shape[1] // len(second))
    with pool_for_products(workers) as pool:
        shares = (np.array_split(values, workers, axis=1) for values in (first, second))
        return np.asarray(sum(pool.map(lambda left, right: left @ right.T, *shares)))


def _products(streamed: Any, held: Any, threads: int) -> Array:
    if sparse.issparse(held):
        return np.asarray((streamed @ held.T).toarray())
    if sparse.issparse(streamed):
        columns = SparseColumns(streamed.data, streamed.indices, streamed.indptr.astype(np.int64))
        return sparse_products(columns, held.T, threads)
    return _dense_products(streamed, held, threads)


def _pearson(streamed: _Columns, held: _Columns, threads: int) -> Array:
    products = _products(streamed.values, held.values, threads)
    products -= held.values.shape[1] * np.outer(streamed.means, held.means)
    lengths = np.outer(streamed.lengths, held.lengths)
    return np.asarray(np.divide(products, lengths, out=np.zeros_like(products), where=lengths > 0)).clip(-1, 1)


def by_columns(
    first: Side, second: Side, rows: Array | None, by_rank: bool, threads: int, budget: Budget, progress: bool | None
) -> Array:
    """A dense side is held rather than a sparse one, and else the narrower."""
    held, streamed = sorted((first, second), key=lambda side: (_is_sparse(side.dataset.matrix), len(side.dataset.dims)))
    if rows is not None and held is first:
        rows = np.argsort(rows)
    held_matrix = held.dataset.matrix
    streamed_matrix = streamed.dataset.matrix
    plan = _plan(held_matrix, streamed_matrix, threads, budget)
    reader = _Reader(by_rank, plan)
    table = np.empty((streamed_matrix.shape[1], held_matrix.shape[1]))
    with bar("correlating", table.size, progress) as advance:
        for left in range(0, held_matrix.shape[1], plan.held_columns):
            right = min(left + plan.held_columns, held_matrix.shape[1])
            strip = held_matrix.take(range(left, right))
            columns = _joined(reader.parts(held, strip), strip, rows, _is_sparse(streamed_matrix))
            for part in reader.parts(streamed, streamed_matrix):
                found = _pearson(part, columns, threads)
                table[as_index(part.places), left:right] = found
                advance(found.size)
            del columns  # before the next strip is read
    return table.T if held is first else table
