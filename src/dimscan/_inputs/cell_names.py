"""Match the rows of a label table to the cells of a matrix."""

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

from .._memory import budget
from .._messages import listing

_FEW_KEYS = 20
NAMES_AT_ONCE = 1 << 14
_BYTES_TO_MATCH_A_NAME = 120  # as a Python string, with its place in a hash table


def _row_numbers(index: pd.Index) -> Array | None:
    """The index as integers, if it holds nothing else."""
    if pd.api.types.is_integer_dtype(index.dtype) and not index.hasnans:
        return np.asarray(index, np.int64)
    if not len(index) or not all(str(name).isdecimal() for name in (index[0], index[-1])):
        return None
    numbers = np.empty(len(index), np.int64)
    for start in range(0, len(index), NAMES_AT_ONCE):
        text = pd.array(index[start : start + NAMES_AT_ONCE].astype(str), "string[pyarrow]")
        if not pd.Series(text).str.fullmatch("(0|[1-9][0-9]{0,17})").all():
            return None
        numbers[start : start + len(text)] = text.astype("int64[pyarrow]")
    return numbers


def _counts_from(first: int, numbers: Array | None) -> bool:
    return numbers is not None and np.array_equal(numbers, np.arange(first, first + len(numbers)))


def has_names(index: pd.Index | None) -> bool:
    if isinstance(index, pd.RangeIndex):
        return (index.start, index.step) != (0, 1)
    return index is not None and not _counts_from(0, _row_numbers(index))


def match_rows(
    cells: pd.Index | None, n_cells: int, rows: pd.Index | None, n_rows: int, what: str, max_memory: int | None
) -> Array | None:
    """For each cell, its row among the labels; None where they already line up."""
    if cells is not None and rows is not None and cells is not rows:
        numbers = _row_numbers(cells), _row_numbers(rows)
        default = [_counts_from(0, side) for side in numbers]
        if not any(default):
            # R numbers the rows of an unnamed table from 1.
            from_one = any(_counts_from(1, side) and other is None for side, other in (numbers, numbers[::-1]))
            if not from_one:
                needed = _BYTES_TO_MATCH_A_NAME * (n_cells + n_rows)
                budget(max_memory, needed, needed, "matching cells by name")
                return _match_names(cells, rows, what)
        elif not all(default) and n_cells == n_rows:
            other = numbers[default.index(False)]
            if other is not None and _counts_from(0, np.sort(other)):
                raise ValueError(
                    f"the order of the cells is ambiguous: of the matrix and the {what}, one is indexed 0 to "
                    f"{n_cells - 1} and the other by a reordering of that. Sort by the index to match by it, "
                    "or drop the index to match by position"
                )
    if n_cells != n_rows:
        hint = "; for several label columns, use compare" if what == "labels" and n_rows < _FEW_KEYS < n_cells else ""
        raise ValueError(f"lengths differ: the matrix has {n_cells} rows but {n_rows} {what} were given{hint}")
    return None


def _match_names(cells: pd.Index, rows: pd.Index, what: str) -> Array | None:
    cells, rows = cells.to_flat_index(), rows.to_flat_index()
    if cells.dtype != rows.dtype:
        cells, rows = cells.astype(str), rows.astype(str)
    if cells.equals(rows):
        return None
    for side, names in (("matrix", cells), (what, rows)):
        if not names.is_unique:
            repeated = listing(names[names.duplicated()].unique(), 5)
            raise ValueError(f"cells cannot be matched by name: there are duplicate names in the {side}: {repeated}")
    found = np.asarray(rows.get_indexer(cells))
    if (absent := found < 0).any():
        raise ValueError(
            f"{absent.sum()} of {len(cells)} cells have no row among the {what}: {listing(cells[absent], 5)}. "
            f"The names there look like {listing(rows, 2)}"
        )
    return found
