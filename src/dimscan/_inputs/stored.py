"""Adapters that give frames and files NumPy's slicing. Those for files travel to other processes as paths."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

from .precision import precision_of


class FrameArray:
    """A data frame's values, in runs of columns of one type."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame.infer_objects() if any(dtype == np.dtype(object) for dtype in set(frame.dtypes)) else frame
        self.shape = frame.shape
        dtypes = list(self._frame.dtypes)
        first = {dtype: name for name, dtype in reversed(list(zip(frame.columns, dtypes, strict=True)))}
        known = {dtype: precision_of(dtype, f"column {name!r}") for dtype, name in reversed(first.items())}
        self.precisions = [known[dtype] for dtype in dtypes]
        for j, dtype in enumerate(dtypes):
            if not isinstance(dtype, np.dtype) and "float" not in known[dtype] and self._frame.iloc[:, j].hasnans:
                self.precisions[j] = "float64"

    def narrow(self, start: int, stop: int) -> "FrameArray":
        return FrameArray(self._frame.iloc[:, start:stop].reset_index(drop=True))

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        part, precision = self._frame.iloc[key], self.precisions[key[1].start]
        missing = (
            {}
            if all(isinstance(dtype, np.dtype) for dtype in set(part.dtypes)) or "float" not in precision
            else {"na_value": np.nan}
        )
        return np.asarray(part.to_numpy(dtype=precision, **missing))


def _plain_offset(dataset: Any) -> int | None:
    """Where a matrix begins in its file, if it lies there just as NumPy would hold it."""
    import h5py

    plain = dataset.ndim == 2 and dataset.dtype.kind in "fiu" and dataset.id.get_storage_size() == dataset.nbytes
    return dataset.id.get_offset() if plain and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype) else None


class Hdf5Array:
    """A dataset whose file is open only while it is read, unless the user holds it open."""

    def __init__(self, dataset: Any, *, keep_open: bool) -> None:
        self.shape, self.dtype, self.chunks = dataset.shape, dataset.dtype, dataset.chunks
        self._path, self._name = Path(dataset.file.filename).absolute(), dataset.name
        self._open = dataset if keep_open else None
        self._offset = None if keep_open else _plain_offset(dataset)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_open": None}

    def __getitem__(self, key: Any) -> Array:
        import h5py

        if self._open is not None:
            return np.asarray(self._open[key])
        if self._offset is not None:  # mapping spares a copy, and is let go with the piece
            return np.asarray(np.memmap(self._path, self.dtype, "r", self._offset, self.shape)[key])
        with h5py.File(self._path, "r") as file:
            return np.asarray(file[self._name][key])


@dataclass(frozen=True)
class NpyArray:
    """A `.npy` matrix that is mapped only while it is read, so that its pages do not pile up in the process."""

    path: str
    shape: tuple[int, int]
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        return np.asarray(np.load(self.path, mmap_mode="r").reshape(self.shape)[key])


@dataclass(frozen=True)
class OneColumn:
    """A stored vector as a matrix."""

    vector: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.vector.shape[0], 1

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        return np.asarray(self.vector[key[0]])[:, None]
