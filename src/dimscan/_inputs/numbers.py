"""A column read as measurements."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._messages import InputError
from .._sources.arrow_tables import masked_numbers
from .._sources.source import MISSING_TEXTS, R_MISSING, Column, Kind
from .keys import to_arrow

_NUMBER = r"^[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"


class NotNumbers(InputError):
    pass


class _Parser:
    """Of one column's text, in which a comma is a decimal point unless every one could part thousands."""

    def __init__(self, ignored: Sequence[Hashable]) -> None:
        self._missing = pa.array([*MISSING_TEXTS, *map(str, ignored)], pa.large_string())
        self._with_comma: str | None = None
        self._has_decimal_comma = False

    def known(self, texts: Any) -> Any:
        return pc.if_else(pc.is_in(texts, self._missing), None, texts)

    def parse(self, texts: Any) -> Any:
        texts = self.known(texts)
        if len(with_comma := texts.filter(pc.match_substring(texts, ","))):
            self._with_comma = with_comma[0].as_py()
            self._has_decimal_comma |= not pc.all(pc.match_substring_regex(with_comma, _THOUSANDS)).as_py()
        try:
            return (pc.replace_substring(texts, ",", ".") if len(with_comma) else texts).cast(pa.float64())
        except pa.ArrowInvalid:
            others = texts.filter(pc.invert(_is_number(texts)))
            raise NotNumbers(f"it is not all numbers: it holds {(others or texts)[0].as_py()!r}") from None

    def finish(self) -> None:
        if self._with_comma and not self._has_decimal_comma:
            raise InputError(
                f"in numbers such as {self._with_comma!r}, the comma could be a decimal point or part the thousands. "
                "Save them without thousands separators, or with decimal points"
            )


def _is_number(texts: Any) -> Any:
    return pc.match_substring_regex(texts, _NUMBER, ignore_case=True)


def holds_numbers(column: Column, ignored: Sequence[Hashable]) -> bool:
    """By its type or, in a text file, by most of its first values."""
    if column.kind is not Kind.TEXT:
        return column.kind in (Kind.DECIMAL, Kind.WHOLE)
    head = to_arrow(column.head())
    if head.type != pa.large_string() or not column.untyped:
        return bool(head.type != pa.large_string())
    known = _Parser(ignored).known(head).drop_null()
    return bool(2 * pc.sum(_is_number(known), min_count=0).as_py() >= len(known))


def read_numbers(column: Column, ignored: Sequence[Hashable], budget: Budget) -> Array:
    """As floats, with NaN for all that is missing or not finite. Texts among the `ignored` are missing."""
    budget.hold(8 * column.length, f"reading {column.name!r}", meanwhile=20 * column.length)
    parser, held = _Parser(ignored), column.held

    def numbers(piece: Any) -> Array:
        if isinstance(piece, np.ndarray) and piece.dtype.kind in "fiub":
            return piece
        array = to_arrow(piece)
        return masked_numbers(parser.parse(array) if array.type == pa.large_string() else array)

    is_plain = type(held) is np.ndarray and held.dtype.kind in "fiu"
    whole = held if is_plain else np.ma.concatenate(list(map(numbers, column.pieces())))  # type: ignore[no-untyped-call]
    parser.finish()
    values, missing = np.ma.getdata(whole), np.ma.getmaskarray(whole)
    if values.dtype.kind == "i":
        missing = missing | (values == R_MISSING)
    if values.dtype.kind in "iu" and values.itemsize == 8 and not missing.all():
        # Such as nanoseconds since 1970, which only their differences fit a float. No result depends on the origin.
        values = (values - values[~missing].min()).astype(np.uint64)
    values = values.astype(np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64)
    values[missing | np.isinf(values)] = np.nan
    return np.asarray(values)
