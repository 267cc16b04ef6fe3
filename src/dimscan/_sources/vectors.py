"""Labels and masks as users pass them: one value per cell, in any library's container."""

from collections.abc import Hashable
from contextlib import nullcontext
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from .._foreign import is_a, is_sparse, is_tensor
from .._memory import Budget
from .arrays import is_array, to_numpy
from .elements import is_lazy_frame
from .frames import LazyColumn, coordinate_columns, frame_cells, joined_frames
from .source import Cells, Column, held_column, index_column

_PLAIN = (np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)


def shape_of(given: Any) -> tuple[Any, ...]:
    """() for anything that is not a known container."""
    if isinstance(given, _PLAIN):
        return tuple(given.shape)
    if isinstance(given, list | tuple | range):
        nested = len(given) and (isinstance(given[0], list) or (is_array(given[0]) and np.ndim(given[0])))
        return (len(given), *shape_of(given[0])) if nested else (len(given),)
    if is_a(given, "pyarrow", "Array", "ChunkedArray"):
        return (len(given),)
    known = (
        isinstance(given, pd.DataFrame)
        or is_array(given)
        or is_sparse(given)
        or is_lazy_frame(given)
        or is_a(given, "polars", "Series", "DataFrame")
        or is_a(given, "pyarrow", "Table")
        or is_a(given, "xarray", "DataArray")
        or is_a(given, "dask.array", "Array")
        or is_a(given, "h5py", "Dataset")
        or is_a(given, "zarr", "Array")
    )
    return tuple(given.shape) if known else ()


def name_of(given: Any) -> Hashable | None:
    carries = isinstance(given, pd.Series) or is_a(given, "polars", "Series") or is_a(given, "xarray", "DataArray")
    return given.name if carries and given.name != "" else None


def joined_batches(given: Any, n_cells: int) -> Any:
    """A list of batches as one array; a list of rows, and anything else, as it is."""
    if not isinstance(given, list | tuple) or len(given) == n_cells:
        return given
    if not all(not isinstance(batch, tuple) and shape_of(batch) for batch in given) or sum(map(len, given)) != n_cells:
        return given
    if not all(isinstance(batch, list) or is_array(batch) for batch in given):
        batches = [batch if isinstance(batch, pd.Series | pd.DataFrame) else pd.Series(batch) for batch in given]
        return joined_frames(batches)
    if all(isinstance(batch, list) for batch in given):
        return [label for batch in given for label in batch]
    return np.concatenate([to_numpy(batch) for batch in given])


def _from_list(items: Any, budget: Budget) -> Any:
    budget.hold(8 * len(items), "converting a list of labels", meanwhile=32 * len(items) * isinstance(items, range))
    if any(map(is_array, items[:1])):  # tensors of one value, which are equal only to themselves
        items = [item.item() if is_array(item) else item for item in items]
    values = np.fromiter(items, object, len(items))
    if not isinstance(next(iter(items), None), Number | np.bool_):
        return values
    budget.room(48 * len(items), "converting a list of labels")
    return pd.Series(values).infer_objects().to_numpy()


def _values(given: Any, budget: Budget) -> Any:
    if isinstance(given, pd.Series | pd.Index):
        given = given.array
    if type(given) is pd.arrays.NumpyExtensionArray:
        return given.to_numpy()
    if isinstance(given, list | tuple | range):
        return _from_list(given, budget)
    if is_a(given, "dask.array", "Array"):
        budget.hold(0 if np.isnan(given.nbytes) else given.nbytes, "computing the labels")
        return given.compute()
    if is_sparse(given) or (is_tensor(given) and given.is_sparse):
        return (given.to_dense().numpy() if is_tensor(given) else given.toarray()).ravel()
    return to_numpy(given) if is_array(given) else given


def _column(given: Any, name: Hashable, budget: Budget) -> Column:
    if isinstance(given, _PLAIN):
        return held_column(name, _values(given, budget))
    if is_a(given, "polars", "Series") or is_a(given, "pyarrow", "Array", "ChunkedArray"):
        import pyarrow as pa

        from .arrow_tables import HeldTable, arrow_source

        array = given.to_arrow() if is_a(given, "polars", "Series") else given
        return arrow_source(HeldTable(pa.table([array], [str(name)])), "").cells.columns[0]
    if is_a(given, "h5py", "Dataset") or is_a(given, "zarr", "Array"):
        from .stored_columns import StoredColumn

        return StoredColumn(name=name, length=given.shape[0], root=partial(nullcontext, given), place="", budget=budget)
    if is_a(given, "xarray", "DataArray"):
        return LazyColumn(name=name, length=len(given), vector=given)
    return held_column(name, _values(given, budget))


def vector_cells(given: Any, name: Hashable, title: str, budget: Budget) -> Cells:
    """A table whose first column is `given`, which has the shape (N,) or (N, 1), with its index if it has one."""
    if isinstance(given, pd.Series):
        return Cells(title, len(given), (_column(given, name, budget), index_column(given.index)))
    if isinstance(given, pd.DataFrame) or is_lazy_frame(given):
        return frame_cells(given, title)
    if is_a(given, "polars", "DataFrame") or is_a(given, "pyarrow", "Table"):
        given = given[given.schema.names()[0]] if is_a(given, "polars", "DataFrame") else given.column(0)
    elif len(shape_of(given)) == 2 and not is_sparse(given):
        given = [row[0] for row in given] if isinstance(given, list | tuple) else given[:, 0]
        given = np.asarray(given).ravel() if isinstance(given, np.matrix) else given
    column = _column(given, name, budget)
    return Cells(
        title, column.length, (column, *(coordinate_columns(given) if is_a(given, "xarray", "DataArray") else ()))
    )
