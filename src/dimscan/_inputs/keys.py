"""A column seen as a possible key: its values in one comparable form, and what they look like."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._sources.source import Column, is_id_header, is_name_header, is_row_header

_FEW_ROWS = 20
# R and pandas write whole numbers as 1e+05 and 7.0. Leading zeros are kept: 007 is not 7.
_WHOLE_FLOAT = r"^(0|-?[1-9]\d{0,14})(\.0*)?$|^[1-9](\.\d+)?e\+\d\d$"


def to_arrow(piece: Any) -> Any:
    if isinstance(piece.dtype, pd.CategoricalDtype):
        piece = pd.Categorical(piece)
        levels = to_arrow(piece.categories.take(np.maximum(piece.codes, 0))) if len(piece.categories) else None
        return pc.if_else(piece.codes < 0, None, levels or pa.nulls(len(piece), pa.large_string()))
    try:
        array = pa.array(piece.values if type(piece) is pd.Index else piece, from_pandas=True)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return array
        if not pa.types.is_temporal(array.type):
            return array.cast(pa.large_string())
    except (pa.ArrowException, OverflowError, TypeError):  # values of mixed types, or tuples
        pass
    return pa.array([None if value is None else str(value) for value in piece], pa.large_string())


def _as_numbers(array: Any) -> Any:
    """As int64, or None unless all are whole numbers."""
    try:
        if array.type != pa.large_string():
            return array.cast(pa.int64())
        if not pc.all(pc.match_substring_regex(array.slice(0, 8), r"^-?\d"), min_count=0).as_py():
            return None
        if pc.any(pc.match_substring(array, ".")).as_py() or pc.any(pc.match_substring(array, "e+")).as_py():
            whole = pc.all(pc.match_substring_regex(array, _WHOLE_FLOAT)).as_py()
            return array.cast(pa.float64()).cast(pa.int64()) if whole else None
        numbers = array.cast(pa.int64())
    except pa.ArrowException:
        return None
    return numbers if numbers.cast(pa.large_string()).equals(array) else None


def _hashes(texts: Any) -> Array:
    texts = texts.fill_null("nan") if texts.null_count else texts
    return np.asarray(pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False))


class Key:
    """Whatever it reads whole is entered in `budget`, and kept for as long as the key is."""

    def __init__(self, column: Column, budget: Budget) -> None:
        self.column, self._budget = column, budget

    def __str__(self) -> str:
        return "the index" if self.is_index else f"column {self.column.name!r}"

    @property
    def is_index(self) -> bool:
        return self.column.is_index or self.column.name == ""

    @cached_property
    def is_declared(self) -> bool:
        """Whether its container or its header says that it names the rows."""
        return self.column.is_index or is_name_header(self.column.name)

    @property
    def is_hinted(self) -> bool:
        return self.column.is_index or is_id_header(self.column.name)

    @cached_property
    def is_digits(self) -> bool:
        """Whole numbers, or text such as 007."""
        return self.is_numbers or (self.is_text and bool(pc.all(pc.utf8_is_digit(self.head)).as_py()))

    @property
    def is_text(self) -> bool:
        return bool(self.head.type == pa.large_string())

    @cached_property
    def head(self) -> Any:
        array = to_arrow(self.column.head())
        numbers = _as_numbers(array)
        return array if numbers is None else numbers

    @property
    def is_numbers(self) -> bool:
        return bool(self.head.type == pa.int64())

    @cached_property
    def distinct_share(self) -> float:
        """Among the first values; 0 for decimal numbers, which are measurements however they are stored."""
        if pa.types.is_floating(self.head.type):
            return 0.0
        if not (self.is_numbers or self.is_declared):
            decimals = pc.match_substring_regex(self.head, r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$")
            if 2 * pc.sum(decimals, min_count=0).as_py() > len(self.head):
                return 0.0
        return float(pc.count_distinct(self.head).as_py() / len(self.head))

    @property
    def could_name_cells(self) -> bool:
        return self.is_index or self.distinct_share == 1 or (self.distinct_share > 0.5 and len(self.head) >= _FEW_ROWS)

    @cached_property
    def counts_from(self) -> int | None:
        """0 or 1, if the column holds the row numbers in order."""
        held = self.column.held
        if isinstance(held, pd.RangeIndex):
            return held.start if held.step == 1 and held.start in (0, 1) else None
        if not self.is_numbers or (first := self.head[0].as_py()) not in (0, 1):
            return None
        expected = first
        for piece in self.column.pieces():
            numbers = _as_numbers(to_arrow(piece))
            if numbers is None or not numbers.equals(pa.array(np.arange(expected, expected + len(piece)))):
                return None
            expected += len(piece)
        return int(first)

    @property
    def is_counting(self) -> bool:
        return self.counts_from is not None

    @property
    def is_row_numbers(self) -> bool:
        """Counting, unless its header says that these are the cells' own numbers."""
        return (is_row_header(self.column.name) or not self.is_hinted) and self.is_counting

    @cached_property
    def width(self) -> int:
        """About how many bytes a value takes."""
        return int(-(-self.head.nbytes // len(self.head)))

    @property
    def unread_bytes(self) -> int:
        """What reading `values` will still take."""
        return 0 if "values" in vars(self) else self._size(self.width)

    def _size(self, width: int) -> int:
        return int(1.1 * width * self.column.length)

    def _hold(self, width: int) -> None:
        self._budget.hold(self._size(width), f"reading the names of {self.column.length:,} cells")

    @cached_property
    def values(self) -> Any:
        """int64 if all are whole numbers, else text."""
        if self.is_numbers:
            self._hold(8)
            pieces = [_as_numbers(to_arrow(piece)) for piece in self.column.pieces()]
            if not any(piece is None for piece in pieces):
                return pa.chunked_array(pieces, pa.int64())
        return self.texts

    def _text_pieces(self) -> Iterator[Any]:
        return (to_arrow(piece).cast(pa.large_string()) for piece in self.column.pieces())

    @cached_property
    def texts(self) -> Any:
        self._hold(self.width + 16 * self.is_numbers)
        return pa.chunked_array(list(self._text_pieces()), pa.large_string())

    def hashes(self) -> Iterator[Array]:
        """Of each name's text, a piece at a time. Saved results hold digests of these, so they must not change."""
        for piece in self._text_pieces():
            yield _hashes(piece)

    def to_index(self) -> pd.Index:
        held = self.column.held
        if isinstance(held, pd.Index):
            return held
        if self.column.kind.is_numeric and self.is_numbers:
            return pd.Index(self.values.to_pandas())
        return pd.Index(pd.arrays.ArrowStringArray(self.texts))
