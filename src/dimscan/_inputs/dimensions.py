"""Which values of a source are the dimensions."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import lru_cache
from itertools import product
from numbers import Integral

import numpy as np
import pandas as pd

from .._core.options import Dimensions
from .._matrices.matrix import Matrix, pick, runs
from .._matrices.precision import NotNumeric
from .._memory import Budget
from .._messages import InputError, OverBudget, choose, listing, named, spelt, warn
from .._sources.source import Column, Dataset, Element, Kind, Source
from .roles import Roles

_NUMBERED = re.compile(r"(.*?)(\d{1,9})", re.DOTALL)
_FEW_FAMILIES = 8  # a table of genes has hundreds, such as SOX1 and SOX2
_BYTES_PER_NAME = 100
_CHOOSE = f"Choose the dimensions by prefix with {spelt('embedding')}, or one by one with {spelt('dims')}"


def all_embeddings(source: Source, budget: Budget) -> list[str | None]:
    """What `compare` scores where none is named: each numeric table of `obsm`, or else the source itself."""
    shared = {key: element for key, element in source.embeddings.items() if element.cells is None}
    usable, skipped = list[str | None](), []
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
    roles: Roles,
    shared: Collection[Hashable],
    budget: Budget,
) -> Dataset:
    """`roles` has a table's columns less those that the call names, and `shared` the names of the metadata's."""
    if embedding is not None and chosen.layer is not None and (embedding != "X" or embedding in source.embeddings):
        raise InputError("give an embedding or a layer, not both")
    element = _element(source, embedding, chosen.layer, roles, chosen.dims is not None)
    if element is None:
        matrix, names = _from_table(source, embedding, chosen.dims, roles, shared, budget)
        return Dataset(matrix, _renamed(names, chosen.dim_names), source.cells, has_dim_names=True)
    (matrix, own), cells, given = element.open(budget), element.cells or source.cells, chosen.dim_names
    if matrix.shape[0] != cells.count:
        raise InputError(
            f"{cells.title} is damaged: it has {cells.count:,} cells, but the matrix {matrix.shape[0]:,} rows"
        )
    if own is None:
        budget.hold(_BYTES_PER_NAME * matrix.shape[1], f"naming {matrix.shape[1]:,} dimensions")
    names = _default_names(matrix.shape[1]).view() if own is None else own
    if chosen.dims is not None:
        if given is not None and len(given) == len(names) != len(chosen.dims):
            names, given = _renamed(names, given), None
        places = np.array(find_dims(chosen.dims, names.tolist()))
        matrix, names = matrix.take(pick(range(len(names)), places)), names[places]
    return Dataset(matrix, _renamed(names, given), cells, has_dim_names=own is not None)


def _default_names(count: int) -> pd.Index:
    return _few_default_names(count) if count <= 4096 else _few_default_names.__wrapped__(count)


@lru_cache(maxsize=8)
def _few_default_names(count: int) -> pd.Index:
    return pd.Index([f"dim_{j}" for j in range(count)])


def _renamed(names: pd.Index, given: Sequence[Hashable] | None) -> pd.Index:
    if given is not None and len(given) != len(names):
        raise InputError(f"{len(given)} dimension names were given for {len(names)} dimensions")
    return names if given is None else pd.Index(list(given), tupleize_cols=False)


def _element(source: Source, embedding: str | None, layer: str | None, roles: Roles, has_dims: bool) -> Element | None:
    """None if the dimensions are columns of a table."""
    title = source.cells.title
    if layer is not None:
        if not source.layers:
            raise InputError(f"{title} has no layer {layer!r}: leave that option out")
        return source.layers[choose("layer", layer, source.layers)]
    if source.gather is not None:
        return _column_of_lists(source, embedding, roles, has_dims) if source.embeddings else None
    if embedding in (None, "", "X") and embedding not in source.embeddings:
        if source.main is None:
            raise InputError(f"there is no X: name an embedding; available: {listing(source.embeddings)}")
        return source.main
    if not source.embeddings:
        raise InputError(f"{title} has no embedding {embedding!r}: leave that option out")
    return source.embeddings[choose("embedding", embedding, source.embeddings)]


def _column_of_lists(source: Source, embedding: str | None, roles: Roles, has_dims: bool) -> Element | None:
    if embedding is not None:
        found = named(source.embeddings, embedding)
        return source.embeddings[choose("embedding", embedding, found)] if found else None
    beside = [column.name for column in roles.columns if column.kind is Kind.DECIMAL]
    if not beside and len(source.embeddings) == 1:
        return next(iter(source.embeddings.values()))
    if has_dims:
        return None
    raise InputError(
        f"it is not clear which are the dimensions: the lists in {listing(source.embeddings, 5)}"
        f"{f', or {listing(beside, 5)}' if beside else ''}. {_CHOOSE}"
    )


def find_dims(dims: Sequence[Hashable], names: Sequence[Hashable]) -> list[int]:
    """The position of each. A name comes before a position, which a command line gives as text."""
    if not dims:
        raise InputError("dims is empty: name at least one dimension")
    exact, loose = defaultdict(list), defaultdict(list)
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
    roles: Roles,
    shared: Collection[Hashable],
    budget: Budget,
) -> tuple[Matrix, pd.Index]:
    assert source.gather is not None
    columns = [column for column in roles.columns if not column.is_index]
    if embedding:
        columns = _with_prefix(columns, embedding)
    all_numbered = bool(embedding) and all(_NUMBERED.fullmatch(str(column.name)) for column in columns)
    if not all_numbered and (dims is None or not set(map(str, dims)) <= {column.name for column in columns}):
        about = {"is_file": source.is_file, "beside_decimals": any(column.kind is Kind.DECIMAL for column in columns)}
        columns = [
            column
            for column in columns
            if column.kind is Kind.DECIMAL or not roles.identifies(column, shared=shared, **about)
        ]
    if dims is not None:
        columns = [columns[place] for place in find_dims(dims, [column.name for column in columns])]
    elif embedding is None:
        _refuse_strays([column for column in columns if column.kind.is_numeric], source, roles, bool(shared))
    if not columns:
        raise InputError(f"{source.cells.title} has no dimensions: all its columns are labels or cell names")
    place_of = {column: place for place, column in enumerate(source.cells.columns)}
    try:
        matrix = source.gather([place_of[column] for column in columns], budget)
    except NotNumeric as error:
        raise NotNumeric(f"{error}. {_CHOOSE}") from None
    return matrix, pd.Index([column.name for column in columns], tupleize_cols=False)


def _with_prefix(columns: list[Column], prefix: str) -> list[Column]:
    """The prefix and a number, where there are such columns; else all that start with it."""
    for rest, case in product((r"([-_. ]?)\d+", "().*"), (re.NOFLAG, re.IGNORECASE)):
        pattern = re.compile(re.escape(prefix) + rest, case | re.DOTALL)
        found = {column: match[1] for column in columns if (match := pattern.fullmatch(str(column.name)))}
        # PC_1 is the prefix of PC_10, and X_pca_301 may be the first column of X_pca_30.
        rivals = list({separator: column.name for column, separator in reversed(found.items())}.values())[::-1]
        if found and rest != "().*" and prefix[-1].isdecimal() and any(column.name == prefix for column in columns):
            rivals.insert(0, prefix)
        if len(rivals) > 1:
            raise InputError(
                f"embedding {prefix!r} is ambiguous: it fits both {rivals[0]!r} and {rivals[1]!r}, which are not "
                f"numbered alike. Name the columns with {spelt('dims')}"
            )
        if found:
            return list(found)
    available = listing(column.name for column in columns)
    raise InputError(f"unknown embedding {prefix!r}: no column starts with it; available: {available}")


@lru_cache(maxsize=2)
def _families(names: tuple[Hashable, ...]) -> dict[str, list[Hashable]]:
    """Names that share a prefix and are numbered consecutively, give or take a gap; the largest family first."""
    members = defaultdict(list)
    for name in names:
        if found := _NUMBERED.fullmatch(str(name)):
            members[found[1]].append((int(found[2]), name))
    families = {}
    for prefix, own in members.items():
        if len(own) > 1 and max(map(len, runs(np.unique([number for number, _ in own])))) >= max(2, len(own) / 2):
            families[prefix] = [name for _, name in own]
    return dict(sorted(families.items(), key=lambda family: -len(family[1])))


def _refuse_strays(numeric: list[Column], source: Source, roles: Roles, has_metadata: bool) -> None:
    """Numbers that may be about the cells, such as percent_mt or cluster_id, beside those that are dimensions."""
    families = _families(tuple([column.name for column in numeric]))
    prefix, largest = next(iter(families.items()), ("", []))
    if len(largest) == len(numeric):
        return
    numbered = sum(map(len, families.values())) if len(families) <= _FEW_FAMILIES else len(largest)
    everything = f"to score them all, give {spelt('embedding', '')}"
    if 2 * numbered >= len(numeric):
        family = set(largest)
        strays = listing((column.name for column in numeric if column.name not in family), 5)
        by_prefix = f"give {spelt('embedding', prefix)}" if prefix else f"list them with {spelt('dims')}"
        raise InputError(
            f"it is not clear which columns are dimensions: {largest[0]!r} to {largest[-1]!r} stand beside "
            f"{strays}. To score the numbered ones alone, {by_prefix}; {everything}; or choose with {spelt('dims')}"
        )
    if all(column.kind is not Kind.DECIMAL for column in numeric):
        return
    # R and spreadsheets write a gene that is never expressed as whole zeros.
    whole = [own for own in numeric if own.kind is not Kind.DECIMAL and not (own.path and _is_all_zero(own))]
    names = listing((column.name for column in whole), 5)
    if whole and source.is_file:
        first = whole[0] is source.cells.columns[0] and roles.key(whole[0]).distinct_share == 1
        raise InputError(
            f"it is not clear which columns are dimensions: {names} of whole numbers beside decimal ones"
            f"{'. The first may be cell numbers or a dimension' * first}. {_CHOOSE}; {everything}"
        )
    if whole and (has_metadata or len(roles.columns) < len(source.cells.columns)):
        warn(f"columns of whole numbers are scored as dimensions too: {names}. {_CHOOSE}")


def _is_all_zero(column: Column) -> bool:
    return all(isinstance(piece, np.ndarray) and not piece.any() for piece in column.pieces())
