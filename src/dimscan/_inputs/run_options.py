"""The columns of a table of runs that are named like keywords, and so set them for their run."""

import ast
import re
from typing import Any

import pandas as pd

from .._core.options import Dimensions, Factors, Method, Resampling, Resources, Selection
from .._matrices.matrix import MAX_DIMS
from .._messages import InputError
from .._sources.text_layout import NUMBER

_OPTION_CLASSES = Method, Resampling, Dimensions, Selection, Factors, Resources
KEYWORDS = [
    *(option.name for kind in _OPTION_CLASSES for option in kind.options()),
    "embedding",
    "embeddings",
    "client",
]
_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _several(text: str) -> Any:
    """Parted by commas or, if they are numbers, by spaces; or a list as pandas writes one."""
    if text.startswith("["):
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError):
            raise InputError(f"{text!r} is not a list: part the values by commas") from None
    parts = re.split(r"[\s,]+" if re.fullmatch(r"[\d\s,]+", text) else r"\s*,\s*", text)
    return [int(part) if part.isdecimal() and part == str(int(part)) else part for part in parts if part]


def _value(name: str, cell: Any) -> Any:
    if name == "split_signs":
        if str(cell).lower() not in _YES_OR_NO:
            raise InputError(f"split_signs must be true or false, not {cell!r}")
        return _YES_OR_NO[str(cell).lower()]
    if name == "dims" and type(cell) is int:
        if not 0 < cell <= MAX_DIMS:
            raise InputError(f"dims must be from 1 to {MAX_DIMS:,} to count the first dimensions, not {cell}")
        return range(cell)
    if name == "min_abs" and isinstance(cell, str) and NUMBER.fullmatch(cell):
        return float(cell.replace(",", "."))
    if name == "cells" and pd.api.types.is_scalar(cell) and not isinstance(cell, str):
        raise InputError(f"cells must name a true/false column, not {cell!r}")
    return _several(cell) if name in ("dims", "n_bins", "ignore_labels") and isinstance(cell, str) else cell


def run_options(cells: dict[str, Any], number: int) -> dict[str, Any]:
    """A row's keywords, checked, from its cells in such columns."""
    try:
        options = {name: _value(name, cell) for name, cell in cells.items()}
        for kind in _OPTION_CLASSES:
            kind.of(options)
    except InputError as error:
        raise InputError(f"run {number}: {error}. If that column only describes the runs, rename it") from None
    return options
