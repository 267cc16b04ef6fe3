"""Which row of a label table belongs to each cell: decided from the values, and by position only as a last resort."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._messages import InputError, listing, spelt
from .._sources.source import Cells, Kind, index_column, is_row_header
from .keys import Key
from .roles import Roles, columns_named

_BYTES_PER_ROW = 68  # in Arrow's hash table, besides two copies of its name
_BYTES_PER_CELL = 14  # its row, as found and as kept
_FEW_KEYS = 20
_NAME_A_KEY = f"name the column that identifies cells with {spelt('match_on')}"


@dataclass(frozen=True, eq=False)
class Pairing:
    rows: Array | None = None  # of each cell in the table, or -1; None where they line up
    by_name: bool = False

    @property
    def reorders(self) -> bool:
        found = np.zeros(0) if self.rows is None else self.rows[self.rows >= 0]
        return bool((found[1:] < found[:-1]).any())


class _Trial:
    """One key of the data against one of the table."""

    def __init__(self, own: Key, theirs: Key, data: Roles, table: Roles) -> None:
        self.own, self.theirs, self._data, self._table = own, theirs, data, table
        self.rows: Array | None = None
        self.matches = n_cells = own.column.length
        if _hold_the_same(own, theirs):
            return
        unread = own.unread_bytes + theirs.unread_bytes
        data.budget.room(unread + _BYTES_PER_CELL * n_cells + _hash_table(theirs), "matching cells by name")
        alike = own.values.type == theirs.values.type
        self._cells, self._names = (own.values, theirs.values) if alike else (own.texts, theirs.texts)
        if not self._cells.equals(self._names):
            data.budget.hold(_BYTES_PER_CELL * n_cells, "matching cells by name", meanwhile=_hash_table(theirs))
            self.rows = pc.index_in(self._cells, self._names, skip_nulls=True).fill_null(-1).to_numpy()
            self.matches = int((self.rows >= 0).sum())

    @cached_property
    def repeats(self) -> tuple[Key, Cells] | None:
        """The side with duplicates, unless both have the same names in the same order."""
        if self.rows is None or not self.matches:
            return None
        taken = np.zeros(len(self._names) + 1, bool)
        taken[self.rows] = True
        distinct, named = int(taken[:-1].sum()), len(self._names) - self._names.null_count
        if distinct < self.matches:
            return self.own, self._data.cells
        if distinct < named and len(_repeated(self.theirs, self._data.budget)):
            return self.theirs, self._table.cells
        return None

    @property
    def _may_be_a_count(self) -> bool:
        """Measurements such as n_genes overlap with cell numbers, and with themselves, by chance."""
        return self.theirs.is_numbers and not self.theirs.is_declared

    @property
    def is_doubtful(self) -> bool:
        return self._may_be_a_count and not self.theirs.is_hinted

    @property
    def _share(self) -> float:
        return self.matches / min(self.own.column.length, self.theirs.column.length)

    @property
    def is_credible(self) -> bool:
        if self.theirs.is_counting:  # numbered anew, it would match all but a few
            return self.matches == self.own.column.length
        if not self._may_be_a_count:
            return self.matches > 0
        if self.own.is_row_numbers and not self.theirs.is_hinted:  # it may as well be a rank
            return False
        return self._share > 0.5 and not self.repeats and (self.rows is not None or self.theirs.distinct_share == 1)

    @property
    def rules_out_position(self) -> bool:
        """Whether the table's column could be a key, although it does not work as one."""
        if self.rows is None or (self.own.is_counting and (self.theirs.is_counting or self._may_be_a_count)):
            return False
        if self._may_be_a_count:
            looks_like_one = self.theirs.is_hinted or self._share > 0.1 or not self.own.is_numbers
            return self._share > 0.9 or (self.theirs.distinct_share == 1 and looks_like_one)
        return self.theirs.is_numbers or not self.own.is_counting  # R numbers the rows of an unnamed table from 1

    def contradicts(self, other: "_Trial") -> bool:
        mine, others = (np.arange(trial.matches) if trial.rows is None else trial.rows for trial in (self, other))
        return bool(((mine != others) & (mine >= 0) & (others >= 0)).any())

    def refuse(self, *, may_allow_missing: bool = True) -> NoReturn:
        table = self._table.cells.title
        if self.repeats:
            key, cells = self.repeats
            repeated = pc.unique(_repeated(key, self._data.budget).slice(0, 1000))
            raise InputError(
                f"cells cannot be matched by name: there are duplicate names in {key} of {cells.title}, such as "
                f"{_examples(repeated, 5)}. Make them unique, or {_NAME_A_KEY}"
            )
        assert self.rows is not None
        absent, total = np.flatnonzero(self.rows < 0), len(self.rows)
        if self.matches and may_allow_missing and self.is_credible:
            advice = f"To count them as unlabelled, give {spelt('allow_missing', True)}"
        else:
            advice = f"Spell them alike, {_NAME_A_KEY}, or take {self.theirs} away to match by position"
        raise InputError(
            f"{len(absent):,} of {total:,} cells have no row in {table}, such as "
            f"{_examples(self._cells.take(absent[:5]), 5)}. "
            f"There, {self.theirs} matches {self.matches:,} of them, and looks like {_examples(self._names, 2)}. "
            f"{_transposed(self._data.cells, self._table.cells) or advice}"
        )


def _hash_table(key: Key) -> int:
    return (_BYTES_PER_ROW + 2 * key.width) * key.column.length


def _repeated(key: Key, budget: Budget) -> Any:
    """Each value that an earlier row has too. Arrow's own functions for this take four times the memory."""
    budget.room(_hash_table(key), "looking for duplicate names")
    first = pc.index_in(key.values, key.values, skip_nulls=True)
    return key.values.filter(pc.not_equal(first, np.arange(len(first), dtype=np.int32)))


def _examples(values: Any, count: int) -> str:
    return listing(values.slice(0, count).to_pylist())


def _hold_the_same(own: Key, theirs: Key) -> bool:
    """A shortcut for the labels of an AnnData or a frame that are passed beside it."""
    if own.column is theirs.column:
        return True
    first, second = (key.column.held if key.column.is_index else None for key in (own, theirs))
    return isinstance(first, pd.Index) and isinstance(second, pd.Index) and first.equals(second)


def _transposed(data: Cells, table: Cells) -> str:
    fits = data.count != table.count and data.width - table.count in (0, 1) and data.width > 2
    return f"The matrix looks transposed: its {table.count:,} columns should be rows, one for each cell" * fits


def _decide(trials: list[_Trial], allow_missing: bool | None) -> Pairing:
    best = max(trials, key=lambda trial: (trial.matches, not trial.repeats))
    if best.repeats or not best.matches or (best.matches < best.own.column.length and not allow_missing):
        best.refuse(may_allow_missing=allow_missing is not None)
    for rival in trials:
        if rival is not best and 2 * rival.matches > best.matches and not rival.repeats and rival.contradicts(best):
            options = (spelt("match_on", str(trial.theirs.column.name or "index")) for trial in (best, rival))
            raise InputError(
                f"cells can be matched in two ways, which disagree: by {best.theirs} or by {rival.theirs}. "
                f"Choose {' or '.join(options)}"
            )
    return Pairing(best.rows, by_name=True)


def _in_both(data: Roles, table: Roles) -> Iterator[tuple[Key, Key]]:
    own = {column.name: column for column in data.columns if column.name not in (None, "")}
    for theirs in table.keys:
        if (column := own.get(theirs.column.name)) and column.kind not in (Kind.FLAG, Kind.OTHER):
            yield data.key(column), theirs


def _key_pairs(data: Roles, table: Roles) -> list[tuple[Key, Key]]:
    """The data's names against whatever could hold them, and each column that both sides have."""
    theirs = [key for key in table.keys if not key.is_row_numbers and key.could_name_cells]
    pairs = [
        (own, key)
        for key in theirs
        for own in data.names
        if own.is_digits or not key.is_numbers or (key.is_declared and not key.is_counting)
    ]
    for own, key in _in_both(data, table):
        made_up = own.is_counting and (key.is_counting or is_row_header(own.column.name))
        is_key = key in theirs or (key.is_counting and not is_row_header(key.column.name))
        if is_key and not made_up and (own, key) not in pairs:
            pairs.append((own, key))
    return pairs


def _unlikely_keys(data: Roles, table: Roles) -> Iterator[_Trial]:
    """Text with many repeats, or that looks like decimals, is a key all the same if it holds cell names."""
    for own in (key for key in data.names if key.is_text):
        for theirs in (key for key in table.keys if key.is_text and not key.could_name_cells):
            if pc.any(pc.is_in(own.values, theirs.head, skip_nulls=True)).as_py():
                yield _Trial(own, theirs, data, table)


def _by_values(data: Roles, table: Roles, allow_missing: bool | None) -> Pairing | None:
    pairs = _key_pairs(data, table)
    # Numbers can match text only in a column that mixes the two. A column that merely counts is the weakest key.
    stages = (
        [(own, theirs) for own, theirs in pairs if own.is_numbers == theirs.is_numbers and not theirs.is_counting],
        [(own, theirs) for own, theirs in pairs if own.is_numbers != theirs.is_numbers and not theirs.is_counting],
        [(own, theirs) for own, theirs in pairs if theirs.is_counting],
    )
    failed: list[_Trial] = []
    for stage in stages:
        trials = [_Trial(own, theirs, data, table) for own, theirs in stage]
        credible, earlier = [trial for trial in trials if trial.is_credible], any(trial.matches for trial in failed)
        failed += [trial for trial in trials if trial not in credible and trial.rules_out_position]
        # Numbers that happen to agree do not outvote names that are merely spelt apart.
        outvoted = all(trial.is_doubtful for trial in credible) and any(trial.theirs.is_text for trial in failed)
        if credible and not (earlier or outvoted):
            return _decide(credible, allow_missing)
    if not failed and (credible := [trial for trial in _unlikely_keys(data, table) if trial.is_credible]):
        return _decide(credible, allow_missing)
    if failed:
        max(failed, key=lambda trial: (trial.matches, trial.theirs.is_declared)).refuse()
    return None


def _by_choice(data: Roles, table: Roles, match_on: str, allow_missing: bool | None) -> Pairing:
    def chosen(side: Roles) -> list[Key]:
        columns = columns_named(side.cells, match_on)
        if not columns and match_on == "index":
            columns = [column for column in side.cells.columns if column.is_index or column.name == ""]
        return list(map(side.key, columns))

    def numbers(side: Roles) -> Key:
        return side.key(index_column(pd.RangeIndex(side.cells.count)))

    own, theirs = chosen(data), chosen(table)
    if not (own or theirs):
        names = (
            column.name for side in (table, data) for column in side.cells.columns if column.name not in (None, "")
        )
        raise InputError(f"unknown column {match_on!r} to match on; available: {listing(dict.fromkeys(names))}")
    own = own or data.names or [numbers(data)]
    theirs = (
        theirs or [key for key in table.keys if key.could_name_cells and not key.is_row_numbers] or [numbers(table)]
    )
    return _decide([_Trial(first, second, data, table) for first in own for second in theirs], allow_missing)


def _sorted(key: Key, budget: Budget) -> Any:
    budget.room((24 + 2 * key.width) * key.column.length, "comparing the order of the cells")
    return key.values.take(pc.sort_indices(key.values))


def _reorders_row_numbers(keys: Iterable[Key], budget: Budget) -> Key | None:
    for key in keys:
        if not key.is_counting and key.is_numbers and key.distinct_share == 1 and not key.values.null_count:
            low, high = (bound.as_py() for bound in pc.min_max(key.values).values())
            if low in (0, 1) and high - low + 1 == key.column.length and not len(_repeated(key, budget)):
                return key
    return None


def _refuse_other_lengths(data: Roles, table: Roles) -> None:
    n_cells, n_rows, title = data.cells.count, table.cells.count, table.cells.title
    if n_cells == n_rows:
        return
    advice = _transposed(data.cells, table.cells)
    if not advice and title == "the labels" and n_rows < _FEW_KEYS < n_cells:
        advice = "For several label columns, use compare"
    elif not advice and data.columns and table.columns:
        by_numbers = f"To match its row numbers to the cells' names, give {spelt('match_on', 'index')}"
        numbered = any(key.is_numbers for key in data.names) and table.is_numbered
        advice = by_numbers if numbered else f"To match them by name, {_NAME_A_KEY}"
    given = {"the labels": "labels were given", "the mask": "mask values were given"}.get(title, f"are in {title}")
    raise InputError(f"lengths differ: the matrix has {n_cells:,} rows but {n_rows:,} {given}{advice and '. '}{advice}")


def _refuse_other_order(data: Roles, table: Roles) -> None:
    """Where there is no key, the values can still show that position would be wrong."""
    shuffled = _reorders_row_numbers(table.keys, data.budget) if data.is_numbered else None
    shuffled = shuffled or (_reorders_row_numbers(data.names, data.budget) if table.is_numbered else None)
    if shuffled:
        raise InputError(
            f"the order of the cells is ambiguous: of the matrix and {table.cells.title}, one has its rows numbered in "
            f"order, and {shuffled} of the other is a reordering of such numbers. To match by it, give "
            f"{spelt('match_on', str(shuffled.column.name or 'index'))}; to match by position, take it away"
        )
    repetitive = [key for key in table.keys if not key.could_name_cells and key.distinct_share]
    for own, theirs in _in_both(data, table):
        if theirs in repetitive and _is_reordering(own, theirs, data.budget):
            _Trial(own, theirs, data, table).refuse()
    for own, theirs in product(data.names, repetitive):
        if own.is_text and theirs.is_text and _is_part_of_other_names(theirs, own):
            _Trial(own, theirs, data, table).refuse()


def _is_part_of_other_names(part: Key, names: Key) -> bool:
    """As a barcode that recurs on each slide is. Where each is part of its own row's name, position is right."""
    values = part.head.to_pylist()
    if all(value in name for value, name in zip(values, names.head.to_pylist(), strict=False) if value and name):
        return False
    if "barcode" in str(part.column.name).lower() and part.is_declared:
        return True
    examples = [*dict.fromkeys(filter(None, values))][:_FEW_KEYS]
    return all(len(value) > 5 and pc.any(pc.match_substring(names.values, value)).as_py() for value in examples)


def _is_reordering(own: Key, theirs: Key, budget: Budget) -> bool:
    if own.values.type != theirs.head.type or not pc.any(pc.is_in(own.values, theirs.head)).as_py():
        return False
    return not own.values.equals(theirs.values) and _sorted(own, budget).equals(_sorted(theirs, budget))


def pair(data: Roles, table: Roles, match_on: str | None = None, allow_missing: bool | None = False) -> Pairing:
    """`allow_missing` is None where the caller has no such option."""
    if match_on is not None:
        return _by_choice(data, table, match_on, allow_missing)
    if data.columns and table.columns:
        indexes = [data.key(column) for column in data.columns if column.is_index]
        if len(table.columns) == 1 and any(_hold_the_same(own, table.key(table.columns[0])) for own in indexes):
            return Pairing(by_name=True)
        if found := _by_values(data, table, allow_missing):
            return found
    _refuse_other_lengths(data, table)
    for cells in (data.cells, table.cells):
        if not cells.ordered:
            raise InputError(f"{cells.title} is partitioned, so its rows are not in their first order: {_NAME_A_KEY}")
    if data.columns and table.columns:
        _refuse_other_order(data, table)
    return Pairing()
