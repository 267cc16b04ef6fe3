"""Groups of cells that are alike for a reason other than their label, such as the cells of one donor."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._messages import InputError
from .labels import Labels
from .target import code_type

LEAST_GROUPS = 4
_BYTES_PER_CELL = 32  # while they are numbered


class GroupColumn(NamedTuple):
    name: str | None  # None if the call gave the values themselves
    labels: Labels
    rows: Array | None  # each cell's row among the labels, or -1; None where they line up

    def codes(self) -> Array:
        """For each cell of the data; -1 if it has no group."""
        labels = self.labels
        assert labels.codes is not None
        renumbered = np.where(labels.missing, -1, np.arange(len(labels.classes)))
        codes = np.append(renumbered, -1).astype(np.int32)[labels.codes - np.int64(labels.first)]
        return np.asarray(codes if self.rows is None else np.append(codes, np.int32(-1))[self.rows])


@dataclass(frozen=True, eq=False)
class Groups:
    name: str | None
    numbers: Array  # per cell, from 0; the type's largest value if the cell is not scored
    count: int

    @classmethod
    def numbered(cls, name: str | None, codes: Array, scored: Array) -> "Groups":
        found, distinct = pd.factorize(codes[scored])
        dtype = code_type(len(distinct) + 1)
        numbers = np.full(len(codes), np.iinfo(dtype).max, dtype)
        numbers[scored] = found
        return cls(name, numbers, len(distinct))


def one_per_group(codes: Array, numbers: Array, count: int) -> Array | None:
    """Each group's code, or None if the cells of some group have different ones."""
    by_group = np.zeros(count, codes.dtype)
    by_group[numbers] = codes
    return by_group if np.array_equal(by_group[numbers], codes) else None


def cross_table(first: Array, second: Array, shape: tuple[int, int]) -> Any:
    """The cells that have each pair of codes, as a sparse array."""
    from scipy import sparse

    return sparse.csr_array((np.ones(len(first)), (first, second)), shape)


def _hold(cells: int, budget: Budget) -> None:
    budget.hold(4 * cells, "numbering the groups", meanwhile=_BYTES_PER_CELL * cells)


def groups_of(column: GroupColumn, scored: Array, budget: Budget) -> Groups:
    _hold(len(scored), budget)
    codes = column.codes()
    if without := np.count_nonzero(scored & (codes < 0)):
        raise InputError(f"{without:,} of the scored cells have no group: give each one, or leave them out")
    return Groups.numbered(column.name, codes, scored)


def donors_with_one_label(columns: Iterable[GroupColumn], label_codes: Array, budget: Budget) -> Groups | None:
    """Of several such columns, that with the fewest groups: two samples of one donor are not independent."""
    suitable = []
    for column in columns:
        _hold(len(label_codes), budget)
        scored = label_codes != np.iinfo(label_codes.dtype).max
        codes = column.codes()
        # The cells without a donor make one group for each label.
        groups = Groups.numbered(column.name, np.where(codes < 0, -1 - label_codes.astype(np.int32), codes), scored)
        by_group = one_per_group(label_codes[scored], groups.numbers[scored], groups.count)
        if by_group is not None and groups.count >= max(LEAST_GROUPS, len(np.unique(by_group)) + 1):
            suitable.append(groups)
    return min(suitable, key=lambda groups: groups.count, default=None)
