"""Which columns of a table are dimensions, and which say something about the cells."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from pandas.api.types import infer_dtype

from .._messages import InputError, listing, spelt
from .._sources.source import Column, Kind
from .key_columns import KeyColumns

NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.DOTALL)
CHOOSE = f"Choose the dimensions by prefix with {spelt('embedding')}, or one by one with {spelt('dims')}"
_ANNOTATIONS = ("string", "bytes", "date", "datetime", "empty")  # as pandas calls them
_FEW_SERIES = 8  # a table of genes has hundreds, such as SOX1 and SOX2


class _Series(NamedTuple):
    """Names that share a prefix and end in a number."""

    prefix: str
    names: list[Hashable]
    looks_like_dimensions: bool  # as PC_7, or PC1 to PC30 do, unlike the genes S100A8 and S100A9


def with_prefix(columns: list[Column], prefix: str) -> list[Column]:
    """The prefix and a number, where there are such columns; else all that start with it."""
    for rest, case in product((r"([-_. ]?)\d+", "().*"), (re.NOFLAG, re.IGNORECASE)):
        pattern = re.compile(re.escape(prefix) + rest, case | re.DOTALL)
        found = {column: match[1] for column in columns if (match := pattern.fullmatch(str(column.name)))}
        # PC_1 is the prefix of PC_10, and X_pca_301 may be the first column of X_pca_30.
        rivals = list({separator: column.name for column, separator in reversed(found.items())}.values())[::-1]
        if found and rest != "().*" and prefix[-1].isdecimal() and any(column.name == prefix for column in columns):
            rivals.insert(0, prefix)
        if len(rivals) > 1:
            raise InputError(
                f"embedding {prefix!r} is ambiguous: it fits both {rivals[0]!r} and {rivals[1]!r}, which are not "
                f"numbered alike. Name the columns with {spelt('dims')}"
            )
        if found:
            return list(found)
    available = listing(column.name for column in columns)
    raise InputError(f"unknown embedding {prefix!r}: no column starts with it; available: {available}")


@lru_cache(maxsize=2)
def _series_in(names: tuple[Hashable, ...]) -> list[_Series]:
    """The longest first."""
    members = defaultdict(list)
    for name in names:
        if found := NUMBERED.fullmatch(str(name)):
            members[found[1]].append((int(found[2]), name))
    series = []
    for prefix, numbered in members.items():
        numbers = sorted({number for number, _ in numbered})
        is_marked = prefix[-1:] in ("", "_")
        has_few_gaps = numbers[-1] - numbers[0] < 2 * len(numbers)
        if len(numbers) > 1 and (is_marked or has_few_gaps):
            starts_low = numbers[-1] <= 2 * len(numbers)
            series.append(_Series(prefix, [name for _, name in numbered], is_marked or starts_low))
    return sorted(series, key=lambda one: -len(one.names))


def _prefix(column: Column) -> str | None:
    found = NUMBERED.fullmatch(str(column.name))
    return found[1] if found else None


def without_annotations(columns: list[Column], key_columns: KeyColumns) -> list[Column]:
    """Less the text and the dates. Text that seems meant as a dimension stays, and is refused when it is read."""
    if all(column.kind.is_numeric for column in columns):
        return columns
    prefixes = {_prefix(column) for column in columns if column.kind is Kind.DECIMAL} - {None}

    def seems_a_dimension(column: Column) -> bool:
        if _prefix(column) in prefixes:
            return True
        if column.kind is Kind.CATEGORY:
            return not (key_columns.key(column).is_text or key_columns.key(column).is_numbers)
        if column.head().dtype.kind in "mM":
            return False
        return infer_dtype(column.head()) not in _ANNOTATIONS or key_columns.key(column).spells_numbers

    return [column for column in columns if column.kind.is_numeric or seems_a_dimension(column)]


def refuse_covariates(numeric: list[Column], key_columns: KeyColumns, *, describes_cells: bool) -> None:
    """Numbers that may be about the cells, such as percent_mt or cluster_id, beside those that are dimensions.

    `describes_cells` is False for a data frame that is plainly a matrix, whose columns may then be of any types.
    """
    series = _series_in(tuple([column.name for column in numeric]))
    if series and len(series[0].names) == len(numeric):
        return
    everything = f"To score all columns, give {spelt('embedding', '')}"
    for prefix, names, looks_like_dimensions in series:
        may_be_genes = len(series) > _FEW_SERIES and not prefix.endswith("_")
        if 2 * len(names) >= len(numeric) or (looks_like_dimensions and not may_be_genes):
            numbered = set(names)
            others = listing((column.name for column in numeric if column.name not in numbered), 5)
            by_prefix = f"To score the numbered ones, give {spelt('embedding', prefix)}. " if prefix else ""
            raise InputError(
                f"it is not clear which columns are dimensions: {names[0]!r} to {names[-1]!r} stand beside {others}. "
                f"{everything}. {by_prefix}To choose among them, give {spelt('dims')}"
            )
    if not describes_cells or all(column.kind is not Kind.DECIMAL for column in numeric):
        return
    # R and spreadsheets write a gene that is never expressed as whole zeros.
    whole = [column for column in numeric if column.kind is not Kind.DECIMAL and not _is_all_zero(column)]
    if whole:
        is_first = whole[0] is key_columns.cells.columns[0] and key_columns.key(whole[0]).distinct_share == 1
        raise InputError(
            f"it is not clear which columns are dimensions: {listing((column.name for column in whole), 5)} of whole "
            f"numbers beside decimal ones{'. The first may be cell numbers or a dimension' * is_first}. "
            f"{everything}. {CHOOSE}"
        )


def _is_all_zero(column: Column) -> bool:
    return all(isinstance(piece, np.ndarray) and not piece.any() for piece in column.pieces())
