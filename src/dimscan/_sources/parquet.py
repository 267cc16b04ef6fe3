"""A Parquet file, or a folder of parts, read a few columns at a time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from .._allocator import release_freed
from .._memory import Budget
from .._messages import InputError, listing, reading
from .arrow_tables import arrow_source
from .source import Source, index_column

_PAGE_ROWS = 1 << 17  # a column's reader holds about this many values, in its pages and its dictionary
_COPIES = 20
_READER_BYTES = 6 << 20  # for one column, with the usual pages of a megabyte
_READ_BUFFER = 1 << 16
_MOST_OPEN = 32
_FOOTER_GROWTH = 24  # a parsed footer, with its schema and readers, against its size in the file


@dataclass(frozen=True, eq=False)
class _Parts:
    path: Path
    files: tuple[Path, ...]
    constants: tuple[dict[str, Any], ...]  # per file, the values that its folders' names give
    schema: Any = None
    length: int = 0
    longest_group: int = 0  # of rows
    # Opening a file parses its whole footer, which must not happen for each column.
    opened: dict[Path, Any] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"opened": {}}

    @property
    def layout(self) -> dict[str, Any]:
        return {"chunks": (min(self.longest_group, _PAGE_ROWS), 1), "copies": _COPIES, "path": self.path}

    def portable(self, places: Sequence[int]) -> "_Parts":
        return self

    def open(self, path: Path) -> Any:
        if path in self.opened:
            return self.opened[path]
        # Given a path, Arrow would read it into its own allocator's memory, whichever is set.
        file = parquet.ParquetFile(pa.OSFile(str(path)), buffer_size=_READ_BUFFER, pre_buffer=False)
        if len(self.opened) < _MOST_OPEN:
            self.opened[path] = file
        return file

    def read(self, places: Sequence[int], rows: int) -> Iterator[list[Any]]:
        fields = list(map(self.schema.field, places))
        for path, constants in zip(self.files, self.constants, strict=True):
            stored = [stored_field.name for stored_field in fields if stored_field.name not in constants]
            for batch in self.open(path).iter_batches(rows, columns=stored, use_threads=False):
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns |= {name: pa.repeat(value, batch.num_rows) for name, value in constants.items()}
                yield [_as_type(columns[wanted.name], wanted.type) for wanted in fields]
                release_freed(batch.nbytes)


def _as_type(array: Any, kind: Any) -> Any:
    """Parts may differ in a column's type. The cast is by value, and refuses to lose any."""
    return array if array.type == kind else array.cast(kind)


def _in_number_order(path: Path) -> list[Any]:
    return [int(word) if word.isdecimal() else word for word in re.split(r"(\d+)", path.as_posix())]


def _find_parts(folder: Path) -> tuple[_Parts, list[Any]]:
    """With the fields that folders named `key=value` stand for."""
    from pyarrow import dataset

    guessed = dataset.dataset(folder.absolute(), format="parquet", partitioning="hive")
    fragments = sorted(guessed.get_fragments(), key=lambda fragment: _in_number_order(Path(fragment.path)))
    if not fragments:
        raise InputError("the folder has no Parquet files")
    names = dict.fromkeys(name for part in fragments for name in dataset.get_partition_keys(part.partition_expression))
    as_text = dataset.HivePartitioning(pa.schema([(name, pa.string()) for name in names]))
    files = tuple(Path(fragment.path) for fragment in fragments)
    places = (file.relative_to(folder.absolute()).as_posix() for file in files)
    keys = [dataset.get_partition_keys(as_text.parse(place)) for place in places]
    constants = tuple({name: key.get(name) for name in names} for key in keys)

    def field_of(name: str) -> Any:
        """Arrow would take 01 and 1 for one number."""
        padded = any(re.match(r"[-+]?0.", values[name] or "") for values in constants)
        return pa.field(name, pa.string()) if padded else guessed.schema.field(name)

    return _Parts(folder, files, constants), list(map(field_of, names))


def _footer_size(path: Path) -> int:
    with path.open("rb") as file:
        before = file.seek(-8, 2)
        size = int.from_bytes(file.read(4), "little")
        return size if size < before and file.read() == b"PAR1" else 0  # Arrow refuses the others


def open_parquet(path: Path, budget: Budget) -> Source:
    with reading(path, "Parquet"):
        parts, partitions = _find_parts(path) if path.is_dir() else (_Parts(path, (path.absolute(),), ({},)), [])
        size = parts.files[0].stat().st_size
        footers = sum(map(_footer_size, parts.files[: _MOST_OPEN + 1]))
        budget.hold(_FOOTER_GROWTH * footers, f"reading {path}", meanwhile=min(4 * size, _READER_BYTES))
        parts = _described(parts)
        schema = parts.schema
        length = parts.length
        for partition in partitions:
            schema = schema if partition.name in schema.names else schema.append(partition)
        source = arrow_source(replace(parts, schema=schema), str(path))
    cells = replace(source.cells, ordered=not partitions)
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and len(parts.files) == 1:  # pandas saves a range as its bounds
            numbers = pd.RangeIndex(index["start"], index["stop"], index["step"], name=index["name"])
            if len(numbers) == length:
                cells = replace(cells, columns=(*cells.columns, index_column(numbers)))
    return replace(source, cells=cells)


def _described(parts: _Parts) -> _Parts:
    schema = None
    groups = []
    for path in parts.files:
        file = parts.open(path)
        part_schema = file.schema_arrow
        groups += [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        if len(set(part_schema.names)) < len(part_schema):
            names = pd.Index(part_schema.names)
            raise InputError(f"it has several columns named {listing(names[names.duplicated()], 5)}")
        if schema is not None and set(part_schema.names) != set(schema.names):
            raise InputError(
                f"only some of its parts have {listing(sorted(set(part_schema.names) ^ set(schema.names)), 5)}"
            )
        schema = (
            part_schema if schema is None else pa.unify_schemas([schema, part_schema], promote_options="permissive")
        )
    if not sum(groups):
        raise InputError("it has no cells")
    return replace(parts, schema=schema, length=sum(groups), longest_group=max(groups))
