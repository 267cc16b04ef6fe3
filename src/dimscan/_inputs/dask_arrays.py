"""Dask arrays. Without a cluster they are read chunk by chunk, like a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dimscan_kernels.jit import Array

from .containers import from_stored, is_sparse
from .matrix import Matrix


@dataclass(frozen=True)
class _SparseRows:
    array: Any
    starts: Array

    def read(self, start: int, stop: int) -> Any:
        from scipy import sparse

        return sparse.csr_array(self.array[start:stop].compute())


def from_dask(array: Any) -> Matrix:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    array = array[:, None] if array.ndim == 1 else array
    matrix: Matrix
    if is_sparse(array._meta):
        from .sparse import SparseMatrix

        counts = array.map_blocks(
            lambda part: np.diff(part.tocsr().indptr)[:, None], chunks=(array.chunks[0], 1), meta=np.zeros((0, 0), int)
        )
        starts = np.concatenate([[0], counts.sum(axis=1).compute().cumsum()])
        matrix = SparseMatrix(_SparseRows(array, starts), True, array.shape[0], range(array.shape[1]), array.dtype)
    else:
        matrix = from_stored(array, array.chunksize)
    matrix.dask_array = array
    return matrix
