"""From a call's arguments to data sets and their targets. Every entry point comes through here."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._core.options import Dimensions, Resampling, Resources, Selection
from .._memory import Budget
from .._messages import InputError, choose, listing, spelt, warn
from .._sources.opening import open_source
from .._sources.source import Cells, Column, Dataset, Source
from .._sources.vectors import joined_batches
from .._threads import thread_count
from .dimensions import choose_dimensions
from .given import Located, given_labels, given_vector
from .keys import Key
from .labels import Labels, as_mask, from_column, is_among, look_alike, refuse_continuous
from .matching import INDEX, POSITION, NoKey, OtherRowNumbers, Pairing, pair
from .resampling import Canon, Draws, canon_of, shuffle, split
from .roles import Roles, columns_named
from .target import Scope, Target, make_target


@dataclass(frozen=True)
class DrviLabels:
    """What DRVI's interface says of its labels, by having an argument for each form."""

    one_hot: bool


def _find_column(containers: Sequence[Cells], key: str, what: str) -> Located:
    """In the first that has it: in its own table or, under its prefix, in another modality."""
    tables = [prefixed for cells in containers for prefixed in (("", cells), *cells.relatives.items())]
    for prefix, table in tables:
        if key.startswith(prefix) and (found := columns_named(table, name := key.removeprefix(prefix))):
            choose(what, name, [column.name for column in found])
            return Located(table, found[0])
    names = [
        f"{prefix}{column.name}" if prefix else column.name
        for prefix, table in tables
        for column in table.columns
        if not column.is_index and column.name != ""
    ]
    if not names:
        title = containers[0].title
        raise InputError(f"{title} has no {what} {key!r}: pass the values themselves, or {spelt('metadata')}")
    raise InputError(f"unknown {what} {key!r}; available: {listing(dict.fromkeys(names))}")


class Request:
    """One call's label columns by name, each a key or the values themselves. What its data share is read once."""

    def __init__(
        self,
        columns: Mapping[Hashable, Any],
        selection: Selection,
        resources: Resources,
        drvi: DrviLabels | None = None,
        groups: Any = None,
    ) -> None:
        self.columns, self.selection, self.drvi = columns, selection, drvi
        self.budget, self.threads = Budget(resources.max_memory), thread_count(resources.n_threads)
        self.keys = [given for given in (*columns.values(), selection.cells, groups) if isinstance(given, str)]
        self.groups = groups
        self.key_column = None if selection.match_on == POSITION else selection.match_on
        self._given: dict[Hashable, Located] = {}
        self._labels: dict[Column, Labels] = {}
        self._roles: dict[Cells, Roles] = {}
        self._never_seen: list[Hashable] | None = None
        self._notes: dict[str, str] = {}

    @cached_property
    def metadata(self) -> Cells | None:
        if self.selection.metadata is None:
            return None
        return open_source(self.selection.metadata, self.keys, self.budget, metadata=True).cells

    @cached_property
    def given_mask(self) -> Located:
        return given_vector(self.selection.cells, "cells", self.budget)

    @cached_property
    def given_groups(self) -> Located:
        return given_vector(self.groups, "groups", self.budget)

    def open(self, data: Any) -> "Opened":
        budget = self.budget.part()
        return Opened(self, open_source(data, [*self.keys, *filter(None, [self.key_column])], budget), budget)

    def reserved(self, cells: Cells) -> set[Column]:
        return {column for key in self.keys for column in columns_named(cells, key)}

    def passed_columns(self, cells: Cells) -> Iterator[Column]:
        """The columns of a table that were passed as its labels, as in `score(frame, frame["cluster"])`."""
        for name, given in self.columns.items():
            for column in cells.columns if isinstance(given, pd.Series) else ():
                if column.name == name and column.held is not None and given.array.equals(pd.Series(column.held).array):
                    yield column

    def find(self, cells: Cells, key: str, what: str = "label column") -> Located:
        """In the metadata or, failing that, in the data."""
        return _find_column([cells] if self.metadata is None else [self.metadata, cells], key, what)

    def locate(self, cells: Cells, name: Hashable) -> Located:
        """A label column of the call."""
        given = self.columns[name]
        if isinstance(given, str):
            return self.find(cells, given)
        if name not in self._given:
            one_hot = self.drvi.one_hot if self.drvi else None
            self._given[name] = given_labels(joined_batches(given, cells.count), name, one_hot, self.budget)
        return self._given[name]

    def roles(self, located: Located) -> Roles:
        cells = located.cells
        if cells not in self._roles:
            reserved = self.reserved(cells) if cells is self.metadata else {located.content}
            self._roles[cells] = Roles(cells, reserved, self.budget)  # type: ignore[arg-type]
        return self._roles[cells]

    def read_labels(self, column: Column, budget: Budget) -> Labels:
        labels = from_column(column, budget)
        if column.untyped and (alike := look_alike(labels.classes)):
            self.note("alike", f"the labels {listing(alike)} in {column.name!r} look alike, but are scored apart")
        return labels

    def encoded(self, content: Column | Labels, own_budget: Budget | None) -> Labels:
        """Kept for the next data set, unless the column is one data set's own."""
        if isinstance(content, Labels):
            return content
        if (labels := self._labels.get(content)) is None:
            labels = self.read_labels(content, own_budget or self.budget)
            refuse_continuous(labels, content, self.selection.ignore_labels, whole_numbers=self.drvi is None)
            if own_budget is None:
                self._labels[content] = labels
        return labels

    def look_over(self, labels: Labels, target: Target, name: Hashable) -> None:
        unseen = self.selection.ignore_labels if self._never_seen is None else self._never_seen
        self._never_seen = [label for label in unseen if not is_among(labels.classes, [label]).any()]
        if self.drvi is None and _has_noise_class(target.classes):
            self.note(
                "noise",
                f"the label -1 in {name!r} is scored as a class. If it marks cells without one, give "
                "ignore_labels=[-1] (--ignore-labels -1)",
            )

    def note(self, topic: str, message: str) -> None:
        self._notes.setdefault(topic, message)

    def warn_of_likely_mistakes(self) -> None:
        if self._never_seen:
            self.note("unseen", f"ignore_labels names labels that no cell has: {listing(self._never_seen)}")
        for message in self._notes.values():
            warn(message)


def _has_noise_class(classes: pd.Index) -> bool:
    names = {str(name).removesuffix(".0") for name in classes.tolist()}
    return names >= {"-1", "0", "1", "2"} and all(name.isdecimal() for name in names - {"-1"})


class Opened:
    """A source for as long as a call works on it. All that is read from it counts against its `budget`."""

    def __init__(self, request: Request, source: Source, budget: Budget) -> None:
        self.request, self.source, self.budget = request, source, budget
        self._lineups: dict[Cells, Lineup] = {}

    def dataset(self, embedding: str | None, chosen: Dimensions, budget: Budget) -> Dataset:
        request, cells = self.request, self.source.cells
        is_table, match_on = self.source.gather is not None, request.key_column
        taken = {*request.reserved(cells), *(columns_named(cells, match_on) if match_on else ())} if is_table else ()
        taken = {*taken, *request.passed_columns(cells)} if is_table else ()
        shared = {column.name for column in request.metadata.columns} if request.metadata else ()
        try:
            return choose_dimensions(self.source, embedding, chosen, Roles(cells, taken, budget), shared, budget)
        except InputError:
            if is_table:
                for key in request.keys:
                    request.find(cells, key)  # a misspelt key, if there is one, is why a column was left over
            raise

    def lineup(self, dataset: Dataset) -> "Lineup":
        if dataset.cells not in self._lineups:
            self._lineups[dataset.cells] = Lineup(self.request, dataset.cells, self.budget)
        return self._lineups[dataset.cells]


class Lineup:
    """The label columns of a call, in the order of one data set's cells."""

    def __init__(self, request: Request, cells: Cells, budget: Budget) -> None:
        self._request, self._cells, self._budget = request, cells, budget
        self._targets: dict[Hashable, Target] = {}
        self._pairings: dict[Cells, Pairing] = {cells: Pairing("name")}
        self._resampled: dict[Hashable, tuple[Target, Draws | None]] = {}
        self._by_position: list[Roles] = []
        self._name_digests: dict[Hashable, str] = {}  # by the column of names, and a digest of the scored cells
        self._canons: dict[Hashable, Canon] = {}

    def _roles(self, budget: Budget) -> Roles:
        return Roles(self._cells, self._request.reserved(self._cells), budget)

    def located(self, name: Hashable) -> Located:
        return self._request.locate(self._cells, name)

    def _new_pairing(self, located: Located, is_aside: bool) -> Pairing:
        request = self._request
        table = located.cells
        passing = self._budget.part()
        data = self._roles(passing)
        if table in self._cells.relatives.values():  # a modality may cover only some of the cells
            return pair(data, Roles(table, (), passing), INDEX, allow_missing=True)
        match_on = request.selection.match_on
        allow_missing = None if request.drvi else request.selection.allow_missing
        # `match_on` is about the metadata or, without any, about labels that have an index.
        has_index = any(column.is_index for column in table.columns)
        if table is request.metadata or (request.metadata is None and not is_aside and has_index):
            return pair(data, request.roles(located), match_on, allow_missing)
        if match_on == POSITION and not has_index:
            return pair(data, request.roles(located), POSITION)
        try:
            return pair(data, request.roles(located), None, allow_missing)
        except NoKey:
            if match_on not in (POSITION, INDEX):
                raise
            return pair(data, request.roles(located), match_on, allow_missing)

    def _pair(self, located: Located, *, is_aside: bool = False) -> Pairing:
        """`is_aside` for a mask or groups, as opposed to labels."""
        request = self._request
        table = located.cells
        if table not in self._pairings:
            found = self._new_pairing(located, is_aside)
            self._budget.hold(0 if found.rows is None else found.rows.nbytes, "matching cells by name")
            if table is request.metadata and found.by == "assumed position":
                request.note(
                    "position",
                    f"cells are matched by position, since no column of {table.title} holds names that "
                    f"{self._cells.title} has too. If the rows are in the same order, {spelt('match_on', POSITION)} "
                    "says so",
                )
            if found.by != "name":
                self._refuse_two_orders(request.roles(located))
            self._pairings[table] = found
        return self._pairings[table]

    def _refuse_two_orders(self, table: Roles) -> None:
        """Two tables that are both matched by position must not have the same names in different orders."""
        for earlier in self._by_position:
            try:
                disagree = pair(earlier, table, allow_missing=True).reorders
            except InputError as error:
                disagree = isinstance(error, OtherRowNumbers)  # else their names have nothing to do with each other
            if disagree:
                raise InputError(
                    f"the order of the cells is ambiguous: {self._cells.title} has no names to match by, and "
                    f"{earlier.cells.title} and {table.cells.title} list the same cells in different orders"
                )
        self._by_position.append(table)

    def pairing(self, name: Hashable) -> Pairing:
        return self._pair(self.located(name))

    def groups(self) -> tuple[Labels, Array | None] | None:
        """With each cell's row among them."""
        request = self._request
        if (key := request.groups) is None:
            return None
        located = request.find(self._cells, key, "column of groups") if isinstance(key, str) else request.given_groups
        assert isinstance(located.content, Column)
        return from_column(located.content, self._budget), self._pair(located, is_aside=True).rows

    @cached_property
    def mask(self) -> Array | None:
        request, key = self._request, self._request.selection.cells
        if key is None:
            return None
        located = request.find(self._cells, key, "column of cells") if isinstance(key, str) else request.given_mask
        assert isinstance(located.content, Column)
        mask, rows = as_mask(located.content, self._budget), self._pair(located, is_aside=True).rows
        # Cells without a row in the metadata are unlabelled, and so must not be masked out before they are counted.
        return mask if rows is None else np.append(mask, located.cells is request.metadata)[rows]

    def scope(self, name: Hashable) -> Scope:
        request = self._request
        return Scope(self.pairing(name).rows, self.mask, request.selection, keep_unused=request.drvi is not None)

    def target(self, name: Hashable) -> Target:
        if name not in self._targets:
            request, located, scope = self._request, self.located(name), self.scope(name)
            is_own = isinstance(request.columns[name], str) and located.cells is not request.metadata
            passing = self._budget.part()
            labels = request.encoded(located.content, passing if is_own else None)
            target = self._targets[name] = make_target(labels, scope, request.threads, passing)
            request.look_over(labels, target, name)
            del passing, labels
            self._budget.hold(target.nbytes, "encoding the labels")
        return self._targets[name]

    def _canon(self, name: Hashable) -> Canon:
        """Label columns that score the same cells share it."""
        target, names = self.target(name), self.names(name)
        if (key := (names and names.column, _digest(np.packbits(target.scored)))) not in self._canons:
            canon = self._canons[key] = canon_of(target, names, self._budget)
            if canon.hash_total is not None:
                self._name_digests[key] = _digest(canon.hash_total)
        return self._canons[key]

    def resampled(self, name: Hashable, resampling: Resampling) -> tuple[Target, Draws | None]:
        """The target with its halves, and its shuffles, as far as they are asked for."""
        if not (resampling.chance or resampling.n_splits):
            return self.target(name), None
        if name not in self._resampled:
            target, seed, budget = self.target(name), resampling.random_state, self._budget
            canon = self._canon(name)
            if resampling.n_splits:
                target = replace(target, halves=split(target, canon, resampling.n_splits, seed, self.groups(), budget))
            self._resampled[name] = target, shuffle(target, canon, seed, budget) if resampling.chance else None
        return self._resampled[name]

    def names(self, name: Hashable) -> Key | None:
        """What names the cells: the data or, where it has no names, the table that it was matched to by position."""
        own, located = self._roles(self._budget).names, self.located(name)
        if own or located.cells is self._cells or self._pair(located).rows is not None:
            return next(iter(own), None)
        return next(iter(self._request.roles(located).names), None)

    def numbers(self) -> pd.Index:
        """For cells without names: their row numbers, as text if the data has them so."""
        held = next((column.held for column in self._cells.columns if column.is_index), None)
        if isinstance(held, pd.Index):
            return held
        index = next((column for column in self._cells.columns if column.is_index or column.name == ""), None)
        return pd.RangeIndex(self._cells.count) if index is None else Key(index, self._budget).to_index()

    @cached_property
    def sequence(self) -> tuple[str, str] | None:
        """Digests of the cells' own names: of the set, and of their order."""
        total, order, names = np.zeros(1, np.uint64), hashlib.sha256(), self._roles(self._budget).names
        for hashes in names[0].hashes() if names else ():
            total += hashes.sum(keepdims=True)
            order.update(hashes.data)
        return (_digest(total), order.hexdigest()[:16]) if names else None

    def cell_set(self, name: Hashable) -> str:
        """A digest of the cells scored for a label column: by their names, in any order, else by position."""
        scored, names = self.target(name).scored, self.names(name)
        by_position = _digest(np.packbits(scored))
        if names is not None and (names.column, by_position) not in self._name_digests:
            total, start = np.zeros(1, np.uint64), 0
            for hashes in names.hashes():
                total += hashes[scored[start : start + len(hashes)]].sum(keepdims=True)
                start += len(hashes)
            self._name_digests[names.column, by_position] = _digest(total)
        return f"{scored.sum()}-{by_position if names is None else self._name_digests[names.column, by_position]}"


def _digest(array: Array) -> str:
    return hashlib.sha256(array.data).hexdigest()[:16]


def column_values(dataset: Dataset, column: int, scored: Array) -> Array:
    """One dimension's values in the `scored` cells."""
    own = dataset.matrix.take(range(column, column + 1))
    values = np.concatenate([rows[:, 0].copy() for _, rows in own.row_blocks(1 << 20, scored)])[scored]
    if not np.isfinite(values).all():
        refuse_not_finite(dataset, [scored])
    return np.asarray(values)


def refuse_not_finite(dataset: Dataset, scored: Sequence[Array]) -> NoReturn:
    """Name the first NaN or infinity in a cell that any of the masks has, and count such cells."""
    wanted, spoilt, first = np.logical_or.reduce(scored), np.zeros(dataset.matrix.shape[0], bool), None
    for rows, columns, values in dataset.matrix.not_finite():
        if (own := np.flatnonzero(wanted[rows])).size:
            spoilt[rows[own]] = True
            i = own[np.lexsort((rows[own], columns[own]))[0]]
            found = int(columns[i]), int(rows[i]), "NaN" if np.isnan(values[i]) else "infinity"
            first = min(found, first or found)
    if first is None:
        raise InputError("the matrix changed while it was being read")
    column, row, what = first
    raise InputError(
        f"dimension {dataset.dims.tolist()[column]!r} (column {column}) holds {what}, first in row {row}. "
        f"{spoilt.sum():,} of {wanted.sum():,} rows have NaN or infinity: to leave those cells out, give a true/false "
        f"column as {spelt('cells')}"
    )
