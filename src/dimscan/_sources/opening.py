"""The one way in: any container or file becomes a `Source`."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._foreign import is_a
from .._memory import Budget
from .._messages import InputError, reading
from .arrays import as_matrix, from_npy, from_numpy
from .elements import anndata_source, is_lazy_frame, load_frame, mudata_source, raw_source, whole_values
from .frames import coordinate_columns, frame_cells, frame_source, gather, joined_frames
from .source import Source, bare_source

FORMATS = ".h5ad, .h5mu, .zarr, .zarr.zip, .npy, .parquet, .csv, .tsv or .txt"
_HDF5 = (".h5ad", ".h5mu")


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def distinct_files(paths: Iterable[Any]) -> list[Any]:
    """Each file once, as it was first spelt."""
    firsts: dict[Path, Any] = {}
    for path in paths:
        firsts.setdefault(Path(path).expanduser().resolve(), path)
    return list(firsts.values())


def open_source(data: Any, keys: Sequence[Hashable], budget: Budget, *, metadata: bool = False) -> Source:
    """`keys` are the columns that the call names. Of `metadata`, no dimensions are needed."""
    if isinstance(data, np.ndarray) and not metadata:
        return bare_source("the matrix", from_numpy(data, budget))
    if is_path(data):
        return _open_file(data, keys, budget, metadata)
    title = "the metadata" if metadata else "the data"
    if isinstance(data, pd.DataFrame) or (metadata and isinstance(data, pd.Series)):
        return frame_source(data.to_frame() if data.ndim == 1 else data, title)
    if is_a(data, "anndata", "AnnData"):
        return anndata_source(data, title)
    if is_a(data, "anndata", "Raw"):
        return raw_source(data, title)
    if is_a(data, "mudata", "MuData"):
        return mudata_source(data, title)
    if is_lazy_frame(data):
        return Source(frame_cells(data, title)) if metadata else frame_source(load_frame(data, budget), title)
    if is_a(data, "polars", "DataFrame") or is_a(data, "pyarrow", "Table"):
        from .arrow_tables import HeldTable, arrow_source

        return arrow_source(HeldTable(data.to_arrow() if is_a(data, "polars", "DataFrame") else data), title)
    return _open_array(data, "the metadata" if metadata else "the matrix", budget)


def _open_array(data: Any, title: str, budget: Budget) -> Source:
    if is_a(data, "polars", "Series"):
        data = data.to_pandas(use_pyarrow_extension_array=True).rename(data.name or None)
    if isinstance(data, pd.Series):
        dims = None if data.name is None else pd.Index([data.name], tupleize_cols=False)
        return bare_source(title, gather(data.to_frame(), [0], budget), dims, data.index)
    if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        return bare_source(title, gather(pd.DataFrame({0: data}), [0], budget))
    if is_a(data, "xarray", "DataArray"):
        source = bare_source(title, as_matrix(data.data, budget), data.indexes.get((*data.dims, None)[1]))
        return replace(source, cells=replace(source.cells, columns=tuple(coordinate_columns(data))))
    if isinstance(data, list | tuple) and data and all(isinstance(batch, pd.DataFrame) for batch in data):
        budget.hold(sum(8 * batch.size for batch in data), f"joining {len(data):,} batches")
        return frame_source(joined_frames(data), title)
    return bare_source(title, *whole_values(data, budget))


def _is_zarr(path: Path) -> bool:
    marked = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")) if path.is_dir() else False
    return marked or path.name.lower().endswith((".zarr", ".zarr.zip"))


def _open_file(given: Any, keys: Sequence[Hashable], budget: Budget, metadata: bool) -> Source:
    path = Path(given).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"no such file: {given}")
    name = path.name.lower()
    if name.endswith(_HDF5) or _is_zarr(path):
        from .anndata_files import open_anndata

        return open_anndata(path, budget, is_zarr=_is_zarr(path))
    if name.endswith((".parquet", ".pq")) or path.is_dir():
        from .parquet import open_parquet

        return open_parquet(path, budget)
    if name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".tab")):
        from .text import read_text_table

        return read_text_table(path, keys, budget, metadata=metadata)
    if name.endswith(".npy"):
        return replace(bare_source(str(path), from_npy(path)), is_file=True)
    raise InputError(f"cannot tell the format of {given}: use {FORMATS}")


def files_behind(given: Any) -> list[Path]:
    """Every file that reading this one may touch."""
    path = Path(given).expanduser().resolve()
    if path.is_dir():
        return sorted(Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names)
    if str(given).lower().endswith(_HDF5) and path.exists():
        from .hdf5 import linked_files

        with reading(given, "an AnnData file"):
            return sorted(linked_files(path))
    return [path]


def input_paths(inputs: Iterable[Any]) -> set[Path]:
    """Of those that are files or folders."""
    return {Path(given).expanduser().resolve() for given in inputs if is_path(given)}
