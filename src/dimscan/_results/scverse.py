"""Results in an AnnData, in forms that anndata can write and scanpy can plot.

A name such as "CD4+/CD25 T Reg" cannot be a key in HDF5 or Zarr, so users' names are only ever values or fields.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._foreign import is_a, type_name
from .._messages import InputError


def check_target(adata: Any, key: str) -> None:
    if not (is_a(adata, "anndata", "AnnData") or is_a(adata, "mudata", "MuData")):
        raise InputError(f"write_to takes an AnnData or a MuData, not {type_name(adata)}")
    if not isinstance(key, str) or not key or "/" in key:
        raise InputError(f"key must be a name without '/', not {key!r}")
    if not isinstance(adata.uns.get(key, {}), Mapping):
        raise InputError(f"uns[{key!r}] already holds something else: choose another key")


def texts(names: Iterable[Any]) -> Array:
    return np.array([str(name) for name in names], object)


def categorical(values: Any) -> pd.Categorical:
    """Of text, which is what every version of anndata writes."""
    as_given = pd.Categorical(values)
    levels, names = pd.factorize(texts(as_given.categories))
    return pd.Categorical.from_codes(np.append(levels, -1)[as_given.codes], pd.Index(names, dtype=object))


def writable(table: pd.DataFrame) -> pd.DataFrame:
    columns = {
        str(name).replace("/", "_"): column.to_numpy() if column.dtype.kind in "fiub" else categorical(column)
        for name, column in table.items()
    }
    return pd.DataFrame(columns, pd.Index(texts(range(len(table))), dtype=object))


def long_form(tables: Mapping[str, Array], dims: pd.Index, title: str, columns: pd.Index) -> pd.DataFrame:
    """A row for each value of some dimensions x columns arrays."""
    rows, places = np.divmod(np.arange(len(dims) * len(columns)), len(columns))
    names = {"dim": categorical(texts(dims))[rows], title: categorical(texts(columns))[places]}
    return pd.DataFrame(names | {name: values.ravel() for name, values in tables.items()})


def store(adata: Any, key: str, kind: str, tables: Mapping[str, pd.DataFrame]) -> None:
    """Results of other kinds under the same key stay."""
    adata.uns[key] = {**adata.uns.get(key, {}), kind: {name: writable(table) for name, table in tables.items()}}


def rows_for(adata: Any, names: pd.Index) -> Array:
    """Each of the AnnData's cells' place among `names`, or -1. Cells without names are taken in order."""
    if names.equals(adata.obs_names):
        return np.arange(len(names))
    explained = pd.Index(texts(names))
    cells = pd.Index(texts(adata.obs_names))
    numbered = any(
        side[:1].equals(pd.Index(["0"], dtype=object)) and side.equals(pd.Index(texts(range(len(side)))))
        for side in (explained, cells)
    )
    if explained.equals(cells) or (numbered and len(explained) == len(cells) and not cells.isin(explained).any()):
        return np.arange(len(cells))
    if not explained.is_unique:
        raise InputError("the cells have duplicate names, so the AnnData must have them in the same order")
    if (rows := explained.get_indexer(cells)).max(initial=-1) < 0:
        raise InputError(
            f"none of the AnnData's {len(cells):,} cells, such as {cells[0]!r}, is among the {len(explained):,} that "
            f"were explained, such as {explained[0]!r}"
        )
    return np.asarray(rows)
