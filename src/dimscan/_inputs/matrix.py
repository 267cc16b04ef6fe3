"""What every kind of matrix offers: blocks of columns to score, and blocks of rows to explain."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

MAX_CELLS = 2**31 - 1


class Block(NamedTuple):
    """Columns end to end, in memory that the kernels may overwrite."""

    first: int
    precision: str
    bits: Array
    starts: Array
    rows: Array  # empty for dense columns


@dataclass(frozen=True)
class Reading:
    """How blocks are to be made."""

    room: int  # bytes
    slots: int  # columns that are scored at once
    threads: int
    progress: bool | None


class Matrix(ABC):
    shape: tuple[int, int]
    dim_names: pd.Index | None = None
    dask_array: Any = None  # where the values are one, a cluster can rechunk them itself
    held = 0  # bytes that its source keeps in memory, which count against the budget
    key_size: int  # bytes per value in a block
    longest: int  # at most this many values are stored for a column
    values: int  # stored in all

    def check_shape(self) -> None:
        cells, dims = self.shape
        if not cells or not dims:
            raise ValueError(f"the matrix has no {'cells' if not cells else 'dimensions'}: its shape is {self.shape}")
        if cells > MAX_CELLS:
            raise ValueError(f"the matrix has {cells:,} cells; the limit is {MAX_CELLS:,} (2^31 - 1)")

    @abstractmethod
    def least_room(self) -> int:
        """The bytes without which `blocks` cannot work."""

    @abstractmethod
    def blocks(self, reading: Reading) -> Generator[Block]: ...

    @abstractmethod
    def row_blocks(self, values: int) -> Iterator[tuple[int, Array]]:
        """(first row, dense rows), about `values` at a time."""

    @abstractmethod
    def columns(self, start: int, stop: int) -> "Matrix":
        """Some columns, in a form that can be sent to another process: files by their path."""

    @abstractmethod
    def row_room(self) -> int:
        """The bytes that `row_blocks` needs besides the rows that it yields."""

    def column_values(self, column: int, name: object, scored: Array) -> Array:
        """One column's values in the `scored` cells. Raises the error that names its first NaN or infinity."""
        values = np.concatenate([rows[:, 0].copy() for _, rows in self.columns(column, column + 1).row_blocks(1 << 20)])
        if (bad := ~np.isfinite(values) & scored).any():
            what = "NaN" if np.isnan(values[bad.argmax()]) else "infinity"
            raise ValueError(f"dimension {name!r} (column {column}) holds {what}, first in row {bad.argmax()}")
        return values[scored]

    def refuse_not_finite(self, column: int, name: object, scored: Array) -> NoReturn:
        self.column_values(column, name, scored)
        raise ValueError(f"dimension {name!r} (column {column}) changed while it was being read")
