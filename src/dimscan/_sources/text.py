"""CSV and TSV as pandas, R and spreadsheets save them, parsed a block at a time into a scratch file."""

import io
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from .._allocator import release_freed
from .._memory import MB, Budget
from .._messages import InputError, reading
from .source import Source
from .text_layout import Form, TextLayout, find_layout
from .text_table import TextTable

_HEAD_LINES = 60
_FEW_LINES = 8
_HEAD_CHARACTERS = 1 << 17
_BYTES_PER_HEAD_CHARACTER = 40  # split into fields in more than one way
_LEAST_BLOCK = 1 << 16
_LARGEST_BLOCK = 4 << 20
_LEAST_LINES = 4  # in a block
_BEST_LINES = 256  # in a block
_BLOCKS_IN_FLIGHT = 96  # Arrow reads 32 ahead, and a parsed block of short fields is many times its text
_BYTES_PER_CHARACTER = 16  # a field of one digit takes eight as parsed, and as many again as kept
_THREAD_HEAPS = 6 * MB  # that Arrow's threads keep
_BYTES_PER_COLUMN = 4000  # Arrow's converter, and the record of where its values went


def read_text_table(path: Path, keys: Sequence[Hashable], budget: Budget, *, metadata: bool) -> Source:
    """The columns that `keys` name are read as text, as are all of a `metadata` table's."""
    with reading(path, "a table of text"):
        try:
            head = _head(path, budget)
            layout = find_layout(head, keys, metadata=metadata)
            try:
                table = _parse(path, layout, max(map(len, head)), budget, typed=True)
            except pa.ArrowInvalid:  # the first lines misled about a column's type
                table = _parse(path, layout, max(map(len, head)), budget, typed=False)
        except UnicodeError:
            raise InputError("it is not UTF-8 text. Save it as CSV UTF-8") from None
    budget.hold(_BYTES_PER_COLUMN // 4 * len(layout.headers) + table.in_memory + _THREAD_HEAPS, f"reading {path}")
    return table.source()


def _open(path: Path) -> Any:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def _head(path: Path, budget: Budget) -> list[str]:
    lines = [""]
    size = 0
    with io.TextIOWrapper(_open(path), "utf-8-sig", newline="") as file:
        while len(lines) <= (_HEAD_LINES if size < _HEAD_CHARACTERS else _FEW_LINES):
            if not (text := file.readline(_HEAD_CHARACTERS)):
                break
            size += len(text)
            budget.room(_BYTES_PER_HEAD_CHARACTER * size, f"reading the first lines of {path}")
            lines[-1] += text
            if text.endswith(("\n", "\r")):
                lines.append("")
    return [line for line in lines if line]


def _parse(path: Path, layout: TextLayout, line_length: int, budget: Budget, *, typed: bool) -> TextTable:
    least = max(_LEAST_BLOCK, _LEAST_LINES * line_length)
    most = max(_LARGEST_BLOCK, _BEST_LINES * line_length)
    if path.suffix.lower() != ".gz":  # no more can be in flight than the file holds
        most = max(min(most, path.stat().st_size), least)
    columns = _BYTES_PER_COLUMN * len(layout.headers)
    room = budget.room(columns + _BLOCKS_IN_FLIGHT * least, f"reading {path}", columns + _BLOCKS_IN_FLIGHT * most)
    # With no limit given, a table that fits easily needs no scratch file.
    table = TextTable(path, layout, in_memory=room // 4 if budget.limit is None else MB // 4)
    block = min(max((room - columns) // _BLOCKS_IN_FLIGHT // 2, least), most)
    # Arrow parses a stream on one thread, and a whole file on all.
    whole = budget.limit is None and path.suffix.lower() != ".gz" and _fits_whole(path, budget)
    batches = _batches(path, layout, block, typed, threads=budget.limit is None, whole=whole)
    for batch, following in pairwise(chain(batches, [None])):
        table.add(batch, is_last=following is None)
        release_freed(block)
    return table


def _fits_whole(path: Path, budget: Budget) -> bool:
    size = _BYTES_PER_CHARACTER * path.stat().st_size
    return budget.room(0, f"reading {path}", size) >= size


def _batches(path: Path, layout: TextLayout, block: int, typed: bool, *, threads: bool, whole: bool) -> Iterator[Any]:
    ragged: list[str] = []

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip(f'{layout.separator} \t"'):
            return "skip"
        fields = f"Expected {row.expected_columns} columns, got {row.actual_columns}"
        ragged.append(f"the row {row.text[:60]!r} does not fit the header. {fields}")
        return "error"

    types = {Form.DECIMAL: pa.float64(), Form.WHOLE: pa.int64()} if typed else {}
    names = [str(j) for j in range(len(layout.headers))]
    options = (
        arrow_csv.ReadOptions(skip_rows=layout.skip, column_names=names, block_size=block, use_threads=threads),
        arrow_csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged_row),
        arrow_csv.ConvertOptions(
            column_types={name: types.get(form, pa.binary()) for name, form in zip(names, layout.forms, strict=True)},
            null_values=["", "NA"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,  # R quotes a class that is really called NA
            decimal_point=layout.decimal,
        ),
    )
    try:
        with _open(path) as file:
            if whole:
                batches = arrow_csv.read_csv(file, *options).to_batches()[::-1]
                while batches:
                    yield batches.pop()
            else:
                with arrow_csv.open_csv(file, *options) as reader:
                    yield from reader
    except pa.ArrowInvalid:
        if ragged:
            raise InputError(ragged[0]) from None
        raise
