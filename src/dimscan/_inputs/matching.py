"""Which row of a table of labels belongs to each cell. `docs/inputs.md` gives these rules, with examples."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._messages import InputError, listing, spelt
from .._sources.source import Kind, index_column
from .join import Join, are_one_index, duplicates
from .key_columns import KeyColumns, columns_named, shared_columns
from .keys import Key
from .row_order import shuffled_row_numbers, signs_of_another_order

POSITION = "position"
INDEX = "index"
_FEW_LABELS = 20
_NAME_A_KEY = f"name the column that identifies cells with {spelt('match_on')}"
_IF_IN_ORDER = f"If you know that the rows are in the same order, give {spelt('match_on', POSITION)}"


class NoKey(InputError):
    """The cells have no key, and the values speak against pairing the rows in order."""


class OtherRowNumbers(NoKey):
    """Both sides have the same row numbers, in different orders."""


@dataclass(frozen=True, eq=False)
class Pairing:
    by: Literal["name", "group", "stated position", "assumed position"]
    rows: Array | None = None  # of each cell in the table, or -1; None where they line up

    @property
    def reorders(self) -> bool:
        found = np.zeros(0) if self.rows is None or self.by == "group" else self.rows[self.rows >= 0]
        return bool((found[1:] < found[:-1]).any())


def pair(
    data: KeyColumns, table: KeyColumns, match_on: str | None = None, allow_missing: bool | None = False
) -> Pairing:
    """`allow_missing` is None where the caller has no such option."""
    if match_on == POSITION:
        _refuse_column_named_position(data, table)
        _check_lengths_and_partitions(data, table)
        return Pairing("stated position")
    if match_on is not None:
        chosen = _chosen(data, table, match_on)
        if by_group := next((join for join in chosen if join.is_by_group), None):
            return _by_group(by_group, table, allow_missing)
        return _by_key(chosen, data, table, allow_missing)
    if not (data.columns and table.columns):
        _check_lengths_and_partitions(data, table)
        return Pairing("assumed position")
    indexes = [data.key(column) for column in data.columns if column.is_index]
    if len(table.columns) == 1 and any(are_one_index(index, table.key(table.columns[0])) for index in indexes):
        return Pairing("name")
    candidates = _candidates(data, table)
    keys = [join for join in candidates if _is_key(join)] or _repetitive_keys(data, table)
    mismatched = [join for join in candidates if _should_have_matched(join)]
    # Numbers under any header may agree by chance, so they do not overrule names that fail to.
    if keys and not (all(map(_may_be_a_count, keys)) and any(_is_text(join) for join in mismatched)):
        return _by_key(keys, data, table, allow_missing)
    if any(join.rows is None for join in mismatched):  # the same row numbers, in the same order
        return Pairing("name")
    if mismatched:
        _refuse(max(mismatched, key=lambda join: (_is_text(join), join.n_found)), data, table, may_allow=False)
    _check_lengths_and_partitions(data, table)
    if shuffled := shuffled_row_numbers(data, table):
        _refuse_row_numbers(shuffled, data, table)
    if sign := next(signs_of_another_order(data, table), None):
        raise NoKey(f"the cells have no names to match by, and {sign}. Give both sides a column of unique cell names")
    return Pairing("assumed position")


def _candidates(data: KeyColumns, table: KeyColumns) -> list[Join]:
    """The data's names against each column of mostly distinct values, and each such column that both sides have."""
    distinct = [key for key in table.keys if key.could_name_cells]
    pairs = [(names, key) for names in data.identifiers for key in distinct]
    pairs += [(in_data, key) for in_data, key in shared_columns(data, table) if key in distinct]
    return [Join(*keys, data.budget) for keys in dict.fromkeys(pairs)]


def _repetitive_keys(data: KeyColumns, table: KeyColumns) -> list[Join]:
    """Text with many repeats, or that looks like decimals, is a key all the same if it holds cell names."""
    others = [key for key in table.keys if key.is_text and not key.could_name_cells]
    return [
        Join(names, key, data.budget)
        for names in data.names
        for key in others
        if names.is_text and pc.any(pc.is_in(names.values, key.head, skip_nulls=True)).as_py()
    ]


def _is_text(join: Join) -> bool:
    return join.in_data.is_text and join.in_table.is_text


def _is_numbers(join: Join) -> bool:
    return join.in_data.is_numbers and join.in_table.is_numbers


def _may_be_a_count(join: Join) -> bool:
    """As `n_genes` is, unlike `cell_id`."""
    return join.in_table.is_numbers and not join.in_table.is_hinted


def _may_be_row_numbers(join: Join) -> bool:
    """Numbers name cells if both sides have the same header, or if one has a header and both have wide gaps."""
    sides = join.in_data, join.in_table
    if all(key.is_unheaded for key in sides):
        return True
    if all(key.is_counting for key in sides) and join.n_cells != join.in_table.column.length:
        return True  # the shorter may have been numbered anew
    same_header = str(join.in_data.column.name).lower() == str(join.in_table.column.name).lower()
    return not same_header and any(key.has_few_gaps for key in sides)


def _is_key(join: Join) -> bool:
    if _is_text(join):
        return join.n_found > 0
    if not _is_numbers(join) or _may_be_row_numbers(join):
        return False
    if join.in_table.is_counting:  # numbered anew, it would have all but a few of the cells
        return join.n_found == join.n_cells
    return join.finds_most and not join.with_duplicates


def _should_have_matched(join: Join) -> bool:
    """Whether both sides seem to say which cell each row is. Counting the rows says nothing."""
    if join.in_data.is_counting or join.in_table.is_counting:
        return False
    if not _may_be_a_count(join):
        return True
    is_padded = join.in_data.is_text and join.in_data.is_digits  # 007, which a spreadsheet turns into 7
    return (is_padded and join.in_table.distinct_share == 1) or (join.in_data.is_numbers and join.finds_most)


def _chosen(data: KeyColumns, table: KeyColumns, match_on: str) -> list[Join]:
    """A side that lacks the column offers its names, or else its row numbers."""

    def named_in(side: KeyColumns) -> list[Key]:
        columns = columns_named(side.cells, match_on)
        if not columns and match_on == INDEX:
            columns = [column for column in side.cells.columns if column.is_index or column.name == ""]
        return list(map(side.key, columns))

    def stand_ins(side: KeyColumns) -> list[Key]:
        if names := [key for key in side.identifiers if not (key.is_unheaded and key.is_counting)]:
            return names
        # Other distinct numbers may be what the user means. If they disagree with the row numbers, that is an error.
        whole = (key for key in side.keys if key.column.kind is not Kind.DECIMAL and key.is_numbers)
        rivals = [key for key in whole if key.distinct_share == 1 and not key.is_counting]
        return [*(side.counters[:1] or [side.key(index_column(pd.RangeIndex(side.cells.count)))]), *rivals]

    in_data = named_in(data)
    in_table = named_in(table)
    if not (in_data or in_table):
        names = (column.name for side in (table, data) for column in side.cells.columns)
        available = listing(dict.fromkeys(name for name in names if name not in (None, "")))
        raise InputError(f"unknown column {match_on!r} to match on; available: {available}")
    return [Join(*keys, data.budget) for keys in product(in_data or stand_ins(data), in_table or stand_ins(table))]


def _by_key(keys: list[Join], data: KeyColumns, table: KeyColumns, allow_missing: bool | None) -> Pairing:
    """The key that finds the most cells decides, unless another that works pairs them differently."""
    best = max(keys, key=lambda join: (join.n_found, not join.with_duplicates))
    if best.with_duplicates or not best.n_found or (best.n_found < best.n_cells and not allow_missing):
        _refuse(best, data, table, may_allow=allow_missing is not None)
    for rival in keys:
        if 2 * rival.n_found > best.n_found and not rival.with_duplicates and rival.contradicts(best):
            first, second = (
                join.in_data if best.in_table is rival.in_table else join.in_table for join in (best, rival)
            )
            raise InputError(
                f"cells can be matched in two ways, which disagree: by {first} or by {second}. "
                f"Choose {_match_on(first)} or {_match_on(second)}"
            )
    return Pairing("name", best.rows)


def _by_group(join: Join, table: KeyColumns, allow_missing: bool | None) -> Pairing:
    title = table.cells.title
    if join.table_repeats:
        repeated = _examples(pc.unique(duplicates(join.in_table, table.budget).slice(0, 1000)), 5)
        raise InputError(
            f"{join.in_table} of {title} has duplicate names, such as {repeated}. Give each one row, or {_NAME_A_KEY}"
        )
    assert join.rows is not None
    if join.n_found < join.n_cells and not allow_missing:
        absent = pc.unique(join.compared[0].filter(join.rows < 0)).drop_null()
        cause = (
            f"whose {join.in_table} lacks {_examples(absent, 5)}"
            if len(absent)
            else f"since {join.in_data} is empty for them"
        )
        raise InputError(
            f"{join.n_cells - join.n_found:,} of {join.n_cells:,} cells have no row in {title}, {cause}. "
            f"To count them as unlabelled, give {spelt('allow_missing', True)}"
        )
    return Pairing("group", join.rows)


def _advice_on_groups(data: KeyColumns, table: KeyColumns) -> str:
    for in_data, in_table in shared_columns(data, table):
        if in_table.distinct_share == 1 and Join(in_data, in_table, data.budget).is_by_group:
            return f"If {table.cells.title} has a row for each {in_table.column.name!r}, give {_match_on(in_table)}"
    return ""


def _match_on(key: Key) -> str:
    return spelt("match_on", str(key.column.name or INDEX))


def _examples(values: Any, count: int) -> str:
    return listing(values.slice(0, count).to_pylist())


def _refuse(join: Join, data: KeyColumns, table: KeyColumns, *, may_allow: bool) -> NoReturn:
    """Say why these two columns do not match. Only advice that the values do not speak against is given."""
    if advice := _advice_on_groups(data, table):
        raise InputError(f"{table.cells.title} does not have a row for each cell. {advice}")
    if key := join.with_duplicates:
        title = (data if key is join.in_data else table).cells.title
        repeated = pc.unique(duplicates(key, data.budget).slice(0, 1000))
        raise InputError(
            f"cells cannot be matched by name: there are duplicate names in {key} of {title}, such as "
            f"{_examples(repeated, 5)}. Make them unique, or {_NAME_A_KEY}"
        )
    if join.n_found == join.n_cells:
        _refuse_row_numbers(join.in_data if join.in_table.is_unheaded else join.in_table, data, table)
    assert join.rows is not None
    absent = np.flatnonzero(join.rows < 0)
    cells, names = join.compared
    advice = _transposed(data, table) or _advice_on_missing(join, may_allow=may_allow)
    in_own_rows = (join.rows < 0) | (join.rows == np.arange(join.n_cells))
    if (_is_numbers(join) or in_own_rows.all()) and _could_be_in_order(data, table):
        advice += f". {_IF_IN_ORDER}"
    raise (InputError if may_allow else NoKey)(
        f"{len(absent):,} of {join.n_cells:,} cells have no row in {table.cells.title}, such as "
        f"{_examples(cells.take(absent[:5]), 5)}. "
        f"There, {join.in_table} matches {join.n_found:,} of them, and looks like {_examples(names, 2)}. {advice}"
    )


def _advice_on_missing(join: Join, *, may_allow: bool) -> str:
    if _is_numbers(join) and (_may_be_row_numbers(join) or join.in_table.is_counting):
        return "Check that these numbers mean the same cells: R counts rows from 1, and Python from 0"
    if may_allow and join.finds_most:
        return f"To count them as unlabelled, give {spelt('allow_missing', True)}"
    return f"Spell them alike, or {_NAME_A_KEY}"


def _could_be_in_order(data: KeyColumns, table: KeyColumns) -> bool:
    alike = data.cells.count == table.cells.count and data.cells.ordered and table.cells.ordered
    return alike and not any(signs_of_another_order(data, table))


def _refuse_row_numbers(key: Key, data: KeyColumns, table: KeyColumns) -> NoReturn:
    in_order = f". {_IF_IN_ORDER}" if _could_be_in_order(data, table) else ""
    raise OtherRowNumbers(
        f"the order of the cells is ambiguous: the matrix and {table.cells.title} number their rows differently, and "
        f"{key} may hold mere row numbers. If a number means the same cell on both sides, give {_match_on(key)}"
        f"{in_order}"
    )


def _transposed(data: KeyColumns, table: KeyColumns) -> str:
    n_rows = table.cells.count
    if data.cells.count != n_rows and data.cells.width - n_rows in (0, 1) and data.cells.width > 2:
        return f"The matrix looks transposed: its {n_rows:,} columns should be rows, one for each cell"
    return ""


def _advice_on_lengths(data: KeyColumns, table: KeyColumns) -> str:
    title = table.cells.title
    if title == "the labels" and table.cells.count < _FEW_LABELS < data.cells.count:
        return "For several label columns, use compare"
    if table.is_numbered and any(key.is_numbers and not key.is_counting for key in data.names):
        start = table.counters[0].counts_from
        return f"If the matrix's numbers are rows of {title}, counted from {start}, give {spelt('match_on', INDEX)}"
    return "To match them by name, give both sides a column of cell names" if data.columns and table.columns else ""


def _check_lengths_and_partitions(data: KeyColumns, table: KeyColumns) -> None:
    """What pairing rows in order always needs."""
    if data.cells.count != table.cells.count:
        title = table.cells.title
        given = {"the labels": "labels were given", "the mask": "mask values were given"}.get(title, f"are in {title}")
        advice = _advice_on_groups(data, table) or _transposed(data, table) or _advice_on_lengths(data, table)
        raise InputError(
            f"lengths differ: the matrix has {data.cells.count:,} rows but {table.cells.count:,} {given}"
            f"{advice and '. '}{advice}"
        )
    for cells in (data.cells, table.cells):
        if not cells.ordered:
            raise InputError(f"{cells.title} is partitioned, so its rows are not in their first order: {_NAME_A_KEY}")


def _refuse_column_named_position(data: KeyColumns, table: KeyColumns) -> None:
    for side in (data, table):
        if any(side.key(column).distinct_share == 1 for column in columns_named(side.cells, POSITION)):
            raise InputError(
                f"{spelt('match_on', POSITION)} pairs rows in order, but {side.cells.title} also has a column of that "
                "name that could identify cells. Rename that column"
            )
