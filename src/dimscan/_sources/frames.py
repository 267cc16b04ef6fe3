"""pandas data frames, and anndata's lazily read ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix, check_shape, pick
from .._matrices.precision import precision_of
from .._matrices.stores import ColumnStore
from .._memory import Budget
from .arrays import as_matrix, from_numpy
from .source import Cells, Column, Kind, Source, index_column

_NUMBERS = {"floating": Kind.DECIMAL, "mixed-integer-float": Kind.DECIMAL, "integer": Kind.WHOLE, "boolean": Kind.FLAG}


def _values(frame: pd.DataFrame, place: int) -> Any:
    series = (
        frame[frame.columns[place]]
        if type(frame.columns) is pd.Index and frame.columns.is_unique
        else frame.iloc[:, place]
    )
    return series.to_numpy() if isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM" else series.array


class _Frame:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame

    @cached_property
    def kinds(self) -> list[Kind]:
        kinds = []
        for place, dtype in enumerate(self.frame.dtypes.tolist()):
            python_values = isinstance(dtype, np.dtype) and dtype.kind == "O"
            found = pd.api.types.infer_dtype(_values(self.frame, place)[:100], skipna=False) if python_values else None
            kinds.append(_NUMBERS.get(found) or Kind.of(dtype))  # type: ignore[arg-type]
        return kinds


@dataclass(frozen=True, eq=False, kw_only=True)
class _FrameColumn(Column):
    owner: _Frame
    place: int

    @property
    def kind(self) -> Kind:
        return self.owner.kinds[self.place]

    @property
    def held(self) -> Any:
        return _values(self.owner.frame, self.place)


@dataclass(frozen=True, eq=False, kw_only=True)
class LazyColumn(Column):
    """An xarray vector, which may be on disk."""

    vector: Any

    @property
    def kind(self) -> Kind:
        return Kind.of(self.vector.dtype)

    def _read(self, rows: int) -> Iterator[Any]:
        for start in range(0, self.length, rows):
            piece = self.vector[start : start + rows].compute().data
            yield getattr(piece, "array", piece)  # xarray wraps pandas' arrays


def coordinate_columns(array: Any) -> list[Column]:
    """What an xarray says about the rows."""
    axis = array.dims[0]
    others = [
        (name, coordinate) for name, coordinate in array.coords.items() if coordinate.dims == (axis,) and name != axis
    ]
    index = [index_column(array.indexes[axis])] if axis in array.indexes else []
    return [*(LazyColumn(name=name, length=len(coordinate), vector=coordinate) for name, coordinate in others), *index]


def joined_frames(batches: Sequence[Any]) -> Any:
    """Batches that are each numbered from 0 are numbered anew."""
    return pd.concat(batches, ignore_index=all(isinstance(batch.index, pd.RangeIndex) for batch in batches))


def frame_cells(frame: Any, title: str) -> Cells:
    """The index comes last, so that a column's place is the frame's."""
    count = frame.shape[0]
    if not isinstance(frame, pd.DataFrame):
        lazy = [LazyColumn(name=name, length=count, vector=frame[name]) for name in frame.columns]
        return Cells(title, count, (*lazy, index_column(frame.true_index)))
    owner = _Frame(frame)
    names = frame.columns.tolist()
    columns = [_FrameColumn(name=name, length=count, owner=owner, place=place) for place, name in enumerate(names)]
    return Cells(title, count, (*columns, index_column(frame.index)), width=len(columns))


def _is_one_array(frame: pd.DataFrame) -> bool:
    """Whether `to_numpy` gives a view."""
    first_row = frame.iloc[:1]
    return bool(np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()))


def gather(frame: pd.DataFrame, places: Sequence[int], budget: Budget) -> Matrix:
    cells, dims = check_shape((len(frame), len(places)))
    dtypes = frame.dtypes.tolist()
    distinct = {dtypes[place] for place in places}
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in distinct):
        stored = sum(_values(frame, place).npoints for place in places)
        budget.hold(16 * stored, "converting a sparse data frame", meanwhile=32 * stored)
        return as_matrix(frame.iloc[:, list(places)].sparse.to_coo(), budget)
    plain = len(distinct) == 1 and isinstance(dtypes[places[0]], np.dtype) and dtypes[places[0]].kind in "fiub"
    if plain and len(set(dtypes)) == 1 and _is_one_array(frame):
        return from_numpy(frame.to_numpy(), budget).take(pick(range(len(dtypes)), np.array(places)))
    vectors = [_values(frame, place) for place in places]
    for j, vector in enumerate(vectors):
        if isinstance(vector, np.ndarray) and vector.dtype == object:
            budget.hold(8 * cells, "converting a column of Python numbers")
            vectors[j] = pd.Series(vector).infer_objects().to_numpy()
    names = frame.columns[list(places)].tolist()
    precisions = [precision_of(vector.dtype, f"column {name!r}") for name, vector in zip(names, vectors, strict=True)]
    return DenseMatrix(ColumnStore(vectors=vectors, cells=cells, picks=range(dims), precisions=np.array(precisions)))


def frame_source(frame: pd.DataFrame, title: str) -> Source:
    return Source(frame_cells(frame, title), gather=partial(gather, frame))
