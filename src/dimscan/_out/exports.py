"""Tables and figures for output folders."""

from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from .._atomic import atomic_write
from ..pl._canvas import off_screen

# Spreadsheets skip white space and control characters before a formula, and take full-width signs too.
_FORMULA = "(?s)^([\t\r\n].|[\\pZ\x00-\x1f\x85]*[-=+@\uff0d\uff1d\uff0b\uff20].)"
_QUICKLY: dict[str, dict[str, Any]] = {".png": {"pil_kwargs": {"compress_level": 2}}}


def _field(values: Any) -> Any:
    """A column as it is written. A leading apostrophe keeps a spreadsheet from reading a name as a formula."""
    if values.dtype.kind in "fiu":
        return pa.array(values, from_pandas=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = np.asarray(pd.Categorical(values).codes)
        return _field(values.dtype.categories).take(pa.array(codes, mask=codes < 0))
    if pd.api.types.infer_dtype(values) == "string":
        return pc.replace_substring_regex(pa.array(values, pa.large_string(), from_pandas=True), _FORMULA, r"'\1")
    # Numbers among other things, or too large for 64 bits. A sign before a number makes no formula.
    known = pd.Series(values, dtype=object).where(pd.notna(values), None).tolist()
    texts = pa.array([None if value is None else str(value) for value in known], pa.large_string())
    is_number = pa.array([isinstance(value, Real) for value in known], pa.bool_())
    return pc.if_else(is_number, texts, pc.replace_substring_regex(texts, _FORMULA, r"'\1"))


def write_table(table: pd.DataFrame, path: Path, index_label: str | None = None) -> None:
    """The index is written only if it is given a label. Text is quoted, so that no name can end its field or row."""
    names = table.columns.tolist()
    columns = [column.values for _, column in table.items()]
    if index_label is not None:
        names = [index_label, *names]
        columns = [table.index.to_flat_index().values, *columns]
    header = _field(pd.Index(names, dtype=object, tupleize_cols=False)).fill_null("").to_pylist()
    with atomic_write(path) as file:
        csv.write_csv(pa.table(list(map(_field, columns)), header), file)


def write_figure(draw: Callable[..., Any], *paths: Path) -> None:
    """`draw` makes a new figure, and returns its axes or a list of them."""
    with off_screen():
        figure = np.ravel(draw())[0].figure
        for path in paths:
            with atomic_write(path) as file:
                figure.savefig(file, format=path.suffix[1:], dpi=150, **_QUICKLY.get(path.suffix, {}))
