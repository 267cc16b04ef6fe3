"""Parquet tables, read a few columns at a time."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from dimscan_kernels.jit import Array

from .._inputs.dense import DenseMatrix
from .._inputs.matrix import Matrix
from .._inputs.precision import precision_of
from .._inputs.sources import TableSource, named_columns
from .column_roles import identifying_columns


@dataclass(frozen=True)
class _Columns:
    path: Path
    names: list[str]
    group_starts: Array

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.group_starts[-1]), len(self.names)

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        rows, columns = key
        first = int(np.searchsorted(self.group_starts, rows.start, side="right")) - 1
        groups = range(first, int(np.searchsorted(self.group_starts, rows.stop)))
        with parquet.ParquetFile(self.path) as file:
            table = file.read_row_groups(groups, self.names[columns])
        table = table.slice(rows.start - self.group_starts[first], rows.stop - rows.start)
        return np.stack([column.to_numpy() for column in table.columns]).T


class ParquetSource(TableSource):
    def __init__(self, path: Path, label_keys: Sequence[Hashable], *, metadata: bool) -> None:
        self._path = path.absolute()
        try:
            with parquet.ParquetFile(path) as file:
                self._schema, info = file.schema_arrow, file.metadata
                self._group_starts = np.cumsum([0, *(info.row_group(i).num_rows for i in range(info.num_row_groups))])
                index = (self._schema.pandas_metadata or {}).get("index_columns", [])
                labels = named_columns(self._schema.names, label_keys)
                own = [name for name in self._schema.names if name not in index or name in labels]
                plain = [name for name in own if name not in labels]
                others = [name for name in plain if not pa.types.is_floating(self._schema.field(name).type)]
                frame = file.read(others, use_pandas_metadata=True).to_pandas()
        except (OSError, pa.ArrowException) as error:
            raise ValueError(f"cannot read {path} as Parquet: {error}") from None
        if not info.num_rows:
            raise ValueError(f"cannot read {path}: it has no cells")
        self._dtypes = frame.dtypes.to_dict() | {
            name: np.dtype(float) for name in others if frame[name].dtype.kind in "iu" and frame[name].hasnans
        }
        candidates = {own.index(name): frame[name] for name in others}
        identifying, names = identifying_columns(
            candidates, own, beside_floats=len(others) < len(plain), metadata=metadata
        )
        if names is None or (any(isinstance(column, str) for column in index) and frame.index.dtype.kind not in "iu"):
            names = frame.index if index else None
        super().__init__(pd.DataFrame(columns=[name for j, name in enumerate(own) if j not in identifying]), label_keys)
        self.cell_names = names

    def _column(self, key: Hashable) -> pd.Series:
        nullable: dict[Any, Any] = {pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype()}
        with parquet.ParquetFile(self._path) as file:
            return file.read([key])[0].to_pandas(types_mapper=nullable.get)

    def _dimensions(self, places: list[int]) -> Matrix:
        names = [str(self._keys[j]) for j in places]
        precisions = [
            precision_of(
                self._dtypes[name]
                if name in self._dtypes
                else np.dtype(self._schema.field(name).type.to_pandas_dtype()),
                f"column {name!r}",
            )
            for name in names
        ]
        matrix = DenseMatrix(
            _Columns(self._path, names, self._group_starts), precisions, (int(np.diff(self._group_starts).max()), 1)
        )
        matrix.dim_names = pd.Index(names)
        return matrix
