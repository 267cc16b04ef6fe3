"""The label columns of a call, in the order of one data set's cells."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS
from .._core.options import Resampling
from .._memory import Budget
from .._messages import InputError, named, spelt
from .._sources.source import Cells, Column, Kind, is_donor_header
from . import needs
from .given import Located
from .groups import GroupColumn, GroupLabels, Groups, donors_of_labels, groups_of
from .key_columns import KeyColumns, columns_named
from .keys import Key
from .labels import as_mask, from_column
from .matching import INDEX, POSITION, NoKey, OtherRowNumbers, Pairing, pair
from .request import Request
from .resampling import CellOrder, cell_order, split
from .shuffling import Draws, shuffle
from .target import Scope, Target, make_target


class AlignedLabels:
    """Each thing is worked out when it is first asked for, and then kept for the data's other embeddings."""

    def __init__(self, request: Request, cells: Cells, budget: Budget) -> None:
        self._request = request
        self._cells = cells
        self._budget = budget
        self._pairings: dict[Cells, Pairing] = {cells: Pairing("name")}
        self._paired_in_order: list[KeyColumns] = []
        self._targets: dict[Hashable, Target] = {}
        self._groups: dict[Hashable, Groups | None] = {}
        self._resampled: dict[Hashable, tuple[Target, Draws | None]] = {}
        # Both by the column of names, and a digest of which cells are scored.
        self._name_digests: dict[Hashable, str] = {}
        self._orders: dict[Hashable, CellOrder] = {}

    def located(self, name: Hashable) -> Located:
        return self._request.locate(self._cells, name)

    def pairing(self, name: Hashable) -> Pairing:
        return self._pairing(self.located(name), is_labels=True)

    def scope(self, name: Hashable) -> Scope:
        request = self._request
        return Scope(self.pairing(name).rows, self.mask, request.selection, keep_unused=request.drvi is not None)

    def target(self, name: Hashable) -> Target:
        if name not in self._targets:
            self._targets[name] = self._new_target(name)
            self._budget.hold(self._targets[name].nbytes, "encoding the labels")
        return self._targets[name]

    def _new_target(self, name: Hashable) -> Target:
        request = self._request
        located = self.located(name)
        scope = self.scope(name)
        temporary = self._budget.part()
        is_in_data = isinstance(request.columns[name], str) and located.cells is not request.metadata
        labels = request.encoded(located.content, temporary if is_in_data else None)
        temporary.hold(*needs.to_encode(labels, scope))
        target = make_target(labels, scope, request.threads)
        request.look_over(labels, target, name)
        return target

    def resampled(self, name: Hashable, resampling: Resampling, metrics: Iterable[str]) -> tuple[Target, Draws | None]:
        """The target with its halves, and its shuffles, as far as they are asked for."""
        target = self.target(name)
        if not (resampling.chance or resampling.n_splits):
            return target, None
        if name not in self._resampled:
            order = self._cell_order(name)
            seed = resampling.random_state
            groups = self.groups(name)
            # Labels that are shuffled within groups still score for the groups, and AUROC ignores a class's size.
            is_near_zero = not (groups or any(METRICS[metric].two_sided for metric in metrics))
            self._budget.hold(*needs.to_resample(target, resampling, by_group=bool(groups), is_near_zero=is_near_zero))
            if resampling.n_splits:
                target = replace(target, halves=split(target, order, resampling.n_splits, seed, groups))
            draws = shuffle(target, order, seed, groups, is_near_zero) if resampling.chance else None
            self._resampled[name] = target, draws
        return self._resampled[name]

    @cached_property
    def mask(self) -> Array | None:
        request = self._request
        if (key := request.selection.cells) is None:
            return None
        located = request.find(self._cells, key, "column of cells") if isinstance(key, str) else request.given_mask
        assert isinstance(located.content, Column)
        mask = as_mask(located.content, self._budget)
        rows = self._pairing(located, is_labels=False).rows
        # Cells without a row in the metadata are unlabelled, and so must not be masked out before they are counted.
        return mask if rows is None else np.append(mask, located.cells is request.metadata)[rows]

    def groups(self, name: Hashable) -> Groups | None:
        """Of a label column's scored cells: the call's groups or, without any, the donors that the labels belong to."""
        if name not in self._groups:
            given = self.given_groups()
            groups = given and groups_of(given, self.target(name).scored, self._budget)
            self._groups[name] = None if self._request.groups is False else self._groups_or_donors(name, groups)
        return self._groups[name]

    def _groups_or_donors(self, name: Hashable, given: Groups | None) -> Groups | None:
        """Of several columns of donors, that with the fewest counts: two samples of one donor are not independent."""
        target = self.target(name)
        labels = given and GroupLabels.of(target.codes[target.scored], given.numbers[target.scored], given.count)
        if labels and labels.has_replicates:
            return given
        columns = (column for column in self.donor_columns([name]) if not named([column.name], name))
        found = list(donors_of_labels(columns, target, self._budget))
        if not found:
            return given
        donors, are_enough = min(found, key=lambda one: (not one[1], one[0].count))
        if not are_enough:
            advice = f"and with only {donors.count} of those, a score for it may just reflect how they differ"
        elif given:
            advice = f"but is shuffled cell by cell. To allow for how those differ, give {spelt('groups', donors.name)}"
        else:
            advice = (
                f"so that column is taken as the groups. Give {spelt('groups', donors.name)} to say so, or "
                "groups=False (--no-groups) to take every cell as independent"
            )
        self._request.note(f"groups {name!r}", f"{name!r} belongs to whole groups of {donors.name!r}, {advice}")
        return given or (donors if are_enough else None)

    def given_groups(self) -> GroupColumn | None:
        request = self._request
        if (key := request.groups) is None or key is False:
            return None
        if isinstance(key, str):
            return self._group_column(request.find(self._cells, key, "column of groups"))
        return self._group_column(request.given_groups)._replace(name=None)

    def donor_columns(self, names: Iterable[Hashable]) -> Iterator[GroupColumn]:
        """Those that are named so or are matched on, in the data or beside these labels. Names of cells are none."""
        request = self._request
        tables = [self._cells, request.metadata, *(self.located(name).cells for name in names)]
        for table in filter(None, dict.fromkeys(tables)):
            matched_on = columns_named(table, request.key_column) if request.key_column else ()
            for column in table.columns:
                if (is_donor_header(column.name) or column in matched_on) and column.kind is not Kind.OTHER:
                    key = Key(column, self._budget)
                    if (key.is_text or key.is_numbers) and key.distinct_share < 1:
                        yield self._group_column(Located(table, column))

    def _group_column(self, located: Located) -> GroupColumn:
        column = located.content
        assert isinstance(column, Column)
        rows = self._pairing(located, is_labels=False).rows
        return GroupColumn(str(column.name), from_column(column, self._budget), rows)

    def _key_columns(self, budget: Budget) -> KeyColumns:
        return KeyColumns(self._cells, self._request.reserved(self._cells), budget)

    def _pairing(self, located: Located, *, is_labels: bool) -> Pairing:
        """`is_labels` is False for a mask or groups."""
        request = self._request
        table = located.cells
        if table not in self._pairings:
            pairing = self._new_pairing(located, is_labels)
            self._budget.hold(0 if pairing.rows is None else pairing.rows.nbytes, "matching cells by name")
            if table is request.metadata and pairing.by == "assumed position":
                request.note(
                    "position",
                    f"cells are matched by position, since no column of {table.title} holds names that "
                    f"{self._cells.title} has too. If the rows are in the same order, {spelt('match_on', POSITION)} "
                    "says so",
                )
            if pairing.by not in ("name", "group"):
                self._refuse_two_orders(request.key_columns(located))
            self._pairings[table] = pairing
        return self._pairings[table]

    def _new_pairing(self, located: Located, is_labels: bool) -> Pairing:
        request = self._request
        table = located.cells
        temporary = self._budget.part()
        data = self._key_columns(temporary)
        if table in self._cells.relatives.values():  # a modality may cover only some of the cells
            return pair(data, KeyColumns(table, (), temporary), INDEX, allow_missing=True)
        match_on = request.selection.match_on
        allow_missing = None if request.drvi else request.selection.allow_missing
        # `match_on` is about the metadata or, without any, about labels that have an index.
        has_index = any(column.is_index for column in table.columns)
        if table is request.metadata or (request.metadata is None and is_labels and has_index):
            return pair(data, request.key_columns(located), match_on, allow_missing)
        if match_on == POSITION and not has_index:
            return pair(data, request.key_columns(located), POSITION)
        try:
            return pair(data, request.key_columns(located), None, allow_missing)
        except NoKey:
            if match_on not in (POSITION, INDEX):
                raise
            return pair(data, request.key_columns(located), match_on, allow_missing)

    def _refuse_two_orders(self, table: KeyColumns) -> None:
        """Two tables that are both matched by position must not have the same names in different orders."""
        for earlier in self._paired_in_order:
            try:
                disagree = pair(earlier, table, allow_missing=True).reorders
            except InputError as error:
                disagree = isinstance(error, OtherRowNumbers)  # else their names have nothing to do with each other
            if disagree:
                raise InputError(
                    f"the order of the cells is ambiguous: {self._cells.title} has no names to match by, and "
                    f"{earlier.cells.title} and {table.cells.title} list the same cells in different orders"
                )
        self._paired_in_order.append(table)

    def _names(self, name: Hashable) -> Key | None:
        """What names the cells: the data or, where it has no names, the table that it was matched to by position."""
        names = self._key_columns(self._budget).names
        located = self.located(name)
        if not names and located.cells is not self._cells and self.pairing(name).rows is None:
            names = self._request.key_columns(located).names
        return next(iter(names), None)

    def cell_names(self, name: Hashable) -> pd.Index:
        """Cells without names have their row numbers, as text if the data has them so."""
        if names := self._names(name):
            return names.to_index()
        held = next((column.held for column in self._cells.columns if column.is_index), None)
        if isinstance(held, pd.Index):
            return held
        index = next((column for column in self._cells.columns if column.is_index or column.name == ""), None)
        return pd.RangeIndex(self._cells.count) if index is None else Key(index, self._budget).to_index()

    def _cell_order(self, name: Hashable) -> CellOrder:
        """Label columns that score the same cells share it."""
        target = self.target(name)
        names = self._names(name)
        if (key := (names and names.column, _digest(np.packbits(target.scored)))) not in self._orders:
            self._budget.hold(*needs.to_order(target, by_name=names is not None))
            order = self._orders[key] = cell_order(target, names)
            if order.hash_total is not None:
                self._name_digests[key] = _digest(order.hash_total)
        return self._orders[key]

    @cached_property
    def sequence(self) -> tuple[str, str] | None:
        """Digests of the cells' own names: of the set, and of their order."""
        if not (names := self._key_columns(self._budget).names):
            return None
        total = np.zeros(1, np.uint64)
        order = hashlib.sha256()
        for hashes in names[0].hashes():
            total += hashes.sum(keepdims=True)
            order.update(hashes.data)
        return _digest(total), order.hexdigest()[:16]

    def cell_set(self, name: Hashable) -> str:
        """A digest of the cells scored for a label column: by their names, in any order, else by position."""
        scored = self.target(name).scored
        by_position = _digest(np.packbits(scored))
        if (names := self._names(name)) is None:
            return f"{scored.sum()}-{by_position}"
        if (key := (names.column, by_position)) not in self._name_digests:
            total = np.zeros(1, np.uint64)
            start = 0
            for hashes in names.hashes():
                total += hashes[scored[start : start + len(hashes)]].sum(keepdims=True)
                start += len(hashes)
            self._name_digests[key] = _digest(total)
        return f"{scored.sum()}-{self._name_digests[key]}"


def _digest(array: Array) -> str:
    return hashlib.sha256(array.data).hexdigest()[:16]
