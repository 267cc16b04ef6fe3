"""A benchmark's table of runs."""

import re
from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._core.options import RUN_OPTIONS
from .._memory import Budget
from .._messages import InputError, listing, reading, spelt, spelt_out, warn
from .._sources.opening import is_path, open_source
from .._sources.source import MISSING_TEXTS, Column, is_row_header
from .keys import Key
from .labels import look_alike
from .run_options import KEYWORDS, run_options

MAX_RUNS = 100_000
_KNOWN = {name.rstrip("s"): name for name in ("file", "embedding", "labels", "metadata", "dataset", "method")}
_KEYWORDS = {name.replace("_", ""): name for name in (*KEYWORDS, "data")}
_SOURCES = ("file", "embedding", "labels", "metadata")


@dataclass(frozen=True, eq=False)
class Run:
    """One embedding of one file or container, and the label columns to score it against."""

    path: str  # or, for data in memory, what messages call them
    embedding: str | None
    metadata: str | None  # its own, in place of the call's
    labels: dict[Hashable, Any]
    description: dict[str, Any]
    row: dict[str, Any] = field(default_factory=dict)  # as much of that as its table gave
    options: dict[str, Any] = field(default_factory=dict)  # its own, in place of the call's
    options_key: Hashable = ()  # equal for the same options
    data: Any = None  # if they are in memory

    @property
    def source(self) -> Any:
        return self.path if self.data is None else self.data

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


def _is_single(value: Any) -> bool:
    return bool(is_path(value) or (pd.api.types.is_scalar(value) and not getattr(value, "ndim", 0)))  # a tensor is not


def _cells(column: Column, name: str) -> list[Any]:
    values = [value for piece in column.pieces() for value in pd.Series(piece).tolist()]
    if name not in ("data", *RUN_OPTIONS) and (odd := [value for value in values if not _is_single(value)]):
        raise InputError(f"the column {name!r} must hold one path, name or number a row, not {type(odd[0]).__name__}")
    if name in _SOURCES:
        return [None if _plain(value) is None else str(value).strip() for value in values]
    return [_plain(value) if _is_single(value) else value for value in values]


def _name_of(header: Hashable) -> str:
    """As the rules know it, whatever its letter case and punctuation."""
    letters = re.sub(r"[\W_]", "", str(header).lower())
    name = _KNOWN.get(letters.rstrip("s")) or _KEYWORDS.get(letters)
    if name in KEYWORDS and name not in (*_SOURCES, *RUN_OPTIONS):
        raise InputError(
            f"the column {header!r} is named like a keyword that all runs must share: give {spelt(name)}, or rename it"
        )
    return name or str(header)


def _columns(table: Any, reserved: Container[str]) -> dict[str, list[Any]]:
    budget = Budget()
    found = dict[str, list[Any]]()
    cells = open_source(table, ["file"], budget, metadata=True).cells
    if not 0 < cells.count <= MAX_RUNS:
        raise InputError(f"a table of runs must have from 1 to {MAX_RUNS:,} rows, not {cells.count:,}")
    for column in cells.columns:
        if column.name in (None, "") or (is_row_header(column.name) and Key(column, budget).is_counting):
            continue
        name = _name_of(column.name)
        if name in found or name in reserved:
            cause = "comes twice" if name in found else "would clash with one of the results"
            raise InputError(f"the column {column.name!r} {cause}: rename it")
        found[name] = _cells(column, name)
    if "file" not in found and all(map(_is_single, found.get("data", ()))):
        raise InputError(f"a table of runs needs the column 'file', or arrays in 'data'; it has {listing(found)}")
    for name in ("dataset", "method"):
        if alike := look_alike(pd.Index(found.get(name, []), dtype=object).dropna()):
            warn(f"{listing(alike)} in {name!r} look alike, but are averaged apart")
    return found


def _rows(table: Any, reserved: Container[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row that is not empty, by its number from 1, without its blanks."""
    columns = _columns(table, reserved)
    for number, values in enumerate(zip(*columns.values(), strict=True), 1):
        if row := {name: value for name, value in zip(columns, values, strict=True) if value is not None}:
            is_in_memory = not _is_single(row.get("data"))
            if is_in_memory and "file" in row:
                raise InputError(f"run {number} has both a 'file' and 'data': give one of them")
            needed = [*["file"] * (not is_in_memory), *(name for name in ("dataset", "method") if name in columns)]
            if blank := [name for name in needed if name not in row]:
                hint = ". A path goes in 'file', and only values in 'data'" * (blank[0] == "file" and "data" in row)
                raise InputError(f"run {number} has no {blank[0]!r}: fill in every row of that column{hint}")
            yield number, row


def _path_in(folder: Path, written: str) -> Path:
    """A table that was written on Windows has backslashes, and one from its "Copy as path" has quotes."""
    literal = folder / Path(written).expanduser()
    portable = folder / Path(written.strip('"').replace("\\", "/")).expanduser()
    return portable if portable.exists() and not literal.exists() else literal


def _with_options(row: dict[str, Any], number: int) -> tuple[dict[str, Any], dict[str, Any], Hashable]:
    """The row in single values, the options that it sets, and a key that is equal for the same options."""
    options = run_options({name: row[name] for name in RUN_OPTIONS if name in row}, number)
    spelt_row = {name: value if _is_single(value) else spelt_out(tuple(value)) for name, value in row.items()}
    key = tuple((name, spelt_row[name]) for name in options)
    for name in options:
        # A mask is no setting, and so does not describe the run: each seed has its own vanished dimensions.
        if not _is_single(row[name]) and np.asarray(row[name]).dtype == bool:
            del spelt_row[name]
    return spelt_row, options, key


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
    in_memory: dict[int, str] = {}  # a name for each container, so that its embeddings share their labels
    repeats = []
    with reading(table if is_path(table) else None, "a table of runs"):
        for number, row in _rows(table, reserved):
            asked = {key: key} if (key := row.pop("labels", None)) else labels
            if not asked:
                raise InputError(f"run {number} has no label column: give {spelt('labels')}, or a column 'labels'")
            data = None if _is_single(row.get("data")) else row.pop("data")
            row, options, options_key = _with_options(row, number)
            path = _path_in(folder, row["file"]) if data is None else in_memory.setdefault(id(data), f"run {number}")
            metadata = _path_in(folder, row["metadata"]) if "metadata" in row else None
            files = Path(path).resolve(), metadata and metadata.resolve()
            for embedding, name in product([row["embedding"]] if "embedding" in row else embeddings, asked):
                description = row | {"embedding": embedding or options.get("layer", layer) or "X"}
                work = files, description["embedding"], name, options_key
                if (first := first_rows.setdefault(work, number)) != number:
                    repeats.append(f"run {number} repeats run {first}")
                    continue
                metadata_path = str(metadata) if metadata else None
                run = Run(str(path), embedding, metadata_path, {}, description, row, options, options_key, data)
                runs.setdefault((run.path, options_key, *description.items()), run).labels[name] = asked[name]
    if repeats:
        warn(f"rows with the same file, embedding, labels and options count once: {listing(dict.fromkeys(repeats), 5)}")
    return list(runs.values())
