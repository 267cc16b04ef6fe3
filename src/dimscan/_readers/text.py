"""CSV and TSV as pandas, R and spreadsheets save them."""

import csv
import io
from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from .._inputs.sources import Source, TableSource, named_columns
from .._memory import budget
from .column_roles import identifying_columns, is_name_header
from .text_layout import Layout, find_layout

_HEAD_LINES = 60
_MEMORY_PER_BYTE = 2  # the parsed table, and the data frame made of it


def read_text_table(path: Path, label_keys: Sequence[Hashable], max_memory: int | None, *, metadata: bool) -> Source:
    needed = _MEMORY_PER_BYTE * path.stat().st_size
    budget(max_memory, needed, needed, f"reading {path} (a text file is read whole; .h5ad, .npy and Parquet are not)")
    try:
        with io.TextIOWrapper(_open(path), "utf-8-sig", newline="") as file:
            head = list(islice(file, _HEAD_LINES))
        layout = find_layout(head, label_keys)
        labels = named_columns(layout.headers, label_keys)
        as_text = [
            metadata or not numeric or is_name_header(header)
            for header, numeric in zip(layout.headers, layout.numeric, strict=True)
        ]
        source = TableSource(
            _to_frame(_parse(path, layout, as_text, max(map(len, head))), layout, labels, metadata), label_keys
        )
        source.held = needed // 2
        return source
    except UnicodeError:
        raise ValueError(f"cannot read {path}: it is not UTF-8 text. Save it as CSV UTF-8") from None
    except (ValueError, csv.Error, OSError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _open(path: Path) -> Any:
    return pa.input_stream(str(path), compression="gzip" if path.suffix.lower() == ".gz" else None)


def _parse(path: Path, layout: Layout, as_text: list[bool], line_length: int) -> Any:
    def on_ragged_row(row: Any) -> str:
        return "error" if row.text.strip(f'{layout.separator} \t"') else "skip"

    keys = [str(j) for j in range(len(as_text))]
    with _open(path) as file:
        return arrow_csv.read_csv(
            file,
            arrow_csv.ReadOptions(skip_rows=layout.skip, column_names=keys, block_size=max(1 << 22, 256 * line_length)),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged_row
            ),
            arrow_csv.ConvertOptions(
                column_types={key: pa.string() for key, text in zip(keys, as_text, strict=True) if text},
                null_values=["", "NA"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,  # R quotes a class that is really called NA
                decimal_point=layout.decimal,
            ),
        )


def _trimmed(column: Any) -> Any:
    if not pa.types.is_string(column.type):
        return column
    if not pc.all(pc.string_is_ascii(column)).as_py():
        # Names that look the same are the same, however their accents and spaces were typed.
        column = pa.array(column.to_pandas().str.normalize("NFC").str.replace("\xa0", " "), pa.string())
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(column, ""), None, column)


def _as_dimension(column: pd.Series, layout: Layout, place: int) -> pd.Series:
    """A column that came as text, in numbers if it should be. Other text is refused only if it is to be scored."""
    if column.dropna().str.lower().isin(("true", "false")).all():
        return column.str.lower().map({"true": True, "false": False}).astype("boolean")
    if not layout.numeric[place]:
        return column
    text = column.str.replace(layout.decimal, ".")
    wrong = pd.to_numeric(text, errors="coerce").isna() & text.notna() & (text.str.lower() != "nan")
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"column {layout.headers[place]!r} is not numeric: data row {row + 1} holds {column.iloc[row]!r}"
        )
    return text.astype(float)


def _to_frame(table: Any, layout: Layout, labels: set[Hashable], metadata: bool) -> pd.DataFrame:
    table = pa.table([_trimmed(column) for column in table.columns], table.column_names)
    if all(column.null_count for column in table.columns) and table.num_columns > 1:
        occupied = pc.is_valid(table[0])
        for column in table.columns[1:]:
            occupied = pc.or_(occupied, pc.is_valid(column))
        table = table.filter(occupied)
    headers = layout.headers
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get, split_blocks=True)
    places = [j for j, column in enumerate(table.columns) if headers[j] or column.null_count < len(column)]
    unlabelled = [j for j in places if headers[j] not in labels]
    candidates = {j: frame[str(j)] for j in unlabelled if not pa.types.is_floating(table[j].type) and len(frame)}
    identifying, names = identifying_columns(
        candidates, headers, beside_floats=len(candidates) < len(unlabelled), metadata=metadata
    )
    for j in candidates:
        if j not in identifying and not metadata and pa.types.is_string(table[j].type):
            frame[str(j)] = _as_dimension(frame[str(j)], layout, j)
    kept = [j for j in places if j not in identifying]
    frame = frame.iloc[:, kept].set_axis([headers[j] for j in kept], axis=1)
    return frame if names is None else frame.set_axis(names)
