"""Groups of cells that are alike for a reason other than their label, such as the cells of one donor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .._messages import InputError
from .labels import Labels
from .target import Target, code_type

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


class GroupLabels(NamedTuple):
    """Of a label that belongs to whole groups."""

    codes: Array  # of each group; any of its cells' if it has several
    is_pure: Array  # whether all its cells have the same

    @classmethod
    def of(cls, codes: Array, numbers: Array, count: int) -> "GroupLabels | None":
        """None unless most cells of the commonest class, and most of the others, are in groups with a single label.

        So a stray cell, or a patient who was sampled before and after, does not turn a disease into a cell type.
        """
        by_group = np.zeros(count, codes.dtype)
        by_group[numbers] = codes
        group_sizes = np.bincount(numbers, minlength=count)
        is_pure = group_sizes > 0
        is_pure[numbers[by_group[numbers] != codes]] = False
        sizes = np.bincount(codes)
        in_pure = np.bincount(by_group, group_sizes * is_pure, len(sizes))
        commonest = sizes.argmax()
        is_most = 2 * in_pure[commonest] > sizes[commonest]
        is_most_of_rest = 2 * (in_pure.sum() - in_pure[commonest]) > sizes.sum() - sizes[commonest]
        return cls(by_group, is_pure) if is_most and is_most_of_rest else None

    @property
    def has_replicates(self) -> bool:
        """Whether two groups have the same label. If not, to shuffle them is only to rename the classes."""
        return len(np.unique(self.codes[self.is_pure])) < int(self.is_pure.sum())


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


def donors_of_labels(columns: Iterable[GroupColumn], target: Target, budget: Budget) -> Iterator[tuple[Groups, bool]]:
    """Those that the labels belong to, each with whether there are enough of them to shuffle."""
    for column in columns:
        _hold(len(target.codes), budget)
        scored = target.scored
        codes = column.codes()
        has_donor = scored & (codes >= 0)
        if not has_donor.any():
            continue
        if labels := GroupLabels.of(target.codes[has_donor], codes[has_donor], len(column.labels.classes)):
            # The cells without a donor make one group for each label.
            groups = Groups.numbered(
                column.name, np.where(has_donor, codes, -1 - target.codes.astype(np.int32)), scored
            )
            yield groups, labels.has_replicates and groups.count >= LEAST_GROUPS
