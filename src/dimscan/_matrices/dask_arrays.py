"""Dask arrays. Without a cluster they are read chunk by chunk, like a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._foreign import is_sparse, type_name
from .._memory import Budget
from .._messages import InputError
from .dense import DenseMatrix
from .matrix import Matrix, as_index, check_shape
from .precision import precision_of
from .stores import SlicedStore
from .validate import check_block

_COPIES = 8  # a piece can straddle chunks, and each of Dask's threads holds one with what it was made from


def _admitted(block: Any, *, sizes: Any, precision: str, dense: bool, block_id: tuple[int, ...] = ()) -> Any:
    """Runs in the graph, since Dask's slicing and joining would hide a block of the wrong size or type."""
    if not (isinstance(block, np.ndarray) if dense else is_sparse(block)):
        raise InputError(f"a block of the Dask array is {type_name(block)}, which is not what the array declares")
    if np.ma.is_masked(block):
        raise InputError("the Dask array has masked values: fill them, with NaN where they are missing")
    check_block(block, tuple(axis[place] for axis, place in zip(sizes, block_id, strict=True)), precision)
    if dense:
        return np.asarray(block)
    from scipy import sparse

    from .sparse import from_scipy

    # Dask before 2025.2 can join SciPy's matrices, but not its arrays.
    return sparse.csr_matrix(from_scipy(block, Budget()).in_memory())


@dataclass(frozen=True, eq=False, kw_only=True)
class _DaskStore(SlicedStore):
    def _slice(self, key: Any) -> Any:
        return self.array[key].compute()

    @property
    def dask_array(self) -> Any:
        return self.array[:, as_index(self.picks)]


@dataclass(frozen=True, eq=False)
class _SparseRows:
    dask_array: Any
    starts: Array

    def read(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        rows = self.dask_array[start:stop].compute().tocsr()
        return rows.data, rows.indices, rows.indptr


def from_dask(array: Any, budget: Budget) -> Matrix:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    cells, dims = check_shape(array.shape)
    precision = precision_of(array.dtype)
    dense = not is_sparse(array._meta)
    if dense:
        meta = np.empty((0,) * array.ndim, array.dtype)
    else:
        from scipy import sparse

        meta = sparse.csr_matrix((0, 0), dtype=array.dtype)
    array = array.map_blocks(_admitted, sizes=array.chunks, precision=precision, dense=dense, meta=meta)
    array = array[:, None] if array.ndim == 1 else array
    if dense:
        layout = {"chunks": array.chunksize, "copies": _COPIES}
        return DenseMatrix(_DaskStore(array=array, cells=cells, picks=range(dims), precisions=precision, **layout))
    from .sparse import SparseMatrix

    budget.hold(8 * cells, f"counting the values in {cells:,} rows", meanwhile=16 * cells)
    counts = array.map_blocks(
        lambda part: np.diff(part.indptr)[:, None], chunks=(array.chunks[0], 1), meta=np.zeros((0, 0), int)
    )
    starts = np.append(0, counts.sum(axis=1).compute().cumsum())
    chunk = int(np.diff(starts[np.cumsum([0, *array.chunks[0]])]).max())
    return SparseMatrix(_SparseRows(array, starts), True, (cells, dims), range(dims), precision, chunk=2 * chunk)
