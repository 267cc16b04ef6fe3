"""How a call's factors are nested: which are groups, such as donors, and which are properties of those, such as sex."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._memory import Budget
from .factor_kinds import names_groups
from .factors import Factor
from .groups import LEAST_GROUPS, GroupColumn, cross_table, groups_of
from .target import code_type

_FIRST_LOOK = 2048  # cells, which nearly always show that a factor varies within groups
_STRAYS = 0.01  # of the cells outside a factor's commonest level
_BYTES_PER_CELL = 40


@dataclass(frozen=True, eq=False)
class Design:
    factors: Sequence[Factor]
    # Each of those and then any other groups, with cells that lack a value in a last level. They share their ranks.
    filled: Sequence[Factor]
    groups: Sequence[int]  # places in `filled`, from the fewest levels to the most
    properties: dict[int, list[int]]  # for a factor that is constant within some of those, which they are
    are_cells_independent: bool

    @property
    def tallied(self) -> list[Factor]:
        return list(dict.fromkeys([*self.factors, *self.filled]))

    @property
    def nbytes(self) -> int:
        return sum(factor.nbytes for factor in self.tallied)

    @property
    def identity(self) -> tuple[Any, ...]:
        return [factor.identity for factor in self.tallied], self.groups, self.properties, self.are_cells_independent

    @cached_property
    def by_levels(self) -> list[int]:
        """The quantities whose own levels stand in for donors that are not known."""
        if self.groups or self.are_cells_independent:
            return []
        return [place for place, factor in enumerate(self.factors) if factor.is_quantity]

    def judged_by(self, place: int) -> Hashable:
        """What counts as independent evidence on a factor."""
        if place in self.properties:
            return self.filled[self.properties[place][0]].name
        return "levels" if place in self.by_levels else "cells"


def _filled(factor: Factor, scored: Array) -> Factor:
    if not (lacking := scored & ~factor.known).any():
        return factor
    sizes = np.append(factor.sizes[: factor.n_levels], factor.sizes[factor.n_levels :].sum() + lacking.sum())
    codes = np.where(lacking, factor.codes.dtype.type(factor.n_levels), factor.codes)
    return replace(factor, codes=codes, sizes=sizes, measured=None)


def _from_column(column: GroupColumn, scored: Array) -> Factor:
    count = len(column.labels.classes)
    found = column.codes()
    dtype = code_type(count + 1)
    codes = np.where(scored, np.where(found < 0, count, found), np.iinfo(dtype).max).astype(dtype)
    sizes = np.bincount(codes[scored], minlength=count + 1)
    return Factor(column.name or "groups", codes, sizes, 0, count, pd.RangeIndex(count))


def _is_constant(factor: Factor, groups: Factor) -> bool:
    """Within each group, among the cells that have both, but for a few strays."""
    for step, tolerance in ((len(factor.codes) // _FIRST_LOOK + 1, 10 * _STRAYS), (1, _STRAYS)):
        codes = factor.codes[::step]
        numbers = groups.codes[::step]
        both = (codes < factor.n_levels) & (numbers < groups.n_levels)
        cells = cross_table(numbers[both], codes[both], (groups.n_levels, factor.n_levels))
        if cells.sum() - cells.max(axis=1).sum() > tolerance * (cells.sum() - cells.sum(axis=0).max()):
            return False
    return True


def _is_property(factor: Factor, groups: Factor) -> bool:
    """Classes that are as many as the groups are only other names for those."""
    is_coarser = factor.is_quantity or factor.n_present < groups.n_present
    return factor is not groups and is_coarser and _is_constant(factor, groups)


def _are_groups(candidate: Factor, factors: Sequence[Factor]) -> bool:
    """By their name, or by two properties that cross, as sex and disease do. Coarser cell types never cross."""
    if candidate.classes is None or candidate.is_quantity or candidate.n_present < LEAST_GROUPS:
        return False
    if names_groups(candidate.name):
        return True
    properties = [factor for factor in factors if _is_property(factor, candidate)]
    return any(not (_is_constant(a, b) or _is_constant(b, a)) for a, b in combinations(properties, 2))


def _same_as(groups: Factor, factors: Sequence[Factor]) -> Factor:
    """The factor that is these groups, best that of their name, or else they themselves."""
    for factor in sorted(factors, key=lambda factor: factor.name != groups.name):
        may_be = not factor.is_quantity and factor.n_present == groups.n_present
        if may_be and _is_constant(factor, groups):
            return factor
    return groups


def design_of(
    factors: Sequence[Factor], given: GroupColumn | None, donors: Iterable[GroupColumn] | None, budget: Budget
) -> Design:
    """`donors` are the columns that may be groups besides those `given`; None takes every cell as independent."""
    cells = len(factors[0].codes)
    budget.hold(cells, "comparing the factors", meanwhile=(_BYTES_PER_CELL + len(factors)) * cells)
    scored = np.logical_or.reduce([factor.known for factor in factors])
    filled = [_filled(factor, scored) for factor in factors]
    groups = [] if donors is None else [factor for factor in filled if _are_groups(factor, filled)]
    if given:
        groups_of(given, scored, budget.part())  # refuses cells without one
        groups.append(_same_as(_from_column(given, scored), filled))
    for column in donors or ():
        found = _from_column(column, scored)
        if found.n_present >= LEAST_GROUPS and any(_is_property(factor, found) for factor in filled):
            groups.append(_same_as(found, [*filled, *groups]))
    groups = sorted(dict.fromkeys(groups), key=lambda factor: factor.n_present)
    filled = list(dict.fromkeys([*filled, *groups]))
    budget.hold(sum(factor.nbytes for factor in filled if factor not in factors), "comparing the factors")
    places = list(map(filled.index, groups))
    within = [[place for place in places if _is_property(factor, filled[place])] for factor in filled[: len(factors)]]
    properties = {place: found for place, found in enumerate(within) if found}
    return Design(factors, filled, places, properties, are_cells_independent=donors is None)
