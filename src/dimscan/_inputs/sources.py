"""Containers of a matrix and, maybe, of label columns and cell names."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from .._messages import choose, listing, warn
from .cell_names import has_names
from .containers import as_matrix, is_a
from .dense import DenseMatrix
from .matrix import Matrix
from .precision import NotNumeric

_PICK_COLUMNS = "To score only the columns with a prefix, such as PC_, give that as the embedding"


class Source(ABC):
    held = 0  # bytes that were read from a file and stay in memory

    @cached_property
    def cell_names(self) -> pd.Index | None:
        return None

    def may_be_numbered(self) -> bool:
        """Whether the cells might be named by row numbers in another order. A file tells from its first name."""
        return has_names(self.cell_names)

    def embeddings(self) -> list[str | None]:
        """What `compare` scores when no embedding is named."""
        return [None]

    @abstractmethod
    def matrix(self, embedding: str | None, layer: str | None) -> Matrix: ...

    @abstractmethod
    def column(self, key: Hashable) -> Any:
        """One value per cell, in this source's order."""


class MatrixSource(Source):
    def __init__(self, data: Any, name: str = "a matrix") -> None:
        self._data, self._name = data, name

    @cached_property
    def cell_names(self) -> pd.Index | None:
        return self._data.index if isinstance(self._data, pd.Series) else None

    def matrix(self, embedding: str | None, layer: str | None) -> Matrix:
        if embedding is not None or layer is not None:
            raise ValueError(f"{self._name} has no embedding or layer {embedding or layer!r}: leave that option out")
        return as_matrix(self._data)

    def column(self, key: Hashable) -> Any:
        raise ValueError(f"{self._name} has no label column {key!r}: pass the labels themselves, or a metadata table")


class TableSource(Source):
    """Columns that are not labels are dimensions; `embedding` picks those that start with it."""

    def __init__(self, frame: pd.DataFrame, label_keys: Sequence[Hashable]) -> None:
        self._frame, self._label_keys = frame, label_keys
        self._keys: list[Hashable] = list(frame.columns)

    @cached_property
    def cell_names(self) -> pd.Index | None:
        return self._frame.index

    def column(self, key: Hashable) -> Any:
        return self._column(choose("label column", key, self._keys)).array

    def _column(self, key: Hashable) -> pd.Series:
        return self._frame[key]

    def _dimensions(self, places: list[int]) -> Matrix:
        return as_matrix(self._frame if len(places) == len(self._keys) else self._frame.iloc[:, places])

    def matrix(self, embedding: str | None, layer: str | None) -> Matrix:
        if layer is not None:
            raise ValueError(f"a table has no layer {layer!r}: leave that option out")
        labels = named_columns(self._keys, self._label_keys)
        places = [j for j, key in enumerate(self._keys) if key not in labels and str(key).startswith(embedding or "")]
        if embedding and not places:
            raise ValueError(
                f"unknown embedding {embedding!r}: no column starts with it; available: {listing(self._keys)}"
            )
        try:
            matrix = self._dimensions(places)
        except NotNumeric as error:
            raise ValueError(f"{error}. {_PICK_COLUMNS}") from None
        if labels and not embedding and isinstance(matrix, DenseMatrix):
            whole = [self._keys[j] for j, kind in zip(places, matrix.precisions, strict=True) if "float" not in kind]
            if 0 < len(whole) < len(places):
                warn(f"columns of whole numbers are scored as dimensions too: {listing(whole, 5)}. {_PICK_COLUMNS}")
        return matrix


def named_columns(keys: Sequence[Hashable], wanted: Sequence[Hashable]) -> set[Hashable]:
    """The columns that `wanted` names, by the rule of `choose`."""
    loose = {str(name).lower() for name in wanted if name not in keys}
    return {key for key in keys if key in wanted or str(key).lower() in loose}


class AnnDataLayout(Source):
    """The rules for AnnData's elements, whether in memory or in a file."""

    @abstractmethod
    def _keys(self, group: str) -> list[str]:
        """The keys of "obs", "obsm" or "layers"."""

    @abstractmethod
    def _element(self, group: str, key: str | None) -> Matrix | None:
        """An element of "obsm" or "layers", or "X" if there is one."""

    @abstractmethod
    def _obs(self, key: str) -> Any: ...

    @abstractmethod
    def _var_names(self) -> pd.Index: ...

    def embeddings(self) -> list[str | None]:
        keys = self._keys("obsm")
        return [*([key for key in keys if key.startswith("X_")] or keys)] or [None]

    def column(self, key: Hashable) -> Any:
        return self._obs(choose("label column", key, self._keys("obs")))

    def matrix(self, embedding: str | None, layer: str | None) -> Matrix:
        if embedding == "X" and embedding not in self._keys("obsm"):
            embedding = None
        if embedding is not None and layer is not None:
            raise ValueError("give an embedding or a layer, not both")
        if embedding is not None:
            matrix = self._element("obsm", choose("embedding", embedding, self._keys("obsm")))
        elif layer is not None:
            matrix = self._element("layers", choose("layer", layer, self._keys("layers")))
        else:
            matrix = self._element("X", None)
        if matrix is None:
            raise ValueError(f"there is no X: name an embedding; available: {listing(self._keys('obsm'))}")
        if embedding is None:
            matrix.dim_names = self._var_names()
        return matrix


class AnnDataSource(AnnDataLayout):
    def __init__(self, adata: Any) -> None:
        self._adata = adata

    @cached_property
    def cell_names(self) -> pd.Index | None:
        return self._adata.obs_names

    def _keys(self, group: str) -> list[str]:
        return [key for key in getattr(self._adata, group) if key is not None]

    def _element(self, group: str, key: str | None) -> Matrix | None:
        element = self._adata.X if key is None else getattr(self._adata, group)[key]
        return None if element is None else as_matrix(element)

    def _obs(self, key: str) -> Any:
        column = self._adata.obs[key]
        return column.array if isinstance(column, pd.Series) else column.to_series().array  # lazily read AnnData

    def _var_names(self) -> pd.Index:
        return self._adata.var_names


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def as_source(
    data: Any, label_keys: Sequence[Hashable] = (), max_memory: int | None = None, *, metadata: bool = False
) -> Source:
    """`label_keys` are the columns that hold labels, should `data` be a table."""
    if isinstance(data, Source):
        return data
    if is_path(data):
        from .._readers.files import open_file

        return open_file(data, label_keys, max_memory, metadata=metadata)
    if is_a(data, "anndata", "AnnData"):
        return AnnDataSource(data)
    if isinstance(data, pd.DataFrame):
        from .._readers.column_roles import indexed_by_cell

        return TableSource(indexed_by_cell(data, label_keys) if metadata else data, label_keys)
    return MatrixSource(data, "the metadata" if metadata else "a matrix")
