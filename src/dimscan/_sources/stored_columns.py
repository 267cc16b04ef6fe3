"""Vectors in HDF5 and Zarr, read a piece at a time.

anndata reads an element only whole, as Python strings, and refuses R's missing codes. So the three encodings that
hold labels and names are decoded here, and anndata decodes any other.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan_kernels.arrays import Array

from .._foreign import is_a
from .._matrices.validate import check_codes
from .._memory import Budget
from .._messages import InputError, reading
from .arrays import attribute
from .arrow_tables import from_arrow
from .source import R_MISSING, TEXT_ROWS, Column, Kind, decoded_text

_BYTES_PER_TEXT = 200  # as read, as a Python string, and in an index
Root = Callable[[], AbstractContextManager[Any]]


def is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def read_by_anndata(node: Any) -> Any:
    from anndata import OldFormatWarning
    from anndata.io import read_elem

    with warnings.catch_warnings(action="ignore", category=OldFormatWarning):
        return read_elem(node)


def _decoded(values: Array, missing: Array | None = None) -> Any:
    if Kind.of(values.dtype) is Kind.TEXT:
        return from_arrow(pa.array(values.tolist(), pa.binary(), mask=missing))
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return values if missing is None else from_arrow(pa.array(values, mask=missing))


def read_texts(node: Any, budget: Budget) -> list[Any]:
    """A short vector, such as keys or categories, as Python values."""
    if not is_array(node) and "values" not in node:
        return list(read_by_anndata(node))
    array = node if is_array(node) else node["values"]
    count = array.shape[0] if array.shape else 1
    budget.room(_BYTES_PER_TEXT * count, f"reading the {count:,} names in {node.name}")
    missing = None if is_array(node) else node["mask"][...]
    values = map(decoded_text, np.atleast_1d(array[...]).tolist())
    return (
        list(values)
        if missing is None
        else [None if gone else value for value, gone in zip(values, missing, strict=True)]
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredColumn(Column):
    root: Root
    place: str  # of its array or group; "" if the root is the array
    field: str | None = None  # before anndata 0.7, obs was one array of records
    categories: str | None = None  # where the layouts before anndata 0.8, and SeuratDisk, keep a factor's levels
    budget: Budget

    def _parts(self, root: Any) -> tuple[Any, Any, Any]:
        """The nodes of its values, mask and categories. The values are None if only anndata knows the encoding."""
        node = root[self.place] if self.place else root
        if is_array(node):
            coded = (node.dtype[self.field] if self.field else node.dtype).kind in "iu"
            return node, None, root[self.categories] if coded and self.categories and self.categories in root else None
        encoding = attribute(node, "encoding-type")
        if encoding == "categorical":
            return node["codes"], None, node["categories"]
        return (node["values"], node["mask"], None) if encoding.startswith("nullable-") else (None, None, None)

    @cached_property
    def kind(self) -> Kind:
        with reading(self.path), self.root() as root:
            values, _, categories = self._parts(root)
            if values is None or categories is not None:
                return Kind.OTHER if values is None else Kind.CATEGORY
            return Kind.of(values.dtype[self.field] if self.field else values.dtype)

    def _piece_rows(self) -> int:
        return 8 * TEXT_ROWS  # `_read` takes fewer of text, once it has the file open

    def _read(self, rows: int) -> Iterator[Any]:
        with self.root() as root:
            values, mask, categories = self._parts(root)
            if values is None:
                self.budget.room(_BYTES_PER_TEXT * self.length, f"reading column {self.name!r}")
                yield pd.array(read_by_anndata(root[self.place]))
                return
            if is_a(values, "h5py", "Dataset"):
                from .hdf5 import check_readable

                check_readable(values)
            if tuple(values.shape) != (self.length,):
                raise InputError(f"column {self.name!r} has the shape {values.shape}, for {self.length:,} cells")
            is_text = Kind.of(values.dtype[self.field] if self.field else values.dtype) is Kind.TEXT
            rows = min(rows, TEXT_ROWS) if is_text else rows
            unit = min(values.chunks[0], self.length) if values.chunks else 1  # a chunk is decoded whole
            stride = max(rows // unit, 1) * unit
            if unit > 1:
                each = _BYTES_PER_TEXT // 2 if is_text else 4 * values.dtype.itemsize
                self.budget.room(each * unit, f"reading a chunk of {self.place}")
            levels = None if categories is None else _Levels(read_texts(categories, self.budget))
            for top in range(0, self.length, stride):
                chunk = values[top : top + stride]
                chunk = chunk[self.field] if self.field else chunk
                missing = None if mask is None else mask[top : top + stride].astype(bool)
                for span in (slice(start, start + rows) for start in range(0, len(chunk), rows)):
                    if levels is None:
                        yield _decoded(chunk[span], None if missing is None else missing[span])
                    else:
                        yield levels.decode(chunk[span])
                del chunk


class _Levels:
    """A factor's levels. R allows repeated and missing ones, which pandas does not."""

    def __init__(self, levels: list[Any]) -> None:
        codes, distinct = pd.factorize(pd.Index(levels))
        self._dtype = pd.CategoricalDtype(distinct)
        self._codes = np.append(codes, -1)

    def decode(self, codes: Array) -> pd.Categorical:
        if codes.dtype.kind == "i" and codes.itemsize >= 4:
            codes = np.where(codes == R_MISSING, -1, codes)
        check_codes(codes, len(self._codes) - 1)
        return pd.Categorical.from_codes(self._codes[codes], dtype=self._dtype, validate=False)
