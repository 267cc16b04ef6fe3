"""`.h5ad` and `.zarr`: only the elements that are scored are read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from .._inputs.containers import as_matrix, from_stored
from .._inputs.matrix import Matrix
from .._inputs.sources import AnnDataLayout, MatrixSource, Source
from .._inputs.stored import Hdf5Array

_NAMES_AT_ONCE = 1 << 14


def _is_array(node: Any) -> bool:
    return hasattr(node, "dtype")


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _decoded(values: Any) -> Any:
    holds_bytes = isinstance(values, np.ndarray) and values.size and isinstance(values.flat[0], bytes)
    return np.array([_text(value) for value in values.flat], object) if holds_bytes else values


def _read(node: Any) -> Any:
    from anndata import OldFormatWarning
    from anndata.io import read_elem

    with warnings.catch_warnings(action="ignore", category=OldFormatWarning):
        return _decoded(read_elem(node))


def read_matrix(node: Any, *, keep_open: bool = False) -> Matrix:
    def lazy(array: Any) -> Any:
        return Hdf5Array(array, keep_open=keep_open) if isinstance(array, h5py.Dataset) else array

    if _is_array(node):
        return from_stored(lazy(node), node.chunks)
    encoding = _text(node.attrs.get("encoding-type") or node.attrs.get("h5sparse_format", ""))
    if encoding.startswith(("csr", "csc")):
        from .._inputs.sparse import SparseMatrix

        cells, dims = node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"]
        arrays = lazy(node["data"]), lazy(node["indices"]), node["indptr"][:]
        return SparseMatrix.from_arrays(*arrays, (int(cells), int(dims)), encoding.startswith("csr"))
    return as_matrix(_read(node))


class StoredAnnData(AnnDataLayout):
    """Before anndata 0.7, obs, var and obsm were record arrays, and categories were kept in uns."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def root(self) -> Iterator[Any]:
        try:
            if self._path.is_dir():
                import zarr

                yield zarr.open(self._path.absolute(), mode="r")
            else:
                with h5py.File(self._path, "r") as file:
                    yield file
        except (OSError, KeyError) as error:
            raise ValueError(f"cannot read {self._path} as AnnData: {error}") from None

    def _names(self, group: str, most: int | None = None) -> Iterator[Any]:
        with self.root() as root:
            node = root[group]
            field = node.dtype.names[0] if _is_array(node) else None
            node = node if field else node[node.attrs["_index"]]
            node = node["values"] if not _is_array(node) and "values" in node else node  # nullable strings
            if not _is_array(node):
                yield np.asarray(_read(node))
                return
            for start in range(0, min(node.shape[0], most or node.shape[0]), _NAMES_AT_ONCE):
                names = node[start : start + (most or _NAMES_AT_ONCE)]
                yield names[field] if field else names

    @cached_property
    def cell_names(self) -> pd.Index | None:
        """In Arrow's storage, a fifth the size of Python strings."""
        import pyarrow as pa

        pieces = [pa.array(names.tolist()).cast(pa.large_string()) for names in self._names("obs")]
        names = pd.Index(pd.arrays.ArrowStringArray(pa.chunked_array(pieces, pa.large_string())))
        self.held += names.nbytes
        return names

    def may_be_numbered(self) -> bool:
        return all(str(_text(names[0])).isdecimal() for names in self._names("obs", 1))

    def _var_names(self) -> pd.Index:
        return pd.Index([_text(name) for names in self._names("var") for name in names.tolist()])

    def _keys(self, group: str) -> list[str]:
        with self.root() as root:
            if group not in root:
                return []
            node = root[group]
            if _is_array(node):
                return list(node.dtype.names[group == "obs" :])
            return [_text(key) for key in node.attrs["column-order"]] if group == "obs" else sorted(node.keys())

    def _obs(self, key: str) -> Any:
        with self.root() as root:
            obs = root["obs"]
            if _is_array(obs):
                values, categories = _decoded(obs[key]), f"uns/{key}_categories"
            elif "categories" in obs[key].attrs:  # anndata 0.7
                values, categories = obs[key][:], f"obs/__categories/{key}"
            else:
                return _read(obs[key])
            if categories in root and values.dtype.kind == "i":
                return pd.Categorical.from_codes(values, np.atleast_1d(_read(root[categories])))
            return values

    def _element(self, group: str, key: str | None) -> Matrix | None:
        with self.root() as root:
            if key is None:
                return read_matrix(root[group]) if group in root and getattr(root[group], "shape", True) else None
            return as_matrix(root[group][key]) if _is_array(root[group]) else read_matrix(root[group][key])


def open_anndata(path: Path) -> Source:
    source = StoredAnnData(path)
    with source.root() as root:
        if _is_array(root):
            return MatrixSource(root, "a Zarr array")
        if "obs" not in root:
            raise ValueError(f"cannot read {path} as AnnData: it has no obs")
    return source
