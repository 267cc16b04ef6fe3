"""Arrays of any library, as matrices. They are recognised by type, and anything else is refused."""

import mmap
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._foreign import from_tensor, is_a, is_sparse, is_tensor, type_name
from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix, check_shape
from .._matrices.precision import precision_of
from .._matrices.stores import MappedStore, SlicedStore
from .._memory import Budget
from .._messages import InputError, reading
from .source import decoded_text

_COLUMN_STRETCH = 1 << 16  # rows that are read at a time from a column-major file


def _on_disk(shape: tuple[int, ...], chunks: tuple[int, ...] | None) -> dict[str, Any]:
    """A store's layout. Without chunks it is stored row by row."""
    cells, dims = check_shape(shape)
    rows, columns = (*chunks, 1)[:2] if chunks else (1, dims)
    unit = min(rows, cells), min(columns, dims)
    return {"cells": cells, "picks": range(dims), "chunks": unit, "whole_rows": not chunks}


def from_stored(array: Any, path: Any = None) -> DenseMatrix:
    """An array on disk, with `shape`, `dtype` and `chunks`."""
    copies = 6 if array.chunks else 3  # a chunk is also held compressed and decoded
    layout = _on_disk(array.shape, array.chunks)
    return DenseMatrix(
        SlicedStore(array=array, precisions=precision_of(array.dtype), path=path, copies=copies, **layout)
    )


def _chunks_of_map(array: Array) -> tuple[int, int] | None:
    return (_COLUMN_STRETCH, 1) if array.strides[0] < array.strides[-1] else None


@dataclass(frozen=True)
class _NpyArray:
    """Mapped only while it is read, so that its pages do not pile up in the process."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, int] | None

    def __getitem__(self, key: Any) -> Array:
        return np.asarray(np.lib.format.open_memmap(self.path, mode="r")[key])


def from_npy(path: Path) -> DenseMatrix:
    with reading(path, "a .npy array of numbers"):
        mapped = np.lib.format.open_memmap(path, mode="r")
        check_shape(mapped.shape)
        return from_stored(_NpyArray(path.absolute(), mapped.shape, mapped.dtype, _chunks_of_map(mapped)), path)


def _shared_mapping(array: Array) -> Any:
    """The file mapping under an array, if dropping its pages loses nothing."""
    if not isinstance(array, np.memmap) or array.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner if isinstance(owner, mmap.mmap) else None


def from_numpy(array: Array, budget: Budget, precision: str | None = None) -> DenseMatrix:
    cells, dims = check_shape(array.shape)
    if array.dtype == object:
        budget.hold(8 * array.size, "converting a matrix of Python numbers", meanwhile=8 * array.size)
        array = pd.Series(array.ravel()).infer_objects().to_numpy().reshape(array.shape)
    precision = precision or precision_of(array.dtype)
    mapping = _shared_mapping(array)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.masked_array(np.asarray(array.data), array.mask)
    else:
        array = np.asarray(array).view(np.int16) if precision == "bfloat16" else np.asarray(array)
    if mapping is not None:
        layout = _on_disk(array.shape, _chunks_of_map(array))
        return DenseMatrix(MappedStore(array=array, mapping=mapping, precisions=precision, **layout))
    return DenseMatrix(SlicedStore(array=array, cells=cells, picks=range(dims), precisions=precision))


def _from_tensor(tensor: Any, budget: Budget) -> Matrix:
    torch = sys.modules["torch"]
    if tensor.layout != torch.strided:
        entries = tensor.values() if tensor.layout != torch.sparse_coo else tensor.coalesce().values()
        budget.hold(24 * entries.numel(), "converting a sparse tensor", meanwhile=48 * entries.numel())
    elif tensor.device.type != "cpu":
        budget.hold(tensor.numel() * tensor.element_size(), "copying a tensor to the host")
    if tensor.dtype == torch.bfloat16 and tensor.layout == torch.strided:
        return from_numpy(tensor.detach().cpu().view(torch.int16).numpy(), budget, "bfloat16")
    try:
        values = from_tensor(tensor)
    except TypeError:
        raise InputError(f"a tensor of {tensor.dtype} cannot be scored: convert it with .float()") from None
    return as_matrix(values, budget)


def is_array(value: Any) -> bool:
    """Whether `to_numpy` takes it."""
    return isinstance(value, np.ndarray) or is_tensor(value) or is_a(value, "jax", "Array")


def to_numpy(array: Any) -> Array:
    values: Array = np.asanyarray(from_tensor(array) if is_tensor(array) else array)
    return values


def _from_batches(batches: Sequence[Any], budget: Budget) -> Matrix:
    for number, batch in enumerate(batches):
        if not (is_array(batch) or is_sparse(batch)):
            raise InputError(f"a list of batches must hold arrays or tensors, but item {number} is {type_name(batch)}")
        if tuple(batch.shape[1:]) != tuple(batches[0].shape[1:]):
            raise InputError(
                f"batch {number} has the shape {tuple(batch.shape)}, but the first {tuple(batches[0].shape)}"
            )
    matrices = [as_matrix(batch, budget.part()) for batch in batches if batch.shape[0]]
    job = f"joining {len(batches):,} batches"
    values = sum(matrix.values for matrix in matrices)
    if any(map(is_sparse, batches)):
        from scipy import sparse

        from .._matrices.sparse import from_scipy

        budget.hold(16 * values, job, meanwhile=16 * values)
        checked = [from_scipy(b if is_sparse(b) else sparse.csr_array(to_numpy(b)), budget.part()) for b in batches]
        return from_scipy(sparse.vstack([matrix.in_memory() for matrix in checked], "csr"), budget)
    budget.hold(values * max((matrix.key_size for matrix in matrices), default=0), job)
    if all(map(is_tensor, batches)):
        return _from_tensor(sys.modules["torch"].cat([batch.detach().cpu() for batch in batches]), budget)
    arrays = list(map(to_numpy, batches))
    join = np.ma.concatenate if any(isinstance(array, np.ma.MaskedArray) for array in arrays) else np.concatenate
    return from_numpy(join(arrays), budget)


def _from_list(items: Sequence[Any], budget: Budget) -> Matrix:
    """Batches of rows, rows, or the numbers of one column."""
    if len(items) and len(getattr(items[0], "shape", ())) == 2:
        return _from_batches(items, budget)
    for number, item in enumerate(items):
        if not (isinstance(item, Number | np.bool_ | list | tuple | range) or is_array(item)):
            raise InputError(f"a list must hold numbers, rows or batches, but item {number} is {type_name(item)}")
    rows = [to_numpy(item) if is_array(item) else item for item in items]
    budget.hold(8 * len(rows) * (np.size(rows[0]) if rows else 0), "converting a list")
    try:
        array = np.ma.stack(rows) if any(map(np.ma.is_masked, rows)) else np.array(rows)
    except ValueError:
        raise InputError("the matrix is not rectangular: its rows differ in length") from None
    return from_numpy(array, budget)


def as_matrix(data: Any, budget: Budget) -> Matrix:
    if isinstance(data, np.ndarray):
        return from_numpy(data, budget)
    if is_tensor(data):
        return _from_tensor(data, budget)
    if is_a(data, "jax", "Array"):
        return from_numpy(np.asarray(data), budget)
    if isinstance(data, list | tuple | range):
        return _from_list(data, budget)
    if is_sparse(data):
        from .._matrices.sparse import from_scipy

        return from_scipy(data, budget)
    if is_a(data, "dask.array", "Array"):
        from .._matrices.dask_arrays import from_dask

        return from_dask(data, budget)
    if is_a(data, "h5py", "Dataset") or is_a(data, "zarr", "Array"):
        return from_node(data, budget, held_by_user=True)
    if is_a(data, "anndata.abc", "CSRDataset", "CSCDataset"):
        return from_node(data.group, budget, held_by_user=True)
    raise InputError(f"expected a matrix, a table, an AnnData or a file path, not {type_name(data)}")


def attribute(node: Any, name: str) -> str:
    """The text of an HDF5 or Zarr attribute, or "". R writes it as a list of one."""
    return str(decoded_text(np.ravel(node.attrs.get(name, "")).tolist()[0]))


def sparse_layout(node: Any) -> str | None:
    encoding = (attribute(node, "encoding-type") or attribute(node, "h5sparse_format"))[:3]
    return encoding if encoding in ("csr", "csc") else None


def from_node(node: Any, budget: Budget, path: Any = None, *, held_by_user: bool = False) -> Matrix:
    """An HDF5 or Zarr array, or a group that holds a sparse matrix as anndata writes it."""

    def detached(array: Any) -> Any:
        if not is_a(array, "h5py", "Dataset"):
            return array
        from .hdf5 import Hdf5Array

        return Hdf5Array.of(array, held_by_user=held_by_user)

    if is_a(node, "h5py", "HLObject") and not node:
        raise InputError("the HDF5 file that holds the matrix has been closed")
    path = path or (node.file.filename if is_a(node, "h5py", "HLObject") else node.store_path)
    with reading(path):
        if hasattr(node, "dtype"):
            return from_stored(detached(node), path)
        from .._matrices.sparse import from_arrays

        shape = tuple(node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"])
        arrays = (detached(node[name]) for name in ("data", "indices", "indptr"))
        return from_arrays(*arrays, shape, sparse_layout(node) == "csr", budget, path)  # type: ignore[call-arg]
