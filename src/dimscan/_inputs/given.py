"""Labels and masks that a call passes as values, each seen as a small table of its own."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from .._foreign import type_name
from .._memory import Budget
from .._messages import InputError, OverBudget
from .._sources.opening import open_source
from .._sources.source import Cells, Column
from .._sources.vectors import name_of, shape_of, vector_cells
from .labels import Labels, from_matrix, is_zeros_and_ones


@dataclass(frozen=True, eq=False)
class Located:
    """A column, or an encoded 0/1 matrix, and the table whose rows it follows."""

    cells: Cells
    content: Column | Labels


def one_column(labels: Any) -> dict[Hashable, Any]:
    """Labels under the name that results carry: a key, a series' name, or "labels"."""
    name = labels if isinstance(labels, str) else name_of(labels)
    return {"labels" if name is None else name: labels}


def several_columns(labels: Any) -> dict[Hashable, Any]:
    if isinstance(labels, Mapping):
        return dict(labels)
    if isinstance(labels, pd.DataFrame) and not any(map(pd.api.types.is_numeric_dtype, labels.dtypes)):
        return dict(labels.items())
    if isinstance(labels, list | tuple) and labels:
        # Keys never repeat, and labels that can be scored always do.
        keys = all(isinstance(item, str) for item in labels) and len(set(labels)) == len(labels)
        if keys or any(not isinstance(item, list | tuple) and shape_of(item) for item in labels[:100]):
            columns = {name: column for item in labels for name, column in one_column(item).items()}
            if len(columns) < len(labels):
                raise InputError(
                    "several label columns have the same name, or none: pass a mapping from name to labels"
                )
            return columns
    return one_column(labels)


def given_labels(given: Any, name: Hashable, one_hot: bool | None, budget: Budget) -> Located:
    """`one_hot` says which of the two forms is expected; None accepts both."""
    shape = shape_of(given)
    if len(shape) not in (1, 2):
        found = f"an array of shape {shape}" if shape else type_name(given)
        raise InputError(f"labels must be one value per cell or a 0/1 matrix, not {found}")
    if not one_hot and shape[1:] in ((), (1,)):
        cells = vector_cells(given, name, "the labels", budget)
        if one_hot is False or len(shape) == 1 or not is_zeros_and_ones(cells.columns[0]):
            return Located(cells, cells.columns[0])
    if one_hot is False:
        raise InputError(f"expected one label per cell, but got a table of shape {shape}")
    try:
        source = open_source(given, (), budget)
        columns = [column for column in source.cells.columns if not column.is_index]
        if source.main is not None:
            matrix, classes = source.main.open(budget)
        else:
            assert source.gather is not None
            matrix = source.gather(range(len(columns)), budget)
            classes = (
                given.columns if isinstance(given, pd.DataFrame) else pd.Index([column.name for column in columns])
            )
    except OverBudget:
        raise
    except InputError as error:
        raise InputError(f"a target matrix must hold 0 or 1, but {error}") from None
    index = tuple(column for column in source.cells.columns if column.is_index)
    labels = from_matrix(matrix, pd.RangeIndex(matrix.shape[1]) if classes is None else classes, budget)
    return Located(replace(source.cells, title="the labels", columns=index), labels)


def given_vector(given: Any, option: str, budget: Budget) -> Located:
    """The mask `cells`, or the `groups`."""
    title, needed = (
        ("the mask", "a boolean mask, with True or False") if option == "cells" else ("the groups", "one value")
    )
    if len(shape_of(given)) != 1:
        raise InputError(f"{option} must be {needed} for every cell")
    cells = vector_cells(given, option, title, budget)
    return Located(cells, cells.columns[0])
