"""Where a dense matrix's values lie. A store is immutable, and what it yields is checked by `validate`."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._allocator import release_freed
from .matrix import Picks, as_array, as_index, pick
from .precision import precision_of

_ROWS_IN_CACHE = 1 << 13  # the vectors may be interleaved, as the columns of one row-major array


@dataclass(frozen=True, eq=False, kw_only=True)
class Store(ABC):
    cells: int
    picks: Picks  # which of the stored columns are the matrix's
    precisions: str | Array  # of all stored columns, or of each
    chunks: tuple[int, int] | None = None  # the unit of storage; None in memory
    whole_rows: bool = False  # a plain row-major file, from which whole rows come far faster than parts of rows
    copies: int = 3  # of a piece, while it is read: itself, the one before, and a decoder's or a scratch file's
    path: Any = None  # the file that errors name

    def take(self, columns: Picks) -> Self:
        return replace(self, picks=pick(self.picks, columns))

    def portable(self) -> "Store":
        return self

    @property
    def dask_array(self) -> Any:
        return None

    def by_precision(self) -> dict[str, Picks]:
        """The positions of the columns of each type."""
        everything = range(len(self.picks))
        if isinstance(self.precisions, str):
            return {self.precisions: everything}
        picked = self.precisions[as_index(self.picks)]
        return {name: pick(everything, np.flatnonzero(picked == name)) for name in dict.fromkeys(picked.tolist())}

    @abstractmethod
    def stretches(self, height: int, precision: str) -> Iterator[tuple[int, Any]]:
        """(first row, values) from top to bottom, about `height` rows at a time; masked where values are missing."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SlicedStore(Store):
    """Anything that gives NumPy values for a slice of rows and one of columns; or of rows alone, for a vector."""

    array: Any

    def portable(self) -> Store:
        if not isinstance(self.array, np.ndarray) or self.array.ndim == 1:
            return self
        picked = self.array[:, as_index(self.picks)]
        return SlicedStore(array=picked, cells=self.cells, picks=range(picked.shape[1]), precisions=self.precisions)

    def stretches(self, height: int, precision: str) -> Iterator[tuple[int, Any]]:
        for top in range(0, self.cells, height):
            values = self._read(slice(top, min(top + height, self.cells)))
            if self.chunks:  # Zarr decodes in several threads, and glibc keeps what each has freed
                release_freed(getattr(values, "nbytes", 0))
            yield top, values
            del values

    def _slice(self, key: Any) -> Any:
        return self.array[key]

    def _read(self, rows: slice) -> Any:
        if len(self.array.shape) == 1:
            return self._slice(rows)[:, None]
        if self.chunks is None or self.whole_rows:
            return self._slice((rows, slice(None)))[:, as_index(self.picks)]
        if isinstance(self.picks, range):
            return self._slice((rows, as_index(self.picks)))
        # Scattered columns: each chunk that holds any is read once.
        order = np.argsort(self.picks)
        ascending = self.picks[order]
        groups = np.split(ascending, np.flatnonzero(np.diff(ascending // self.chunks[1])) + 1)
        parts = [self._slice((rows, slice(int(group[0]), int(group[-1]) + 1)))[:, group - group[0]] for group in groups]
        return np.hstack(parts)[:, np.argsort(order)]


@dataclass(frozen=True, eq=False, kw_only=True)
class MappedStore(SlicedStore):
    """A user's memory map, whose pages are let go piece by piece so that they do not pile up in the process."""

    mapping: Any = field(repr=False)

    def _slice(self, key: Any) -> Any:
        self.mapping.madvise(mmap.MADV_DONTNEED)
        return self.array[key]


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnStore(Store):
    """A vector for each column: NumPy's, pandas' or one on disk."""

    vectors: Sequence[Any]

    def portable(self) -> Store:
        picked = [self.vectors[j] for j in self.picks]
        precisions = np.asarray(self.precisions)[as_array(self.picks)]
        return replace(self, vectors=picked, picks=range(len(picked)), precisions=precisions)

    def stretches(self, height: int, precision: str) -> Iterator[tuple[int, Any]]:
        picked = [self.vectors[j] for j in self.picks]
        height = min(height, _ROWS_IN_CACHE)
        for top in range(0, self.cells, height):
            yield top, side_by_side([_numbers(vector[top : top + height]) for vector in picked], precision)


def _numbers(values: Any) -> Array:
    if isinstance(values, np.ndarray):
        return values
    if isinstance(values.dtype, pd.SparseDtype):
        return np.asarray(values)
    precision = precision_of(values.dtype)
    missing = values.isna()
    if "float" in precision:
        return np.asarray(values.to_numpy(precision, na_value=np.nan))
    filled = values.to_numpy(precision, na_value=np.dtype(precision).type(0).item())
    return np.ma.masked_array(filled, missing) if missing.any() else np.asarray(filled)


def side_by_side(columns: Sequence[Array], precision: str) -> Array:
    """Columns of equal length as one block, by their values and with their masks."""
    block = np.stack([np.ma.getdata(column) for column in columns], dtype=precision, casting="safe").T
    if any(isinstance(column, np.ma.MaskedArray) for column in columns):
        return np.ma.masked_array(block, np.stack([np.ma.getmaskarray(column) for column in columns]).T)
    return block
