"""Which values of a source are the dimensions."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral

import numpy as np
import pandas as pd

from .._core.options import Dimensions, NamedMask
from .._matrices.matrix import Matrix, pick
from .._matrices.precision import NotNumeric
from .._memory import Budget
from .._messages import InputError, OverBudget, choose, listing, named, warn
from .._sources.source import Dataset, Element, Kind, Source, decoded_text
from .key_columns import KeyColumns
from .table_columns import CHOOSE, NUMBERED, refuse_covariates, with_prefix, without_annotations

_BYTES_PER_NAME = 100


def all_embeddings(source: Source, budget: Budget) -> list[str | None]:
    """What `compare` scores where none is named: each numeric table of `obsm`, or else the source itself."""
    shared = {key: element for key, element in source.embeddings.items() if element.cells is None}
    usable = list[str | None]()
    skipped = []
    for key, element in (shared or source.embeddings).items():
        try:
            element.open(budget.part())
            usable.append(key)
        except OverBudget:
            raise
        except InputError as error:
            skipped.append(f"{key!r} ({error})")
    if skipped:
        warn(f"not scored: {'; '.join(skipped)}")
    return usable or [None]


def choose_dimensions(
    source: Source,
    embedding: str | None,
    chosen: Dimensions,
    key_columns: KeyColumns,
    shared: Collection[Hashable],
    budget: Budget,
) -> Dataset:
    """`key_columns` has a table's columns less those that the call names, and `shared` the names of the metadata's."""
    if embedding is not None and chosen.layer is not None and (embedding != "X" or embedding in source.embeddings):
        raise InputError("give an embedding or a layer, not both")
    element = _element(source, embedding, chosen.layer, key_columns, chosen.dims is not None)
    if element is None:
        matrix, names = _from_table(source, embedding, chosen.dims, key_columns, shared, budget)
        return Dataset(matrix, _renamed(names, chosen.dim_names), source.cells, has_dim_names=True)
    matrix, stored_names = element.open(budget)
    cells = element.cells or source.cells
    if matrix.shape[0] != cells.count:
        raise InputError(
            f"{cells.title} is damaged: it has {cells.count:,} cells, but the matrix {matrix.shape[0]:,} rows"
        )
    if stored_names is None:
        budget.hold(_BYTES_PER_NAME * matrix.shape[1], f"naming {matrix.shape[1]:,} dimensions")
    names = _default_names(matrix.shape[1]).view() if stored_names is None else stored_names
    chosen = replace(chosen, dims=_in_order_of(names, chosen.dims))
    given = chosen.dim_names
    if (titles := _from_variables(element, given, len(names if chosen.dims is None else chosen.dims))) is not None:
        names = _renamed(names, titles)
        given = None
    if chosen.dims is not None:
        if given is not None and len(given) == len(names) and (len(given) != len(chosen.dims) or _is_mask(chosen.dims)):
            names = _renamed(names, given)
            given = None
        places = np.array(find_dims(chosen.dims, names.tolist()))
        matrix = matrix.take(pick(range(len(names)), places))
        names = names[places]
    return Dataset(matrix, _renamed(names, given), cells, has_dim_names=stored_names is not None)


def _from_variables(element: Element, given: Sequence[Hashable] | None, count: int) -> list[Hashable] | None:
    """The values of the column of `var` that one name stands for, unless it is just the name of a single dimension."""
    if given is None or len(given) != 1:
        return None
    columns = {column.name: column for column in element.variables() if not column.is_index}
    if not columns or (count == 1 and not named(columns, given[0])):
        return None
    pieces = columns[choose("column of var", given[0], columns)].pieces()
    return [decoded_text(name) for piece in pieces for name in piece.tolist()]


def _in_order_of(names: pd.Index, dims: tuple[Hashable, ...] | None) -> tuple[Hashable, ...] | None:
    if isinstance(dims, NamedMask) and len(dims) == len(names) and names.is_unique and set(dims.names) == set(names):
        return tuple(pd.Series(dims, dims.names)[names].tolist())
    return dims


def _is_mask(dims: Sequence[Hashable]) -> bool:
    return bool(dims) and all(isinstance(dim, bool | np.bool_) for dim in dims)


def _default_names(count: int) -> pd.Index:
    return _few_default_names(count) if count <= 4096 else _few_default_names.__wrapped__(count)


@lru_cache(maxsize=8)
def _few_default_names(count: int) -> pd.Index:
    return pd.Index([f"dim_{j}" for j in range(count)])


def _renamed(names: pd.Index, given: Sequence[Hashable] | None) -> pd.Index:
    if given is not None and len(given) != len(names):
        hint = ". One name can be a column of var only where X or a layer is scored" * (len(given) == 1)
        raise InputError(f"{len(given)} dimension names were given for {len(names)} dimensions{hint}")
    return names if given is None else pd.Index(list(given), tupleize_cols=False)


def _element(
    source: Source, embedding: str | None, layer: str | None, key_columns: KeyColumns, has_dims: bool
) -> Element | None:
    """None if the dimensions are columns of a table."""
    title = source.cells.title
    if layer is not None:
        if not source.layers:
            raise InputError(f"{title} has no layer {layer!r}: leave that option out")
        return source.layers[choose("layer", layer, source.layers)]
    if source.gather is not None:
        return _column_of_lists(source, embedding, key_columns, has_dims) if source.embeddings else None
    if embedding in (None, "", "X") and embedding not in source.embeddings:
        if source.main is None:
            raise InputError(
                f"{title} has no X: name an embedding or a layer; available embeddings: {listing(source.embeddings)}; "
                f"layers: {listing(source.layers)}"
            )
        return source.main
    if not source.embeddings:
        raise InputError(f"{title} has no embedding {embedding!r}: leave that option out")
    return source.embeddings[choose("embedding", embedding, source.embeddings)]


def _column_of_lists(source: Source, embedding: str | None, key_columns: KeyColumns, has_dims: bool) -> Element | None:
    if embedding is not None:
        found = named(source.embeddings, embedding)
        return source.embeddings[choose("embedding", embedding, found)] if found else None
    beside = [column.name for column in key_columns.columns if column.kind is Kind.DECIMAL]
    if not beside and len(source.embeddings) == 1:
        return next(iter(source.embeddings.values()))
    if has_dims:
        return None
    raise InputError(
        f"it is not clear which are the dimensions: the lists in {listing(source.embeddings, 5)}"
        f"{f', or {listing(beside, 5)}' if beside else ''}. {CHOOSE}"
    )


def find_dims(dims: Sequence[Hashable], names: Sequence[Hashable]) -> list[int]:
    """The position of each. A name comes before a position, which a command line gives as text."""
    if _is_mask(dims):
        if len(dims) != len(names):
            raise InputError(f"dims is a mask of {len(dims):,} values, but there are {len(names):,} dimensions")
        if not any(dims):
            raise InputError("dims is a mask without a True: choose at least one dimension")
        return [place for place, is_chosen in enumerate(dims) if is_chosen]
    if not dims:
        raise InputError("dims is empty: name at least one dimension")
    exact = defaultdict(list)
    loose = defaultdict(list)
    for place, name in enumerate(names):
        exact[name].append(place)
        loose[str(name).lower()].append(place)
    places = []
    for dim in dims:
        if isinstance(dim, bool) or not isinstance(dim, Hashable):
            raise InputError(f"dims must hold names or positions, not {dim!r}")
        found = exact.get(dim) or (loose.get(dim.lower()) if isinstance(dim, str) else None)
        if not found and (isinstance(dim, Integral) or (isinstance(dim, str) and dim.isdecimal())):
            if not 0 <= int(dim) < len(names):
                raise InputError(f"there is no dimension {dim}: the positions run from 0 to {len(names) - 1}")
            found = [int(dim)]
        if not found:
            raise InputError(f"unknown dimension {dim!r}; available: {listing(names)}")
        if len(found) > 1:
            raise InputError(f"dimension {dim!r} is ambiguous: give one of its positions, {listing(found)}")
        places += found
    if len(set(places)) < len(places):
        twice = next(place for i, place in enumerate(places) if place in places[:i])
        raise InputError(f"dims names dimension {names[twice]!r} twice")
    return places


def _from_table(
    source: Source,
    embedding: str | None,
    dims: Sequence[Hashable] | None,
    key_columns: KeyColumns,
    shared: Collection[Hashable],
    budget: Budget,
) -> tuple[Matrix, pd.Index]:
    assert source.gather is not None
    columns = [column for column in key_columns.columns if not column.is_index]
    if embedding:
        columns = with_prefix(columns, embedding)
    all_numbered = bool(embedding) and all(NUMBERED.fullmatch(str(column.name)) for column in columns)
    if not all_numbered and (dims is None or not set(map(str, dims)) <= {column.name for column in columns}):
        about = {"is_file": source.is_file, "beside_decimals": any(column.kind is Kind.DECIMAL for column in columns)}
        columns = [
            column
            for column in columns
            if column.kind is Kind.DECIMAL or not key_columns.identifies(column, shared=shared, **about)
        ]
    if not all_numbered and (dims is None or _is_mask(dims)):
        columns = without_annotations(columns, key_columns)
    if dims is not None:
        columns = [columns[place] for place in find_dims(dims, [column.name for column in columns])]
    if dims is None and embedding is None:
        numeric = [column for column in columns if column.kind.is_numeric]
        has_others = len(numeric) < sum(not column.is_index for column in source.cells.columns)
        refuse_covariates(numeric, key_columns, describes_cells=source.is_file or has_others or bool(shared))
    if not columns:
        raise InputError(f"{source.cells.title} has no dimensions: besides its labels, no column is numeric")
    place_of = {column: place for place, column in enumerate(source.cells.columns)}
    try:
        matrix = source.gather([place_of[column] for column in columns], budget)
    except NotNumeric as error:
        raise NotNumeric(f"{error}. {CHOOSE}") from None
    return matrix, pd.Index([column.name for column in columns], tupleize_cols=False)
