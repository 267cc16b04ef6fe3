"""Plain text for a terminal. Users' names are printed as text, never as control codes."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from .._messages import printable


def note(message: str) -> None:
    print(f"dimscan: {printable(message)}", file=sys.stderr)


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_nulls(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    return None if isinstance(value, float) and value != value else value


def print_json(value: Any) -> None:
    """NaN is null, and a name of a type that JSON lacks is its text."""
    print(json.dumps(_with_nulls(value), indent=1, allow_nan=False, default=str))


def print_table(header: Sequence[Any], rows: Iterable[Sequence[Any]], digits: int = 3) -> None:
    """Numbers are aligned to the right, text to the left."""

    def text(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:z.{digits}f}" if value == value else "n/a"
        return f"{value:,}" if isinstance(value, int) else printable(value)

    body = list(rows)
    numeric = [all(isinstance(row[j], int | float) for row in body) for j in range(len(header))]
    lines = [[printable(name) for name in header], *([text(value) for value in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(n) if right else cell.ljust(n) for cell, n, right in zip(line, widths, numeric, strict=True)
        )
        print("  ".join(cells).rstrip())
