"""How results look at a prompt and in a notebook. Names stay text in both."""

import html
from abc import ABC, abstractmethod
from typing import Any

import pandas as pd

from .._messages import printable

_LIMITS: dict[str, Any] = {"max_rows": 40, "max_cols": 16, "float_format": "{:z.3f}".format, "na_rep": ""}


def _as_text(value: Any) -> Any:
    return "" if value is None else printable(value) if isinstance(value, str) else value


def _printable(table: pd.DataFrame) -> pd.DataFrame:
    table = table.rename(index=_as_text, columns=_as_text)
    return table.apply(lambda column: column if column.dtype.kind in "fiub" else column.astype(object).map(_as_text))


class Displayed(ABC):
    @abstractmethod
    def _display(self) -> tuple[str, list[pd.DataFrame]]:
        """A title, and the tables under it."""

    def __repr__(self) -> str:
        title, tables = self._display()
        return "\n\n".join([f"<{printable(title)}>", *(_printable(table).to_string(**_LIMITS) for table in tables)])

    def _repr_html_(self) -> str:
        title, tables = self._display()
        body = "".join(_printable(table).to_html(escape=True, border=0, **_LIMITS) for table in tables)
        # Those classes keep MathJax from reading a name between dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(printable(title))}</b></p>{body}</div>'
