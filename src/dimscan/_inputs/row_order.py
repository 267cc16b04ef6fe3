"""Signs that two tables have their cells in different orders, although no key says which row is which."""

import re
from collections.abc import Iterator

import pyarrow.compute as pc

from .._memory import Budget
from .join import duplicates
from .key_columns import KeyColumns, shared_columns
from .keys import Key

_EXAMPLES = 20
_WORD = re.compile(r"[^\W_]{6,}")  # long enough not to turn up in a name by chance


def shuffled_row_numbers(data: KeyColumns, table: KeyColumns) -> Key | None:
    """Where one side counts its rows: a column of the other that seems to hold row numbers, but not in rising order."""
    suspects = (table.keys if data.is_numbered else []) + (data.identifiers if table.is_numbered else [])
    for key in suspects:
        if key.is_numbers and key.distinct_share == 1 and not key.is_counting and not key.values.null_count:
            low, high = key.bounds
            is_every_row = low in (0, 1) and high - low + 1 == key.column.length
            if (is_every_row and not len(duplicates(key, data.budget))) or (key.is_unheaded and _ever_falls(key)):
                return key
    return None


def _ever_falls(key: Key) -> bool:
    return bool(pc.any(pc.less(key.values[1:], key.values[:-1])).as_py())


def signs_of_another_order(data: KeyColumns, table: KeyColumns) -> Iterator[str]:
    """Each as a phrase for a message."""
    for in_data, in_table in shared_columns(data, table):
        if in_table.distinct_share and not in_table.is_unheaded and _is_reordering(in_data, in_table, data.budget):
            yield f"{in_table} holds the same values on both sides, in different orders"
    for names in data.names:
        for part in table.keys:
            if names.is_text and part.is_text and _is_part_of_other_names(part, names):
                yield f"{part} of {table.cells.title} holds parts of the cells' names, in another order"


def _is_reordering(first: Key, second: Key, budget: Budget) -> bool:
    if first.column.length != second.column.length or first.head.type != second.head.type:
        return False
    if first.values.type != second.values.type or first.values.equals(second.values):
        return False
    budget.room(2 * (24 + 2 * first.width) * first.column.length, "comparing the order of the cells")
    return bool(first.values.sort().equals(second.values.sort()))


def _is_part_of_other_names(part: Key, names: Key) -> bool:
    """As a barcode is that lacks its sample's suffix. Where each is part of its own row's name, the order is right."""
    words = [max(_WORD.findall(value or ""), key=len, default="") for value in part.head.to_pylist()]
    if all(word in (name or word) for word, name in zip(words, names.head.to_pylist(), strict=False)):
        return False
    examples = [*dict.fromkeys(filter(None, words))][:_EXAMPLES]
    return all(pc.any(pc.match_substring(names.values, word)).as_py() for word in examples)
