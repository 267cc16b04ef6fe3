"""Looking up one column of the data in one column of a table of labels."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._sources.source import is_donor_header
from .keys import Key

_BYTES_PER_ROW = 68  # in Arrow's hash table, besides two copies of its name
_BYTES_PER_CELL = 14  # its row, as found and as kept
_FEW_CELLS = 2  # for each row, on average: so many may be barcodes that recur in two samples
_JOB = "matching cells by name"


class Join:
    """Nothing is read until it is asked for."""

    def __init__(self, in_data: Key, in_table: Key, budget: Budget) -> None:
        self.in_data = in_data
        self.in_table = in_table
        self.n_cells = in_data.column.length
        self._budget = budget

    @property
    def compared(self) -> tuple[Any, Any]:
        """The values of the data and of the table, in one type."""
        if self.in_data.values.type == self.in_table.values.type:
            return self.in_data.values, self.in_table.values
        return self.in_data.texts, self.in_table.texts

    @cached_property
    def rows(self) -> Array | None:
        """Each cell's row in the table, or -1. None where both sides have the same values in the same order."""
        if are_one_index(self.in_data, self.in_table):
            return None
        unread = self.in_data.unread_bytes + self.in_table.unread_bytes
        self._budget.room(unread + _BYTES_PER_CELL * self.n_cells + _hash_table_bytes(self.in_table), _JOB)
        cells, names = self.compared
        if cells.equals(names):
            return None
        self._budget.hold(_BYTES_PER_CELL * self.n_cells, _JOB, meanwhile=_hash_table_bytes(self.in_table))
        return np.asarray(pc.index_in(cells, names, skip_nulls=True).fill_null(-1).to_numpy())

    @cached_property
    def n_found(self) -> int:
        return self.n_cells if self.rows is None else int((self.rows >= 0).sum())

    @property
    def finds_most(self) -> bool:
        """Whether over half of the shorter side is in the other."""
        return 2 * self.n_found > min(self.n_cells, self.in_table.column.length)

    @cached_property
    def with_duplicates(self) -> Key | None:
        """The side that repeats a name, unless both have the same names in the same order."""
        if self.rows is None or not self.n_found:
            return None
        if self._n_taken < self.n_found:
            return self.in_data
        names = self.compared[1]
        return self.in_table if self._n_taken < len(names) - names.null_count and self.table_repeats else None

    @cached_property
    def _n_taken(self) -> int:
        """The rows of the table that some cell has."""
        taken = np.zeros(self.in_table.column.length + 1, bool)
        taken[slice(None) if self.rows is None else self.rows] = True
        return int(taken[:-1].sum())

    @cached_property
    def table_repeats(self) -> bool:
        return len(duplicates(self.in_table, self._budget)) > 0

    @property
    def is_by_group(self) -> bool:
        """Whether the table's rows are donors or the like: each has several cells, and the header names no cells."""
        header = self.in_data.column.name
        names_cells = self.in_data.is_declared and not is_donor_header(header)
        return not names_cells and self.n_found > _FEW_CELLS * self._n_taken

    def contradicts(self, other: "Join") -> bool:
        first, second = (np.arange(join.n_cells) if join.rows is None else join.rows for join in (self, other))
        return bool(((first != second) & (first >= 0) & (second >= 0)).any())


def _hash_table_bytes(key: Key) -> int:
    return (_BYTES_PER_ROW + 2 * key.width) * key.column.length


def duplicates(key: Key, budget: Budget) -> Any:
    """Each value that an earlier row has too. Arrow's own functions for this take four times the memory."""
    budget.room(_hash_table_bytes(key), "looking for duplicate names")
    first = pc.index_in(key.values, key.values, skip_nulls=True)
    return key.values.filter(pc.not_equal(first, np.arange(len(first), dtype=np.int32)))


def are_one_index(first: Key, second: Key) -> bool:
    """A shortcut for the labels of an AnnData or a frame that are passed beside it."""
    if first.column is second.column:
        return True
    one, other = (key.column.held if key.column.is_index else None for key in (first, second))
    return isinstance(one, pd.Index) and isinstance(other, pd.Index) and one.equals(other)
