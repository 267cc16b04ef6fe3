"""A benchmark's table of runs."""

import re
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from .._memory import Budget
from .._messages import InputError, listing, reading, spelt, warn
from .._sources.opening import is_path, open_source
from .._sources.source import MISSING_TEXTS, Column, is_row_header
from .keys import Key
from .labels import look_alike

MAX_RUNS = 100_000
_KNOWN = {name.rstrip("s"): name for name in ("file", "embedding", "labels", "metadata", "dataset", "method")}
_SOURCES = ("file", "embedding", "labels", "metadata")


@dataclass(frozen=True, eq=False)
class Run:
    """One embedding of one file, and the label columns to score it against."""

    path: str
    embedding: str | None
    metadata: str | None  # its own, in place of the call's
    labels: dict[Hashable, Any]
    description: dict[str, Any]
    row: dict[str, Any] = field(default_factory=dict)  # as much of that as its table gave

    @cached_property
    def resolved(self) -> Path:
        return Path(self.path).expanduser().resolve()


def _plain(value: Any) -> Any:
    """None for a blank. Numbers are alike however they were stored, so that the tables of several jobs agree."""
    if isinstance(value, str):
        value = value.strip()
        if re.fullmatch(r"-?\d{1,15}(\.\d+)?(e-\d\d)?", value) and value in (repr(float(value)), f"{float(value):.0f}"):
            value = float(value)
    if value is None or value is pd.NA or value != value or value in MISSING_TEXTS:
        return None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _cells(column: Column, name: str) -> list[Any]:
    values = [value for piece in column.pieces() for value in pd.Series(piece).tolist()]
    if odd := [value for value in values if not (pd.api.types.is_scalar(value) or is_path(value))]:
        raise InputError(f"the column {name!r} must hold one path, name or number a row, not {type(odd[0]).__name__}")
    if name in _SOURCES:
        return [None if _plain(value) is None else str(value).strip() for value in values]
    return list(map(_plain, values))


def _columns(table: Any, reserved: Container[str]) -> dict[str, list[Any]]:
    budget = Budget()
    found = dict[str, list[Any]]()
    cells = open_source(table, ["file"], budget, metadata=True).cells
    if not 0 < cells.count <= MAX_RUNS:
        raise InputError(f"a table of runs must have from 1 to {MAX_RUNS:,} rows, not {cells.count:,}")
    for column in cells.columns:
        if column.name in (None, "") or (is_row_header(column.name) and Key(column, budget).is_counting):
            continue
        name = _KNOWN.get(re.sub(r"[\W_]", "", str(column.name).lower()).rstrip("s"), str(column.name))
        if name in found or name in reserved:
            cause = "comes twice" if name in found else "would clash with one of the results"
            raise InputError(f"the column {column.name!r} {cause}: rename it")
        found[name] = _cells(column, name)
    if "file" not in found:
        raise InputError(f"a table of runs needs the column 'file'; it has {listing(found)}")
    for name in ("dataset", "method"):
        if alike := look_alike(pd.Index(found.get(name, []), dtype=object).dropna()):
            warn(f"{listing(alike)} in {name!r} look alike, but are averaged apart")
    return found


def _rows(table: Any, reserved: Container[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row that is not empty, by its number from 1, without its blanks."""
    columns = _columns(table, reserved)
    for number, values in enumerate(zip(*columns.values(), strict=True), 1):
        if row := {name: value for name, value in zip(columns, values, strict=True) if value is not None}:
            if blank := [name for name in ("file", "dataset", "method") if name in columns and name not in row]:
                raise InputError(f"run {number} has no {blank[0]!r}: fill in every row of that column")
            yield number, row


def _path_in(folder: Path, written: str) -> Path:
    """A table that was written on Windows has backslashes, and one from its "Copy as path" has quotes."""
    literal = folder / Path(written).expanduser()
    portable = folder / Path(written.strip('"').replace("\\", "/")).expanduser()
    return portable if portable.exists() and not literal.exists() else literal


def read_runs(
    table: Any,
    labels: Mapping[Hashable, Any],
    embeddings: list[str | None],
    layer: str | None,
    reserved: Container[str],
) -> list[Run]:
    """`labels` and `embeddings` serve the rows that name none. Rows that differ only in `labels` are one run."""
    folder = Path(table).expanduser().parent if is_path(table) else Path()
    runs: dict[Hashable, Run] = {}
    first_rows: dict[Hashable, int] = {}  # by the work that they ask for
    repeats = []
    with reading(table if is_path(table) else None, "a table of runs"):
        for number, row in _rows(table, reserved):
            asked = {key: key} if (key := row.pop("labels", None)) else labels
            if not asked:
                raise InputError(f"run {number} has no label column: give {spelt('labels')}, or a column 'labels'")
            path = _path_in(folder, row["file"])
            metadata = _path_in(folder, row["metadata"]) if "metadata" in row else None
            files = path.resolve(), metadata and metadata.resolve()
            for embedding, name in product([row["embedding"]] if "embedding" in row else embeddings, asked):
                description = row | {"embedding": embedding or layer or "X"}
                first = first_rows.setdefault((files, description["embedding"], name), number)
                if first != number:
                    repeats.append(f"run {number} repeats run {first}")
                    continue
                run = Run(str(path), embedding, str(metadata) if metadata else None, {}, description, row)
                runs.setdefault(tuple(description.items()), run).labels[name] = asked[name]
    if repeats:
        warn(f"rows with the same file, embedding and labels count once: {listing(dict.fromkeys(repeats), 5)}")
    return list(runs.values())
