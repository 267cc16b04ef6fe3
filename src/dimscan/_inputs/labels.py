"""Labels and 0/1 matrices as users pass them, turned into integer codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

from .containers import as_matrix, from_tensor, is_a, is_sparse

_DIRECT_RANGE = 1 << 16  # integers this close together serve as codes, without hashing
_MOST_LEVELS = 100  # fractional numbers with more levels than this are measurements
_FEW_CELLS = 20


@dataclass(frozen=True)
class Labels:
    """Either `codes` into `classes`, counted from `first` and with `first - 1` for missing, or a CSR `membership`."""

    classes: pd.Index
    index: pd.Index | None = None
    codes: Array | None = None
    first: int = 0
    membership: Any = None
    declared: bool = True  # whether the classes were given, rather than found

    def __len__(self) -> int:
        return int(self.membership.shape[0]) if self.codes is None else len(self.codes)


def as_labels(labels: Any, *, one_hot: bool | None = None) -> Labels:
    """`one_hot` says which of the two forms is expected; None accepts both."""
    if isinstance(labels, Labels):
        return labels
    if is_a(labels, "torch", "Tensor"):
        labels = from_tensor(labels)
    elif is_a(labels, "dask.array", "Array"):
        labels = labels.compute()
    elif is_a(labels, "pyarrow", "Array", "ChunkedArray"):
        labels = labels.to_pandas().array
    if isinstance(labels, list | tuple | range):
        nested = len(labels) and isinstance(labels[0], list | np.ndarray)
        labels = (
            np.array(labels) if nested else pd.Series(np.fromiter(labels, object, len(labels))).infer_objects().array
        )
    shape = getattr(labels, "shape", ())
    if len(shape) not in (1, 2):
        raise ValueError(f"labels must be one value per cell or a 0/1 matrix, not {shape or type(labels).__name__}")
    index = labels.index if isinstance(labels, pd.Series | pd.DataFrame) else None
    if len(labels.shape) == 2 and labels.shape[1] == 1 and not one_hot and not is_sparse(labels):
        column = pd.DataFrame(labels).iloc[:, 0]
        if one_hot is False or not pd.api.types.is_numeric_dtype(column):
            labels = column
    if one_hot is False and len(labels.shape) == 2:
        raise ValueError(f"expected one label per cell, but got a table of shape {labels.shape}")
    return _from_matrix(labels, index) if one_hot or len(labels.shape) == 2 else _from_column(labels, index)


def _from_column(labels: Any, index: pd.Index | None) -> Labels:
    if isinstance(labels.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(labels) if not hasattr(labels, "array") else labels.array
        return Labels(categorical.categories, index, categorical.codes)
    if type(labels) is pd.arrays.NumpyExtensionArray:
        labels = labels.to_numpy()
    if isinstance(labels, np.ma.MaskedArray):
        labels = pd.Series(labels)
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "fiu":
        labels = labels.astype(np.float32 if labels.dtype == np.float16 else labels.dtype.newbyteorder("="), copy=False)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind == "i" and len(labels):
        values = np.asarray(labels)
        low, high = int(values.min()), int(values.max())
        if high - low < min(_DIRECT_RANGE, len(values) // 2) and abs(low) < 2**62:
            return Labels(pd.Index(np.arange(low, high + 1)), index, values, low, declared=False)
    if isinstance(labels, np.ndarray) and labels.dtype.kind == "U":
        import pyarrow as pa

        labels = pd.arrays.ArrowStringArray(
            pa.array(labels.astype(labels.dtype.newbyteorder("="), copy=False))
        )  # spares making a Python string of each
    codes, found = pd.factorize(labels, sort=True)
    classes = pd.Index(np.asarray(found, object).tolist(), tupleize_cols=False)
    _refuse_continuous(classes, int((codes >= 0).sum()))
    return Labels(classes, index, codes, declared=False)


def _refuse_continuous(classes: pd.Index, labelled: int) -> None:
    mostly_distinct = 2 * len(classes) > labelled
    fractional = classes.dtype.kind == "f" and bool((classes != np.floor(classes)).any())
    numbers = mostly_distinct and labelled > _FEW_CELLS and not pd.to_numeric(classes, errors="coerce").hasnans
    if numbers or (fractional and (mostly_distinct or len(classes) > _MOST_LEVELS)):
        raise ValueError(
            f"the labels look continuous: {len(classes)} distinct numbers among {labelled} cells. "
            "Bin them, or make them categorical if they really are classes"
        )


def _from_matrix(target: Any, index: pd.Index | None) -> Labels:
    from scipy import sparse

    try:
        matrix = as_matrix(target)
    except ValueError as error:
        raise ValueError(f"a target matrix must hold 0 or 1, but {error}") from None
    if is_sparse(target):
        membership = sparse.csr_array(target.reshape(matrix.shape), copy=True)
        membership.sum_duplicates()
        membership.eliminate_zeros()
        _refuse_soft(membership.data)
    else:
        counts, columns = [np.zeros(1, np.int64)], []
        for _, rows in matrix.row_blocks(1 << 20):
            places = np.flatnonzero(rows if rows.dtype == bool else rows != 0)
            row, column = np.divmod(places.astype(np.uint32), np.uint32(rows.shape[1]))
            if rows.dtype != bool:
                _refuse_soft(rows[row, column])
            counts.append(np.bincount(row, minlength=len(rows)))
            columns.append(column.view(np.int32))
        indices = np.concatenate(columns)
        membership = sparse.csr_array(
            (np.ones(len(indices), bool), indices, np.concatenate(counts).cumsum()), matrix.shape
        )
    classes = pd.RangeIndex(matrix.shape[1]) if matrix.dim_names is None else matrix.dim_names
    return Labels(classes, index, membership=membership)


def _refuse_soft(stored: Array) -> None:
    if (wrong := stored != 1).any():
        raise ValueError(f"targets must be 0 or 1, but the target matrix holds {stored[wrong][0]}")
