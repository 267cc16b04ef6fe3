"""The parsed blocks of a text file: numbers as tables of eight-byte words, and text as Arrow holds it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix, Picks, as_index, runs
from .._matrices.precision import NotNumeric
from .._matrices.spill import ScratchFile, Spilled
from .._matrices.stores import ColumnStore, Store
from .._memory import Budget
from .._messages import InputError
from .arrow_tables import from_arrow
from .source import MISSING_TEXTS, TOTAL, Cells, Column, Kind, Source
from .text_layout import NUMBER, Form, TextLayout

_NO_INTEGER = np.iinfo(np.int64).min  # stands for an empty field
_TEXT_SCHEMA = pa.schema([("text", pa.string())])


def _masked(integers: Array) -> Array:
    missing = integers == _NO_INTEGER
    return np.ma.masked_array(integers, missing) if missing.any() else integers


class _Block(NamedTuple):
    numbers: Spilled  # numeric columns x rows
    whole: Array  # which of them hold int64 here, and not float64
    texts: list[Spilled]

    def values(self, picks: Picks, precision: str) -> Array:
        """Rows x those numeric columns."""
        words = np.concatenate([self.numbers[run.start : run.stop] for run in runs(picks)])
        whole = self.whole[as_index(picks)]
        if precision == "int64":
            return _masked(words.T)
        values = words.view(np.float64)
        if whole.any():
            values[whole] = np.where(words[whole] == _NO_INTEGER, np.nan, words[whole])
        return values.T


def _as_text(column: Any) -> Any:
    try:
        column = column.cast(pa.string())
    except pa.ArrowInvalid:
        raise UnicodeError from None
    if not pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        # Names that look the same are the same, however their accents and spaces were typed.
        column = pa.array(column.to_pandas().str.normalize("NFC").str.replace("\xa0", " "), pa.string())
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), None, column)


def _without_empty_rows(columns: list[Any]) -> list[Any]:
    if len(columns) == 1 or not all(column.null_count for column in columns):
        return columns
    occupied = reduce(pc.or_, map(pc.is_valid, columns))
    return [column.filter(occupied) for column in columns]


def _without_totals(columns: list[Any]) -> list[Any]:
    """Less a last row whose only text is a word such as "Total", which no other row has in that column."""
    last = [(column, column[-1].as_py()) for column in columns if column.type == pa.string() and len(column)]
    words = [(column, text) for column, text in last if text and not NUMBER.fullmatch(text.rstrip("% "))]
    if words and all(TOTAL.fullmatch(word) and pc.sum(pc.equal(column, word)).as_py() == 1 for column, word in words):
        return [column[:-1] for column in columns]
    return columns


class TextTable:
    def __init__(self, path: Path, layout: TextLayout, in_memory: int) -> None:
        self._path = path
        self._layout = layout
        self._scratch = ScratchFile(in_memory)
        self._memory_limit = in_memory
        self._numeric = [j for j, form in enumerate(layout.forms) if form is not Form.TEXT]
        self._texts = [j for j, form in enumerate(layout.forms) if form is Form.TEXT]
        self._blocks: list[_Block] = []
        self._length = 0
        self._filled = np.zeros(len(layout.forms), bool)
        self._whole = np.ones(len(self._numeric), bool)
        self._not_numeric: dict[int, str] = {}

    @property
    def in_memory(self) -> int:
        size = self._scratch.file.seek(0, 2)
        return size if size <= self._memory_limit else 0

    def add(self, batch: Any, *, is_last: bool) -> None:
        columns = [_as_text(column) if column.type == pa.binary() else column for column in batch.columns]
        columns = _without_empty_rows(columns)
        columns = _without_totals(columns) if is_last else columns
        if not (rows := len(columns[0])):
            return
        self._filled |= [column.null_count < rows for column in columns]
        words = np.empty((len(self._numeric), rows), np.int64)
        whole = np.zeros(len(self._numeric), bool)
        for slot, place in enumerate(self._numeric):
            column = self._as_numbers(columns[place], slot) if columns[place].type == pa.string() else columns[place]
            whole[slot] = column.type == pa.int64()
            column = column.fill_null(_NO_INTEGER) if whole[slot] and column.null_count else column
            words[slot] = column.to_numpy(zero_copy_only=False).view(np.int64)
        self._whole &= whole
        packed = (pa.record_batch([columns[place]], schema=_TEXT_SCHEMA).serialize() for place in self._texts)
        texts = [self._scratch.put(np.frombuffer(buffer, np.uint8)) for buffer in packed]
        self._blocks.append(_Block(self._scratch.put(words), whole, texts))
        self._length += rows

    def _as_numbers(self, text: Any, slot: int) -> Any:
        """A field that is no number is noted, and refused only if its column is to be scored."""
        if slot not in self._not_numeric:
            plain = pc.if_else(pc.is_in(text, pa.array(MISSING_TEXTS)), None, text)
            plain = plain if self._layout.decimal == "." else pc.replace_substring(plain, self._layout.decimal, ".")
            if self._layout.forms[self._numeric[slot]] is Form.FLAG:
                attempts = [(pa.bool_(), pa.int64())]
            else:
                attempts = [(pa.int64(), pa.int64())] * bool(self._whole[slot]) + [(pa.float64(), pa.float64())]
            for parsed, kept in attempts:
                try:
                    return plain.cast(parsed).cast(kept)
                except pa.ArrowInvalid:
                    continue
            values = plain.to_pandas()
            row = int((pd.to_numeric(values, errors="coerce").isna() & values.notna()).argmax())
            self._not_numeric[slot] = f"data row {self._length + row + 1} holds {text[row].as_py()!r}"
        return pa.nulls(len(text), pa.float64())

    def source(self) -> Source:
        if not self._length:
            raise InputError(f"cannot read {self._path}: it has no rows of data under a header")
        headers = self._layout.headers
        blocks = tuple(self._blocks)
        shared: dict[str, Any] = {"length": self._length, "path": self._path, "blocks": blocks}
        found = {
            place: _ParsedColumn(name=headers[place], slot=slot, parsed_as=Kind.TEXT, untyped=True, **shared)
            for slot, place in enumerate(self._texts)
        }
        for slot, place in enumerate(self._numeric):
            kind = Kind.WHOLE if self._whole[slot] else Kind.DECIMAL
            found[place] = _ParsedColumn(name=headers[place], slot=slot, parsed_as=kind, **shared)
        # A separator at the end of each line makes a column without a header or values.
        columns = tuple(found[j] for j in range(len(headers)) if headers[j] or self._filled[j])
        precisions = np.where(self._whole, "int64", "float64")

        def gather(places: Sequence[int], _: Budget) -> Matrix:
            slots = []
            for column in (columns[place] for place in places):
                if column.kind is Kind.TEXT:
                    raise NotNumeric(f"column {column.name!r} is not numeric: it holds text")
                if column.slot in self._not_numeric:
                    raise NotNumeric(f"column {column.name!r} is not numeric: {self._not_numeric[column.slot]}")
                slots.append(column.slot)
            chunks = max(block.numbers.shape[1] for block in blocks), 1
            store = _NumberStore(
                blocks=blocks, cells=self._length, picks=np.array(slots), precisions=precisions, chunks=chunks
            )
            return DenseMatrix(store)

        return Source(
            Cells(str(self._path), self._length, columns, width=len(self._numeric)), gather=gather, is_file=True
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _ParsedColumn(Column):
    blocks: Sequence[_Block]
    slot: int  # among the text columns, or among the numeric ones
    parsed_as: Kind

    @property
    def kind(self) -> Kind:
        return self.parsed_as

    def _in_block(self, block: _Block) -> Any:
        if self.kind is Kind.TEXT:
            return pa.ipc.read_record_batch(pa.py_buffer(block.texts[self.slot][:]), _TEXT_SCHEMA).column(0)
        precision = "int64" if self.kind is Kind.WHOLE else "float64"
        return pa.array(block.values(range(self.slot, self.slot + 1), precision)[:, 0])

    def _read(self, rows: int) -> Iterator[Any]:
        # The blocks of a wide table have few rows, and a column's role is judged by its first piece.
        held = []
        count = 0
        for block in self.blocks:
            held.append(self._in_block(block))
            count += len(held[-1])
            if count >= rows or block is self.blocks[-1]:
                yield from_arrow(pa.concat_arrays(held))
                held = []
                count = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class _NumberStore(Store):
    blocks: Sequence[_Block]

    def portable(self) -> Store:
        """The scratch file is this process's own, so the values themselves travel."""
        vectors: dict[int, Array] = {}
        for precision, places in self.by_precision().items():
            values = np.concatenate([np.ma.getdata(block) for _, block in self.take(places).stretches(0, precision)])
            vectors |= zip(places, (_masked(values) if precision == "int64" else values).T, strict=True)
        in_order = range(len(self.picks))
        precisions = np.asarray(self.precisions)[as_index(self.picks)]
        return ColumnStore(
            vectors=[vectors[j] for j in in_order], cells=self.cells, picks=in_order, precisions=precisions
        )

    def stretches(self, height: int, precision: str) -> Iterator[tuple[int, Any]]:
        top = 0
        for block in self.blocks:
            yield top, block.values(self.picks, precision)
            top += block.numbers.shape[1]
