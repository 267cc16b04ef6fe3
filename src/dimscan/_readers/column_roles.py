"""Find the columns of a saved table that identify cells, so that they are never scored as dimensions."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._inputs.cell_names import has_names
from .._inputs.sources import named_columns

_NAME_HEADER = re.compile(
    r"|unnamed0|(level|indexlevel)0|(cell|obs|row|sample)?(id|ids|name|names|index|barcode|barcodes)|cells?|rows?|rn"
)


def is_name_header(header: Hashable) -> bool:
    return bool(_NAME_HEADER.fullmatch(re.sub(r"[\W_]", "", str(header).lower())))


def _mostly_numbers(column: pd.Series) -> bool:
    return bool(pd.to_numeric(column[:1000], errors="coerce").notna().mean() > 0.5)


def _integers(column: pd.Series) -> Any:
    if pd.api.types.is_integer_dtype(column.dtype):
        return None if column.hasnans else column.to_numpy()
    if pd.api.types.is_numeric_dtype(column.dtype) or not re.fullmatch(r"\d{1,18}", str(column.iloc[0])):
        return None
    text = column.astype(str)
    return text.to_numpy().astype(np.int64) if text.str.fullmatch(r"\d{1,18}").all() else None


def identifying_columns(
    candidates: Mapping[int, pd.Series], headers: list[str], *, beside_floats: bool, metadata: bool
) -> tuple[set[int], pd.Index | None]:
    """Among the columns of text or integers, by position: those that identify cells, and the cells' names."""
    names: list[pd.Series] = []
    numbers, found = [], set()
    for place, column in candidates.items():
        if not isinstance(column.iloc[0], Hashable):  # a column of lists
            continue
        integers, declared = _integers(column), is_name_header(headers[place])
        if integers is not None and len(column) > 2 and integers[0] in (0, 1) and (np.diff(integers) == 1).all():
            if declared or beside_floats or metadata or place == 0:
                found.add(place)
                numbers.append((True, column))
        elif declared and (place == 0 or column.is_unique):
            found.add(place)
            if integers is None:
                names.insert(0 if column.is_unique else len(names), column)
            else:
                numbers.append((False, column))
        elif integers is not None:
            if place == 0 and column.is_unique and metadata:
                numbers.append((False, column))
            elif place == 0 and column.is_unique and beside_floats:
                raise ValueError(
                    f"the first column, {headers[0]!r}, holds distinct whole numbers, so it may be cell numbers or a "
                    "dimension: name it 'cell', or write it with decimals"
                )
        elif not names and not column.hasnans and column.is_unique and not _mostly_numbers(column):
            found.add(place)
            names.append(column)
    best = [*names, *(column for _, column in sorted(numbers, key=lambda entry: entry[0]))]
    return found, pd.Index(best[0].astype(str)).rename(None) if best else None


def indexed_by_cell(metadata: pd.DataFrame, label_keys: Sequence[Hashable]) -> pd.DataFrame:
    """A metadata frame that has its cell names in a column, as `read_csv` leaves them, with those as its index."""
    if metadata.empty or (has_names(metadata.index) and not pd.api.types.is_integer_dtype(metadata.index)):
        return metadata
    labels = named_columns(list(metadata), label_keys)
    text = {
        place: column
        for place, (name, column) in enumerate(metadata.items())
        if name not in labels and not pd.api.types.is_numeric_dtype(column)
    }
    _, names = identifying_columns(text, list(map(str, metadata)), beside_floats=False, metadata=True)
    return metadata if names is None else metadata.set_axis(names)
