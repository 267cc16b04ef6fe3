"""Tables that give Arrow batches: Parquet, Polars and Arrow's own."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix, as_index
from .._matrices.precision import precision_of
from .._matrices.stores import Store, side_by_side
from .._memory import Budget
from .._messages import InputError, reading
from .source import Cells, Column, Element, Kind, MatrixAndDims, Source, decoded_text

_VECTOR_VALUES = 1 << 17  # that are decoded at a time


class Batches(Protocol):
    @property
    def schema(self) -> Any: ...

    @property
    def length(self) -> int: ...

    @property
    def layout(self) -> dict[str, Any]:
        """The `chunks`, `copies` and `path` of a store of its columns."""

    def read(self, places: Sequence[int], rows: int) -> Iterator[list[Any]]:
        """Those columns, at most `rows` at a time."""

    def portable(self, places: Sequence[int]) -> "Batches":
        """The same for another process, which will read only these columns."""


@dataclass(frozen=True, eq=False)
class HeldTable:
    table: Any

    @property
    def schema(self) -> Any:
        return self.table.schema

    @property
    def length(self) -> int:
        return int(self.table.num_rows)

    @property
    def layout(self) -> dict[str, Any]:
        return {}

    def read(self, places: Sequence[int], rows: int) -> Iterator[list[Any]]:
        return (batch.columns for batch in self.table.select(places).to_batches(rows))

    def portable(self, places: Sequence[int]) -> "HeldTable":
        kept = set(places)
        columns = [column if j in kept else pa.nulls(self.length) for j, column in enumerate(self.table.columns)]
        return HeldTable(pa.table(columns, self.table.column_names))


def _is_text(kind: Any) -> bool:
    return "string" in str(kind).partition("<")[0] or "binary" in str(kind).partition("<")[0]


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _numpy_type(kind: Any) -> np.dtype:
    plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return np.dtype(kind.to_pandas_dtype() if plain else "datetime64" if pa.types.is_temporal(kind) else object)


def from_arrow(array: Any) -> Any:
    """As a piece of a `Column`. Text stays in Arrow's storage, a fifth the size of Python strings."""
    if pa.types.is_dictionary(array.type):
        levels, distinct = pd.factorize(pd.Index(from_arrow(array.dictionary).tolist()))
        codes = array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return pd.Categorical.from_codes(np.append(levels, -1)[codes], distinct)
    if _is_text(array.type):
        try:
            array = array.cast(pa.large_string())
        except pa.ArrowInvalid:
            texts = list(map(decoded_text, array.to_pylist()))
            array = pa.array(texts, pa.large_string())
    elif _numpy_type(array.type).kind in "fiub" and not array.null_count:
        return array.to_numpy(zero_copy_only=False)
    return pd.arrays.ArrowExtensionArray(array)


def masked_numbers(array: Any) -> Array:
    """Arrow would give integers with a null as floats, and booleans as Python values."""
    if not array.null_count or pa.types.is_floating(array.type):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    filled = array.fill_null(pa.scalar(0).cast(array.type)).to_numpy(zero_copy_only=False)
    return np.ma.masked_array(filled, array.is_null().to_numpy(zero_copy_only=False))


@dataclass(frozen=True, eq=False, kw_only=True)
class _ArrowColumn(Column):
    batches: Batches
    place: int
    type: Any
    categorical: bool  # pandas saves a categorical of numbers as plain numbers, with a note

    @property
    def kind(self) -> Kind:
        if self.categorical or pa.types.is_dictionary(self.type):
            return Kind.CATEGORY
        numeric = Kind.of(_numpy_type(self.type))
        return numeric if numeric.is_numeric else Kind.TEXT if _is_text(self.type) else Kind.OTHER

    def _read(self, rows: int) -> Iterator[Any]:
        return (from_arrow(array) for (array,) in self.batches.read([self.place], rows) if len(array))


@dataclass(frozen=True, eq=False, kw_only=True)
class _ColumnsStore(Store):
    batches: Batches
    places: Array  # of the stored columns in the table

    def portable(self) -> Store:
        return replace(self, batches=self.batches.portable(self.places[as_index(self.picks)].tolist()))

    def stretches(self, height: int, precision: str) -> Iterator[tuple[int, Any]]:
        top = 0
        for columns in self.batches.read(self.places[as_index(self.picks)].tolist(), height):
            yield top, side_by_side(list(map(masked_numbers, columns)), precision)
            top += len(columns[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class _VectorStore(Store):
    """One column of lists. A null stands for a row of missing values."""

    batches: Batches
    place: int
    width: int

    def portable(self) -> Store:
        return replace(self, batches=self.batches.portable([self.place]))

    def stretches(self, height: int, precision: str) -> Iterator[tuple[int, Any]]:
        top = 0
        for (lists,) in self.batches.read([self.place], height):
            if (lengths := set(pc.unique(pc.list_value_length(lists)).drop_null().to_pylist())) - {self.width}:
                name = self.batches.schema.names[self.place]
                other = max(lengths - {self.width})
                raise InputError(f"the lists in column {name!r} differ in length: some have {self.width}, some {other}")
            block = masked_numbers(lists.flatten()).reshape(-1, self.width)
            if lists.null_count:
                present = block
                block = np.ma.masked_array(np.zeros((len(lists), self.width), block.dtype), True)
                block[lists.is_valid().to_numpy(zero_copy_only=False)] = present
            yield top, block[:, as_index(self.picks)]
            top += len(lists)


def _vectors(batches: Batches, place: int, _: Budget) -> MatrixAndDims:
    field = batches.schema.field(place)
    layout = batches.layout
    with reading(layout.get("path")), closing(batches.read([place], 16)) as stretches:  # type: ignore[type-var]
        lengths = (length for (lists,) in stretches for length in pc.list_value_length(lists).drop_null())
        width = next((length.as_py() for length in lengths), 0)
    precision = precision_of(_numpy_type(field.type.value_type), f"column {field.name!r}")
    layout |= {"chunks": (min(max(_VECTOR_VALUES // max(width, 1), 1), batches.length), width)} if layout else {}
    shape: dict[str, Any] = {"cells": batches.length, "picks": range(width), "width": width}
    return DenseMatrix(_VectorStore(batches=batches, place=place, precisions=precision, **shape, **layout)), None


def _gather(batches: Batches, places: Sequence[int], _: Budget) -> Matrix:
    fields = list(map(batches.schema.field, places))
    precisions = np.array([precision_of(_numpy_type(field.type), f"column {field.name!r}") for field in fields])
    shape: dict[str, Any] = {"cells": batches.length, "picks": range(len(places)), "places": np.array(places)}
    return DenseMatrix(_ColumnsStore(batches=batches, precisions=precisions, **shape, **batches.layout))


def arrow_source(batches: Batches, title: str) -> Source:
    """Column j of its cells is column j of the table."""
    schema = batches.schema
    length = batches.length
    path = batches.layout.get("path")
    by_pandas = schema.pandas_metadata or {}
    index = [name for name in by_pandas.get("index_columns", ()) if isinstance(name, str)]
    categorical = {
        column.get("field_name") for column in by_pandas.get("columns", ()) if column["pandas_type"] == "categorical"
    }
    columns = tuple(
        _ArrowColumn(
            name=None if field.name in index and field.name.startswith("__") else field.name,
            length=length,
            is_index=field.name in index,
            path=path,
            batches=batches,
            place=place,
            type=field.type,
            categorical=field.name in categorical,
        )
        for place, field in enumerate(schema)
    )
    embeddings = {
        field.name: Element(partial(_vectors, batches, place))
        for place, field in enumerate(schema)
        if _is_list(field.type)
    }
    cells = Cells(title, length, columns, width=len(columns) - len(index))
    return Source(cells, embeddings=embeddings, gather=partial(_gather, batches), is_file=path is not None)
