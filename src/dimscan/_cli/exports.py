"""Tables and figures for `--out`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from .._atomic import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from reading a name as a formula."""
    risky = isinstance(value, str) and len(value) > 1 and value.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{value}" if risky else value


def write_table(table: pd.DataFrame, path: Path, index_label: str | None = None) -> None:
    """The index is written only if it is given a label."""
    safe = table.rename(columns=_as_text, index=_as_text if index_label else None)
    for j, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(j, safe.iloc[:, j].map(_as_text))
    with atomic_write(path) as file:
        safe.to_csv(file, index=index_label is not None, index_label=index_label, encoding="utf-8")


def write_figure(draw: Callable[..., Any], *paths: Path) -> None:
    """`draw` makes a new figure and returns its axes."""
    import matplotlib

    matplotlib.use("agg")
    from matplotlib import pyplot

    figure = draw().figure
    try:
        for path in paths:
            with atomic_write(path) as file:
                figure.savefig(file, format=path.suffix[1:], dpi=150)
    finally:
        pyplot.close(figure)


def refuse_to_overwrite(inputs: Iterable[str | None], folder: Path, outputs: Iterable[str]) -> None:
    taken = {(folder / name).resolve() for name in outputs}
    for name in inputs:
        if name is not None and Path(name).expanduser().resolve() in taken:
            raise ValueError(f"--out would overwrite the input {name}: choose another folder")
