"""Tables and figures for output folders."""

import csv
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._atomic import atomic_write
from .._messages import InputError
from ..pl._canvas import off_screen

# Spreadsheets skip white space and control characters before a formula, and take full-width signs too.
_FORMULA = re.compile(r"[\t\r\n].|[\s\x00-\x1f]*[-=+@\uff0d\uff1d\uff0b\uff20].", re.DOTALL)
_QUICKLY: dict[str, dict[str, Any]] = {".png": {"pil_kwargs": {"compress_level": 2}}}


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from reading a name as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_table(table: pd.DataFrame, path: Path, index_label: str | None = None) -> None:
    """The index is written only if it is given a label. Text is quoted, so that no name can end its field or row."""
    safe = table.rename(columns=_as_text, index=_as_text if index_label else None)
    for j, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(j, safe.iloc[:, j].map(_as_text))
    with atomic_write(path) as file:
        safe.to_csv(file, index=index_label is not None, index_label=index_label, quoting=csv.QUOTE_NONNUMERIC)


def write_figure(draw: Callable[..., Any], *paths: Path) -> None:
    """`draw` makes a new figure, and returns its axes or a list of them."""
    with off_screen():
        figure = np.ravel(draw())[0].figure
        for path in paths:
            with atomic_write(path) as file:
                figure.savefig(file, format=path.suffix[1:], dpi=150, **_QUICKLY.get(path.suffix, {}))


def refuse_to_overwrite(inputs: Iterable[Any], folder: Path, outputs: Iterable[str]) -> None:
    taken = {(folder / name).resolve() for name in outputs}
    for name in inputs:
        if name is not None and Path(name).expanduser().resolve() in taken:
            raise InputError(f"--out would overwrite the input {name}: choose another folder")
