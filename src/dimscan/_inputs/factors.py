"""Factors, discrete or continuous, lined up with a data set's cells."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array
from dimscan_kernels.order.ranks import doubled_ranks

from .._core.options import FactorMethod
from .._foreign import is_a
from .._memory import Budget
from .._messages import InputError, OverBudget, choose, listing
from .._sources.arrays import is_array, to_numpy
from .._sources.vectors import shape_of
from . import needs
from .aligned import AlignedLabels
from .factor_kinds import SAY_WHICH, are_amounts, class_values, classes_or_numbers, is_mostly_distinct, recur
from .given import several_columns
from .labels import FEW_CELLS, Labels
from .request import Request
from .target import NoCellsLeft, NothingToSeparate, Scope, make_target

FACTOR_BINS = 20
MAX_FACTORS = 1000


class Measurements(NamedTuple):
    """A continuous factor, centred, in the cells that have it."""

    values: Array
    ranks: Array  # doubled
    lengths: Array  # of those two as vectors

    @classmethod
    def of(cls, values: Array, ranks: Array) -> "Measurements":
        """The values are scaled so that their squares exist. A second centring takes out the first one's rounding."""
        values = np.ldexp(values, -np.frexp(np.abs(values).max())[1], dtype=np.float64)
        values -= values.mean()
        values -= values.mean()
        ranks = (ranks - np.uint32(len(ranks))).view(np.int32)
        return cls(values, ranks, np.sqrt([np.square(vector, dtype=np.float64).sum() for vector in (values, ranks)]))


@dataclass(frozen=True, eq=False)
class Factor:
    name: Hashable
    codes: Array  # per cell its level; the type's largest value where the factor is missing or the cell left out
    sizes: Array  # of the levels: the classes and then any that `min_cells` pools, or the bins
    n_missing: int
    n_levels: int  # the classes or bins
    classes: pd.Index | None = None  # if it is discrete
    measured: Measurements | None = None  # if it is continuous
    positions: Array | None = None  # if it is numbers: one for each class or bin, in their order
    is_quantity: bool = False  # numbers such as ages, which whole samples share

    @cached_property
    def present(self) -> Array:
        """The classes or bins that have cells."""
        return np.flatnonzero(self.sizes[: self.n_levels])

    @property
    def n_present(self) -> int:
        return len(self.present)

    @property
    def known(self) -> Array:
        return np.asarray(self.codes != np.iinfo(self.codes.dtype).max)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + sum(array.nbytes for array in self.measured or ())

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.codes, self.sizes, self.measured and self.measured.values, self.positions, self.is_quantity


def named_factors(factors: Any) -> dict[Hashable, Any]:
    """By name, each a key or the values themselves. Every column of a table or matrix is a factor."""
    found: list[tuple[Hashable, Any]]
    if isinstance(factors, pd.DataFrame):
        found = list(factors.items())
    elif is_a(factors, "polars", "DataFrame") or is_a(factors, "pyarrow", "Table"):
        names = factors.columns if is_a(factors, "polars", "DataFrame") else factors.column_names
        found = [(name, factors[name]) for name in names]
    elif is_array(factors) and len(shape_of(factors)) == 2:
        found = [(f"factor_{j}", column) for j, column in enumerate(to_numpy(factors).T[: MAX_FACTORS + 1])]
    else:
        factors = factors.tolist() if isinstance(factors, pd.Index) else factors
        # In a short list, a name that comes twice is a slip and not a cell's label.
        is_short = isinstance(factors, list | tuple) and len(factors) <= FEW_CELLS // 2
        is_keys = is_short and all(isinstance(key, str) for key in factors)
        found = [(key, key) for key in dict.fromkeys(factors)] if is_keys else list(several_columns(factors).items())
    if not 0 < len(found) <= MAX_FACTORS:
        raise InputError(f"give from 1 to {MAX_FACTORS:,} factors, as column names or a table of cells x factors")
    if len(columns := dict(found)) < len(found):
        names = pd.Index([name for name, _ in found])
        raise InputError(f"several factors are named {listing(names[names.duplicated()].unique())}")
    return columns


def chosen_kinds(columns: Mapping[Hashable, Any], method: FactorMethod) -> dict[Hashable, bool]:
    """Whether each factor that the call rules on is continuous."""
    continuous, discrete = (
        {choose("factor", name, columns) for name in names} for names in (method.continuous, method.discrete)
    )
    if both := [name for name in columns if name in continuous & discrete]:
        raise InputError(f"{listing(both)} cannot be both continuous and discrete")
    return dict.fromkeys(continuous, True) | dict.fromkeys(discrete, False)


def _continuous(name: Hashable, values: Array, scope: Scope, threads: int, budget: Budget) -> Factor:
    cells = len(values if scope.rows is None else scope.rows)
    budget.hold(*needs.to_rank(cells, name))
    values = values if scope.rows is None else np.append(values, values.dtype.type(np.nan))[scope.rows]
    known = ~np.isnan(values) if scope.mask is None else ~np.isnan(values) & scope.mask
    values = values if known.all() else values[known]
    if not len(values) or values.min() == values.max():
        raise NothingToSeparate("it is constant" if len(values) else "no cell that is scored has a value")
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)  # quicker to sort, and spares compiling the sort of 64-bit values
    ranks = doubled_ranks(narrow if (narrow == values).all() else values, threads)
    # A tie group goes whole into the bin that holds its middle.
    bins = ranks * np.int64(FACTOR_BINS) // (2 * len(values))
    codes = np.full(cells, 2**16 - 1, np.uint16)
    codes[known] = bins
    chosen = cells if scope.mask is None else int(scope.mask.sum())
    sizes = np.bincount(bins)
    measured = Measurements.of(values, ranks)
    return Factor(
        name, codes, sizes, chosen - len(values), len(sizes), None, measured, np.arange(len(sizes)), recur(values)
    )


def _discrete(name: Hashable, labels: Labels, scope: Scope, request: Request, budget: Budget) -> Factor:
    if labels.classes.dtype.kind == "f":
        ignored = (*scope.selection.ignore_labels, np.inf, -np.inf)
        scope = replace(scope, selection=replace(scope.selection, ignore_labels=ignored))
    budget.hold(*needs.to_encode(labels, scope))
    try:
        target = make_target(labels, scope, request.threads)
    except NothingToSeparate as error:
        if isinstance(error, NoCellsLeft) or scope.selection.min_cells > 1:
            raise
        raise NothingToSeparate(f"it is constant: {error}") from None
    if target.membership is not None:
        raise InputError("its classes overlap: give each column of the 0/1 matrix as a factor")
    request.look_over(labels, target, name)
    positions = class_values(name, labels, target.classes)
    return Factor(
        name, target.codes, target.sizes, target.n_unlabelled, len(target.classes), target.classes, None, positions
    )


def _read_factor(
    name: Hashable, continuous: bool | None, request: Request, aligned: AlignedLabels, budget: Budget
) -> Factor:
    """`continuous` is None where the values are to decide."""
    content = aligned.located(name).content
    scope = aligned.scope(name)
    temporary = budget.part()
    try:
        if isinstance(content, Labels):
            if continuous:
                raise InputError("a 0/1 matrix cannot be continuous")
            return _discrete(name, content, scope, request, budget)
        found = classes_or_numbers(name, content, continuous, request, temporary, scope.rows)
        if not isinstance(found, Labels):
            return _continuous(name, found, scope, request.threads, budget)
        factor = _discrete(name, found, scope, request, budget)
        levels = int(np.count_nonzero(factor.sizes))
        cells = int(factor.sizes.sum())
        if continuous is None and is_mostly_distinct(levels, cells):
            raise InputError(
                f"it has {levels:,} classes among {cells:,} cells, as names or measurements do. {SAY_WHICH}"
            )
        is_quantity = continuous is None and factor.positions is not None and are_amounts(name, factor.positions)
        return replace(factor, is_quantity=is_quantity)
    except OverBudget:
        raise
    except InputError as error:
        raise type(error)(f"factor {name!r}: {error}") from error.__cause__


def read_factors(
    kinds: Mapping[Hashable, bool], request: Request, aligned: AlignedLabels, budget: Budget
) -> list[Factor]:
    """All that vary among the scored cells. `kinds` says which are continuous, where the call has said so."""
    factors = []
    constant = []
    for name in request.columns:
        try:
            factors.append(_read_factor(name, kinds.get(name), request, aligned, budget))
        except NothingToSeparate as error:
            constant.append(str(error))
    if not factors:
        raise InputError(constant[0])
    if constant:
        request.note("constant", f"left out, {'; '.join(constant)}")
    return factors
