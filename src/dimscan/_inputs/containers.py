"""Recognise what a user passes as a matrix, without importing any library that they have not."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from .dense import DenseMatrix
from .matrix import Matrix
from .precision import precision_of
from .stored import FrameArray, Hdf5Array, OneColumn


def is_a(value: Any, module: str, *classes: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, name) for name in classes))


def is_sparse(value: Any) -> bool:
    return is_a(value, "scipy.sparse", "sparray", "spmatrix")


def from_tensor(tensor: Any) -> Any:
    """A NumPy view of a tensor, or a SciPy matrix of a sparse one. bfloat16 is widened."""
    torch = sys.modules["torch"]
    tensor = tensor.detach().cpu()
    tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    if tensor.layout == torch.strided:
        return tensor.numpy(force=True)
    from scipy import sparse

    entries = tensor.to_sparse_coo().coalesce()
    values = entries.values().float() if entries.dtype == torch.float16 else entries.values()
    return sparse.coo_array((values.numpy(), tuple(entries.indices().numpy())), shape=tuple(tensor.shape))


def _check_axes(shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise ValueError(f"the matrix must be cells x dimensions, but its shape is {tuple(shape)}")


def from_stored(array: Any, chunks: tuple[int, ...] | None) -> DenseMatrix:
    """An array on disk. Without chunks it is stored row by row."""
    _check_axes(array.shape)
    precision = precision_of(array.dtype)
    array = OneColumn(array) if len(array.shape) == 1 else array
    rows, columns = (*chunks, 1)[:2] if chunks else (1, array.shape[1])
    return DenseMatrix(array, [precision] * array.shape[1], (min(rows, array.shape[0]), min(columns, array.shape[1])))


def _from_array(data: Any, precision: str | None = None) -> Matrix:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        data = np.where(data.mask, np.nan, data.data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"the matrix is not rectangular: {error}") from None
    if array.ndim == 0:
        raise ValueError(f"expected a matrix, an AnnData or a file path, not {type(data).__name__}")
    _check_axes(array.shape)
    array = array[:, None] if array.ndim == 1 else array
    if array.dtype == object:
        frame = FrameArray(pd.DataFrame(array))
        return DenseMatrix(frame, frame.precisions)
    if isinstance(data, np.memmap) and array.strides[0] > array.strides[1]:
        return from_stored(array, None)
    return DenseMatrix(array, [precision or precision_of(array.dtype)] * array.shape[1])


def as_matrix(data: Any) -> Matrix:
    if isinstance(data, Matrix):
        return data
    if isinstance(data, pd.Series | pd.DataFrame):
        frame = FrameArray(pd.DataFrame(data)) if not _is_sparse_frame(data) else None
        matrix = DenseMatrix(frame, frame.precisions) if frame else as_matrix(data.sparse.to_coo())
        unnamed = isinstance(data, pd.Series) and data.name is None
        matrix.dim_names = None if unnamed else pd.DataFrame(data).columns
        return matrix
    if is_a(data, "torch", "Tensor"):
        torch = sys.modules["torch"]
        if data.dtype == torch.bfloat16 and data.layout == torch.strided:
            return _from_array(data.detach().cpu().view(torch.int16).numpy(), "bfloat16")
        return as_matrix(from_tensor(data))
    if is_sparse(data):
        from .sparse import SparseMatrix

        _check_axes(data.shape)
        return SparseMatrix.from_scipy(data)
    if is_a(data, "h5py", "Dataset"):
        return from_stored(Hdf5Array(data, keep_open=True), data.chunks)
    if is_a(data, "zarr", "Array"):
        return from_stored(data, data.chunks)
    if is_a(data, "dask.array", "Array"):
        from .dask_arrays import from_dask

        _check_axes(data.shape)
        return from_dask(data)
    if is_a(data, "anndata.abc", "CSRDataset", "CSCDataset"):
        from .._readers.anndata_files import read_matrix

        return read_matrix(data.group, keep_open=True)
    return _from_array(data)


def _is_sparse_frame(data: Any) -> bool:
    if isinstance(data, pd.Series) or data.empty:
        return False
    return all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in set(data.dtypes))
