"""From a call's arguments to validated targets: which label columns, for which cells."""

import operator
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

from .._messages import listing, warn
from .cell_names import has_names, match_rows
from .containers import from_tensor, is_a
from .labels import Labels, as_labels
from .matrix import Matrix
from .sources import Source, TableSource, as_source
from .target import Selection, Target, is_among, make_target


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or np.ndim(value) or operator.index(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return operator.index(value)


@lru_cache(maxsize=8)
def _default_names(count: int) -> pd.Index:
    return pd.Index([f"dim_{j}" for j in range(count)])


def name_dimensions(matrix: Matrix, dim_names: Any) -> pd.Index:
    if dim_names is None:
        return _default_names(matrix.shape[1]).view() if matrix.dim_names is None else matrix.dim_names
    names = pd.Index([dim_names] if isinstance(dim_names, str) else list(dim_names), tupleize_cols=False)
    if len(names) != matrix.shape[1]:
        raise ValueError(f"{len(names)} dimension names were given for {matrix.shape[1]} dimensions")
    return names


def one_column(labels: Any) -> dict[Hashable, Any]:
    """Labels under the name that results carry: a key, a Series' name, or "labels"."""
    name = labels if isinstance(labels, str) else labels.name if isinstance(labels, pd.Series) else None
    return {"labels" if name is None else name: labels}


class LabelRequest:
    """Label columns by name, each a key or the values themselves, and the options that select cells."""

    def __init__(
        self,
        columns: Mapping[Hashable, Any],
        *,
        metadata: Any = None,
        cells: Any = None,
        ignore_labels: Any = (),
        min_cells: int = 1,
        keep_unused: bool = False,
        max_memory: int | None = None,
    ) -> None:
        self.columns = {name: given if isinstance(given, str) else as_labels(given) for name, given in columns.items()}
        single = isinstance(ignore_labels, str) or not isinstance(ignore_labels, Iterable)
        ignored = () if ignore_labels is None else (ignore_labels,) if single else tuple(ignore_labels)
        self.selection = Selection(ignored, whole_number("min_cells", min_cells), keep_unused)
        self._metadata, self._cells, self._never_seen = metadata, cells, list(ignored)
        self._keys = [given for given in (*columns.values(), cells) if isinstance(given, str)]
        self._matched: set[str] = set()
        self._from_metadata: dict[str, Labels] = {}
        self._any_read, self._max_memory = False, max_memory

    @cached_property
    def _table(self) -> Source | None:
        return (
            None if self._metadata is None else as_source(self._metadata, self._keys, self._max_memory, metadata=True)
        )

    def open(self, data: Any) -> Source:
        return as_source(data, self._keys, self._max_memory)

    def matrix(self, source: Source, embedding: str | None, layer: str | None) -> Matrix:
        for name, key in (("embedding", embedding), ("layer", layer)):
            if not isinstance(key, str | None):
                raise ValueError(f"{name} must be a key, not {type(key).__name__}: pass a matrix as the first argument")
        try:
            return source.matrix(embedding, layer)
        except ValueError:
            if isinstance(source, TableSource) and self._metadata is None:
                for key in self._keys:
                    source.column(key)  # a misspelt key, if there is one, is why a column of text was left over
            raise

    def held(self, source: Source) -> int:
        """The bytes of tables and names that were read from files and stay in memory."""
        return source.held + (self._table.held if self._table else 0)

    def labels(self, given: str | Labels, source: Source) -> Labels:
        if isinstance(given, Labels):
            return given
        if self._table is None:
            return as_labels(source.column(given))
        if given not in self._from_metadata:
            self._from_metadata[given] = as_labels(pd.Series(self._table.column(given), self._table.cell_names))
        return self._from_metadata[given]

    def target(self, name: Hashable, source: Source, n_cells: int, threads: int) -> Target:
        labels = self.labels(self.columns[name], source)
        self._any_read = True
        self._never_seen = [label for label in self._never_seen if not is_among(labels.classes, [label]).any()]
        rows = self._rows(source, n_cells, labels.index, len(labels), "labels")
        if has_names(labels.index):
            self._matched.add(
                "reordered" if rows is not None else "named" if has_names(source.cell_names) else "unnamed"
            )
        return make_target(labels, rows, self.mask(source, n_cells), self.selection, threads)

    def index_of(self, name: Hashable) -> pd.Index | None:
        """The index of a label column that does not come from the data itself."""
        given = self.columns[name]
        return given.index if isinstance(given, Labels) else self._table.cell_names if self._table else None

    def warn_of_likely_mistakes(self) -> None:
        if {"reordered", "unnamed"} <= self._matched:
            warn(
                "the labels are in another order than the named matrices, yet those without names took them by position"
            )
        if self._never_seen and self._any_read:
            warn(f"ignore_labels names labels that no cell has: {listing(self._never_seen)}")

    def mask(self, source: Source, n_cells: int) -> Array | None:
        if self._cells is None:
            return None
        given = from_tensor(self._cells) if is_a(self._cells, "torch", "Tensor") else self._cells
        index = given.index if isinstance(given, pd.Series) else None
        if isinstance(given, str):
            table = self._table or source
            given, index = pd.Series(table.column(given)), self._table.cell_names if self._table else None
            given = given.astype(str).str.lower().map({"true": True, "false": False})  # text files hold words
        mask = np.asarray(given)
        mask = np.array(mask.tolist()) if mask.dtype == object else mask
        if mask.dtype != bool or mask.ndim != 1:
            raise ValueError("cells must be a boolean mask, with True or False for every cell")
        rows = self._rows(source, n_cells, index, len(mask), "mask values")
        return mask if rows is None else mask[rows]

    def _rows(self, source: Source, n_cells: int, index: pd.Index | None, length: int, what: str) -> Array | None:
        # Names are not read from a file unless they could change the outcome.
        matters = index is not None and (has_names(index) or source.may_be_numbered())
        return match_rows(source.cell_names if matters else None, n_cells, index, length, what, self._max_memory)
