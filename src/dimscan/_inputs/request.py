"""What one call asks for: its label columns, mask, groups and metadata."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from .._core.options import Resources, Selection
from .._memory import Budget
from .._messages import InputError, choose, listing, spelt, warn
from .._sources.opening import open_source
from .._sources.source import Cells, Column
from .._sources.vectors import joined_batches
from .._threads import thread_count
from .given import Located, given_labels, given_vector
from .key_columns import KeyColumns, columns_named
from .labels import Labels, from_column, is_among, look_alike, refuse_continuous, without_total
from .matching import POSITION
from .target import Target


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
        other_columns: Iterable[Any] = (),
    ) -> None:
        """`other_columns` are those that the call uses in another way, and so are no dimensions either."""
        self.columns = columns
        self.selection = selection
        self.drvi = drvi
        self.budget = Budget(resources.max_memory)
        self.threads = thread_count(resources.n_threads)
        used = *columns.values(), selection.cells, groups, *other_columns
        self.keys = [given for given in used if isinstance(given, str)]
        if groups is True:
            raise InputError("groups must be each cell's donor, the name of such a column, None or False, not True")
        self.groups = groups
        self.key_column = None if selection.match_on == POSITION else selection.match_on
        self._given: dict[Hashable, Located] = {}
        self._labels: dict[Column, Labels] = {}
        self._key_columns: dict[Cells, KeyColumns] = {}
        self._unseen_in_each: list[set[Hashable]] = []  # of `ignore_labels`, for each label column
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

    def key_columns(self, located: Located) -> KeyColumns:
        cells = located.cells
        if cells not in self._key_columns:
            reserved = self.reserved(cells) if cells is self.metadata else {located.content}
            self._key_columns[cells] = KeyColumns(cells, reserved, self.budget)  # type: ignore[arg-type]
        return self._key_columns[cells]

    def read_labels(self, column: Column, budget: Budget) -> Labels:
        labels = without_total(from_column(column, budget))
        if column.untyped and (alike := look_alike(labels.classes)):
            self.note("alike", f"the labels {listing(alike)} in {column.name!r} look alike, but are scored apart")
        return labels

    def encoded(self, content: Column | Labels, data_budget: Budget | None) -> Labels:
        """A column of one data set is read within `data_budget`. Any other is kept for the next data set."""
        if isinstance(content, Labels):
            return content
        if (labels := self._labels.get(content)) is None:
            labels = self.read_labels(content, data_budget or self.budget)
            refuse_continuous(labels, content, self.selection.ignore_labels, whole_numbers=self.drvi is None)
            if data_budget is None:
                self._labels[content] = labels
        return labels

    def look_over(self, labels: Labels, target: Target, name: Hashable) -> None:
        ignored = self.selection.ignore_labels
        self._unseen_in_each.append({label for label in ignored if not is_among(labels.classes, [label]).any()})
        if self.drvi is None and _has_noise_class(target.classes):
            self.note(
                "noise",
                f"the label -1 in {name!r} is scored as a class. If it marks cells without one, give "
                "ignore_labels=[-1] (--ignore-labels -1)",
            )

    def note(self, topic: str, message: str) -> None:
        self._notes.setdefault(topic, message)

    def warn_of_likely_mistakes(self) -> None:
        if self._unseen_in_each and (unseen := set.intersection(*self._unseen_in_each)):
            self.note("unseen", f"ignore_labels names labels that no cell has: {listing(sorted(unseen, key=str))}")
        for message in self._notes.values():
            warn(message)


def _has_noise_class(classes: pd.Index) -> bool:
    names = {str(name).removesuffix(".0") for name in classes.tolist()}
    return names >= {"-1", "0", "1", "2"} and all(name.isdecimal() for name in names - {"-1"})
