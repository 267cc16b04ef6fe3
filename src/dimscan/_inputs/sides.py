"""Matrices that are correlated with each other, and which of their rows are the same cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.options import Dimensions
from .._memory import Budget
from .._messages import InputError, OverBudget
from .._sources.source import Dataset
from .key_columns import KeyColumns
from .matching import Pairing, pair
from .prepare import OpenData, prepare
from .request import Request


class Side(NamedTuple):
    title: str  # what errors call it
    dataset: Dataset
    is_table: bool  # whether its dimensions are among the columns that describe its cells
    budget: Budget  # of what was read to open it


@contextmanager
def blaming(title: str) -> Iterator[None]:
    """Begin an error with the side that it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{title}: {error}") from error.__cause__


def open_data(title: str, data: Any, request: Request) -> OpenData:
    with blaming(title):
        return OpenData(data, request)


def open_side(title: str, data: OpenData, embedding: str | None, dimensions: Dimensions) -> Side:
    with blaming(title), prepare(data, embedding, dimensions) as prepared:
        return Side(title, prepared.dataset, data.source.gather is not None, prepared.budget)


def _key_columns(side: Side, budget: Budget) -> KeyColumns:
    """Two tables may both have a dimension `z1` of distinct whole numbers, which does not name their cells."""
    cells = side.dataset.cells
    names = set(side.dataset.dims) if side.is_table else set()
    dimensions = {column for column in cells.columns if column.name in names and not column.is_index}
    return KeyColumns(replace(cells, title=side.title), dimensions, budget)


def pair_cells(first: Side, second: Side, request: Request) -> Pairing:
    """The row in `second` of each cell of `first`. Neither may have a cell that the other lacks."""
    if first.dataset.cells is second.dataset.cells:
        return Pairing("name")
    must_agree = f"{first.title} and {second.title} must have the same cells"
    temporary = request.budget.part()
    try:
        keys = _key_columns(first, temporary), _key_columns(second, temporary)
        pairing = pair(*keys, request.selection.match_on, allow_missing=None)
    except OverBudget:
        raise
    except InputError as error:
        raise InputError(f"{must_agree}, but {error}") from error.__cause__
    count = second.dataset.cells.count
    if extra := count - first.dataset.cells.count:
        raise InputError(
            f"{must_agree}, but {extra:,} of the {count:,} cells of {second.title} have no row in {first.title}"
        )
    return pairing


def rows_of_all_pairs(sides: Sequence[Side], request: Request) -> Iterator[tuple[int, int, Array | None]]:
    """(i, j, rows) for each two sides. None may be paired in order if two others differ in their order."""
    reordered = in_order = None
    for (i, first), (j, second) in combinations(enumerate(sides), 2):
        pairing = pair_cells(first, second, request)
        if pairing.reorders:
            reordered = f"{first.title} and {second.title}"
        elif pairing.by == "assumed position":
            in_order = f"{first.title} and {second.title}"
        if reordered and in_order:
            raise InputError(
                f"the order of the cells is ambiguous: {in_order} have no names to match by, and {reordered} list the "
                "same cells in different orders. Give the cells of every run names"
            )
        yield i, j, pairing.rows


def refuse_not_finite(side: Side) -> NoReturn:
    for rows, columns, values in side.dataset.matrix.not_finite():
        if len(rows):
            raise InputError(
                f"{side.title}: dimension {side.dataset.dims.tolist()[columns[0]]!r} (column {columns[0]}) holds "
                f"{'NaN' if np.isnan(values[0]) else 'infinity'} in row {rows[0]}. "
                "Leave out that dimension, or that cell on both sides"
            )
    raise InputError(f"{side.title} changed while it was being read")
