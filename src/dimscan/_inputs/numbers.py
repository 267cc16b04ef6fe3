"""A column read as measurements."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._messages import InputError
from .._sources.arrow_tables import masked_numbers
from .._sources.source import MISSING_TEXTS, R_MISSING, Column, Kind
from .._sources.text_layout import MAYBE_THOUSANDS, NUMBER, ambiguous_mark
from .keys import to_arrow

_THOUSANDS = f"^{MAYBE_THOUSANDS}$"
_UNMARKED = r"^[+-]?[1-9]\d*$"


class NotNumbers(InputError):
    pass


class NumberParser:
    """Of one column's text. A comma or a point marks decimals, unless every one could as well part thousands."""

    def __init__(self, ignored: Sequence[Hashable]) -> None:
        words = [text for text in map(str, ignored) if not NUMBER.fullmatch(text)]
        self._missing = pa.array([*MISSING_TEXTS, *words], pa.large_string())
        self._doubtful: str | None = None
        self._has_decimals = self._has_unmarked = False

    def known(self, texts: Any) -> Any:
        return pc.if_else(pc.is_in(texts, self._missing), None, texts)

    def _look_over(self, texts: Any) -> None:
        marked = texts.filter(pc.match_substring_regex(texts, "[.,]"))
        self._has_decimals = not pc.all(pc.match_substring_regex(marked, _THOUSANDS), min_count=0).as_py()
        self._has_unmarked |= pc.any(pc.match_substring_regex(texts, _UNMARKED), min_count=0).as_py()
        self._doubtful = marked[0].as_py() if len(marked) else self._doubtful

    def parse(self, texts: Any) -> Any:
        texts = self.known(texts)
        if not self._has_decimals:
            self._look_over(texts)
        try:
            return pc.replace_substring(texts, ",", ".").cast(pa.float64())
        except pa.ArrowInvalid:
            others = texts.filter(pc.invert(_is_number(texts)))
            raise NotNumbers(f"it is not all numbers: it holds {(others or texts)[0].as_py()!r}") from None

    def finish(self) -> None:
        """Where all are marked, the two readings differ only in scale, on which no result depends."""
        if self._doubtful and self._has_unmarked and not self._has_decimals:
            raise ambiguous_mark(self._doubtful)


def _is_number(texts: Any) -> Any:
    return pc.match_substring_regex(texts, f"^{NUMBER.pattern}$", ignore_case=True)


def holds_numbers(column: Column, ignored: Sequence[Hashable]) -> bool:
    """By its type or, in a text file, by most of its first values."""
    if column.kind is Kind.OTHER:
        return column.head().dtype.kind in "mM"  # times
    if column.kind is not Kind.TEXT:
        return column.kind in (Kind.DECIMAL, Kind.WHOLE)
    head = to_arrow(column.head())
    if head.type != pa.large_string() or not column.untyped:
        return bool(head.type != pa.large_string())
    known = NumberParser(ignored).known(head).drop_null()
    return bool(2 * pc.sum(_is_number(known), min_count=0).as_py() >= len(known))


def read_numbers(column: Column, ignored: Sequence[Hashable]) -> Array:
    """As floats, with NaN for all that is missing or not finite. Words among the `ignored` are missing."""
    parser = NumberParser(ignored)
    held = column.held

    def numbers(piece: Any) -> Array:
        if isinstance(piece, np.ndarray) and piece.dtype.kind in "fiub":
            return piece
        if piece.dtype.kind in "mM":
            times = pa.array(pd.Series(piece))
            return masked_numbers(times.cast(f"int{times.type.bit_width}").cast(pa.int64()))
        if pd.api.types.infer_dtype(piece) == "boolean":
            return masked_numbers(pa.array(pd.Series(piece), pa.bool_()).cast(pa.int8()))
        array = to_arrow(piece)
        return masked_numbers(parser.parse(array) if array.type == pa.large_string() else array)

    is_plain = type(held) is np.ndarray and held.dtype.kind in "fiu"
    whole = held if is_plain else np.ma.concatenate(list(map(numbers, column.pieces())))  # type: ignore[no-untyped-call]
    parser.finish()
    values = np.ma.getdata(whole)
    missing = np.ma.getmaskarray(whole)
    if values.dtype.kind == "i":
        missing = missing | (values == R_MISSING)
    if values.dtype.kind in "iu" and values.itemsize == 8 and not missing.all():
        # Such as nanoseconds since 1970, which only their differences fit a float. No result depends on the origin.
        values = (values - values[~missing].min()).astype(np.uint64)
    values = values.astype(np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64)
    values[missing | np.isinf(values)] = np.nan
    return np.asarray(values)
