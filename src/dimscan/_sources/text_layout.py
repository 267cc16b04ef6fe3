"""Work out from its first lines how a table was saved: separator, title lines, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain

from .._messages import InputError, named
from .source import MISSING_TEXTS, is_name_header

_SEPARATORS = ("\t", ";", ",", "|", " ")
NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_WHOLE = re.compile(r"[+-]?\d+")
_MOST_DIGITS = 18  # longer whole numbers can only be names
_MISSING = {"NA", *MISSING_TEXTS}


class Form(Enum):
    """How a column is read, judged by the first lines."""

    DECIMAL = auto()
    WHOLE = auto()
    FLAG = auto()
    TEXT = auto()


@dataclass(frozen=True)
class TextLayout:
    separator: str
    skip: int  # lines before the first row of data
    headers: list[str]
    forms: list[Form]
    decimal: str


def _has_key(fields: Sequence[str], keys: Sequence[Hashable]) -> bool:
    return any(named(fields, key) for key in keys)


def _is_type_row(fields: list[str]) -> bool:
    """Single Cell Portal puts one under the header."""
    return fields[0].upper() == "TYPE" and {field.lower() for field in fields[1:]} <= {"numeric", "group", ""}


def _form(fields: Sequence[str], numeric: bool) -> Form:
    present = [field for field in fields if field not in _MISSING]
    if present and all(field.lower() in ("true", "false") for field in present):
        return Form.FLAG
    if present and not numeric:
        return Form.TEXT
    if not all(map(_WHOLE.fullmatch, present)):
        return Form.DECIMAL
    if any(len(field) > 1 and field[0] == "0" for field in present):  # padded, as only names are
        return Form.TEXT
    return (
        Form.TEXT
        if any(abs(int(field[:40])) >= 2**63 for field in present if len(field) > _MOST_DIGITS)
        else Form.WHOLE
    )


def _split(lines: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    """(lines before it, fields) for each row that holds anything."""
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    before = 0
    for fields in reader:
        if any(field.strip() for field in fields):
            rows.append((before, [field.strip() for field in fields]))
        before = reader.line_num
    return rows


def _heads_a_table(first: list[str], last: list[str], lines: Sequence[str]) -> bool:
    quoted = any('" ' in line for line in lines[-2:])
    return quoted or (len(first) > 1 and any(map(NUMBER.fullmatch, last[1:])))


def _splits(lines: Sequence[str]) -> Iterator[tuple[str, int, list[tuple[int, list[str]]]]]:
    """Each separator that cuts most rows into the same number of fields, with that number and the rows; then none."""
    for separator in _SEPARATORS:
        try:
            rows = _split(lines, separator)
        except csv.Error:  # a whole line of a wide table is too long for one field
            continue
        widths = Counter(len(fields) for _, fields in reversed(rows))
        width, count = widths.most_common(1)[0] if rows else (1, 0)
        # A list of labels such as "cluster 1" has spaces too, but none in its header.
        plausible = separator != " " or (rows and _heads_a_table(rows[0][1], rows[-1][1], lines))
        if width > 1 and 2 * count >= len(rows) and plausible:
            yield separator, width, rows
    with suppress(csv.Error):
        yield ",", 1, _split(lines, ",")


def _best_split(lines: Sequence[str], keys: Sequence[Hashable]) -> tuple[str, int, list[tuple[int, list[str]]]]:
    """The first, unless only a later one shows a column that the call names."""
    splits = _splits(lines)
    first = next(splits)
    with_key = (
        split
        for split in chain([first], splits)
        if any(_has_key(fields, keys) for _, fields in split[2][: len(split[2]) // 2 + 1])
    )
    return next(with_key, first) if keys else first


def _counts_columns(fields: list[str]) -> bool:
    return len(fields) > 1 and any(fields == [str(i + first) for i in range(len(fields))] for first in (0, 1))


def _is_header_of_numbers(fields: list[str], numeric: list[bool], below: list[list[str]]) -> bool:
    """As pandas numbers the columns of an unnamed matrix, or as programmes are numbered after some were dropped."""
    places = [place for place, field in enumerate(fields) if numeric[place] and field]
    numbers = [fields[place] for place in places]
    if is_name_header(fields[0]) or _counts_columns(numbers) or _counts_columns(numbers[1:]) or fields == ["0"]:
        return True
    if len(set(numbers)) < max(len(numbers), 2) or not all(map(str.isdecimal, numbers)):
        return False
    return bool(below) and all(10 * sum(row[place].isdecimal() for row in below) < len(below) for place in places)


def _header_and_start(rows: list[list[str]], numeric: list[bool], keys: Sequence[Hashable]) -> tuple[int | None, int]:
    """The places of the header, if there is one, and of the first row of data."""
    width = len(numeric)
    body = [fields for fields in rows[len(rows) // 2 :] if len(fields) == width]
    filled = max(sum(map(bool, fields)) for fields in body or rows[-1:])

    def is_data(fields: list[str]) -> bool:
        numbers = [field for field, expected in zip(fields, numeric, strict=False) if expected]
        return len(fields) == width and any(map(NUMBER.fullmatch, numbers)) and not _has_key(fields, keys)

    def may_be_header(fields: list[str]) -> bool:
        # R's write.table gives the row names no header; a spreadsheet pads a title line with empty fields.
        return len(fields) in (width - 1, width) and sum(map(bool, fields)) >= min(max(filled - 1, 1), 2)

    first_data = next((i for i, fields in enumerate(rows) if is_data(fields)), len(rows))
    above = [i for i in range(min(first_data, len(rows) - 1)) if may_be_header(rows[i])]
    keyed = [i for i in above if _has_key(rows[i], keys)]
    header = next(iter(keyed), max(above, key=lambda i: sum(map(bool, rows[i][1 - width :])), default=None))
    if header is None and first_data < len(rows):
        below = [fields for fields in rows[first_data + 1 :] if len(fields) == width]
        header = first_data if _is_header_of_numbers(rows[first_data], numeric, below) else None
    start = first_data if header is None else header + 1
    if start == len(rows):
        raise InputError("it has no rows of data under a header")
    return header, start


def _headers(fields: list[str] | None, numeric: list[bool]) -> list[str]:
    """One for each column. `fields` is None where the table has no header."""
    if fields is None:
        made_up = [f"dim_{j}" for j in range(len(numeric))]
        return made_up if numeric[0] else ["", *made_up[:-1]]
    return [""] * (len(numeric) - len(fields)) + [fields[0].removeprefix("# "), *fields[1:]]


def _numeric_columns(rows: list[list[str]], width: int) -> list[bool]:
    """By the second half of the rows, which no title or header reaches."""
    body = [fields for fields in rows[len(rows) // 2 :] if len(fields) == width]
    return [
        2 * sum(bool(NUMBER.fullmatch(field)) for field in column) > sum(field not in ("", "NA") for field in column)
        for column in zip(*body, strict=True)
    ] or [False] * width


def find_layout(lines: Sequence[str], keys: Sequence[Hashable], *, metadata: bool) -> TextLayout:
    separator, width, placed = _best_split(lines, keys)
    placed = [row for i, row in enumerate(placed) if not (i and width > 1 and _is_type_row(row[1]))]
    if not placed:
        raise InputError("it is empty")
    rows = [fields for _, fields in placed]
    numeric = _numeric_columns(rows, width)
    header, start = _header_and_start(rows, numeric, keys)
    headers = _headers(None if header is None else rows[header], numeric)
    columns = list(zip(*(fields for fields in rows[start:] if len(fields) == width), strict=True)) or [()] * width
    as_text = {name for key in keys for name in named(headers, key)}
    forms = list(map(_form, columns, numeric))
    for place, name in enumerate(headers):
        if metadata or name in as_text or ((place == 0 or forms[place] is Form.WHOLE) and is_name_header(name)):
            forms[place] = Form.TEXT
    numbers = [field for form, fields in zip(forms, columns, strict=True) if form is Form.DECIMAL for field in fields]
    return TextLayout(separator, placed[start][0], headers, forms, _decimal_mark(numbers))


def ambiguous_mark(number: str) -> InputError:
    mark = "comma" if "," in number else "point"
    return InputError(f"{number} is ambiguous: its {mark} may mark decimals or thousands. Save plain numbers")


def _decimal_mark(numbers: list[str]) -> str:
    """A point is in doubt only beside numbers such as 987, as where a spreadsheet has saved counts."""
    has_point = any("." in number for number in numbers)
    mark = "," if not has_point and any("," in number and NUMBER.fullmatch(number) for number in numbers) else "."
    marked = [number for number in numbers if mark in number]
    in_doubt = marked and all(re.fullmatch(MAYBE_THOUSANDS, number) for number in marked)
    if in_doubt and (mark == "," or any(re.fullmatch(r"[1-9]\d\d", number) for number in numbers)):
        raise ambiguous_mark(marked[0])
    return mark
