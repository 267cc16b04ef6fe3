"""Open a file by its suffix."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from .._atomic import PathLike
from .._inputs.containers import as_matrix, from_stored
from .._inputs.sources import MatrixSource, Source
from .._inputs.stored import NpyArray

_TEXT = (".csv", ".tsv", ".txt", ".tab")
_PARQUET = (".parquet", ".pq")


def open_file(given: PathLike, label_keys: Sequence[Hashable], max_memory: int | None, *, metadata: bool) -> Source:
    """From `metadata`, only label columns and cell names are needed."""
    path = Path(given).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"no such file: {given}")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _TEXT:
        from .text import read_text_table

        return read_text_table(path, label_keys, max_memory, metadata=metadata)
    suffix = path.suffix.lower()
    if suffix in (".h5ad", ".zarr"):
        from .anndata_files import open_anndata

        return open_anndata(path)
    if suffix in _PARQUET:
        from .parquet import ParquetSource

        return ParquetSource(path, label_keys, metadata=metadata)
    if suffix == ".npy":
        return _open_npy(path)
    raise ValueError(f"cannot tell the format of {given}: use .h5ad, .zarr, .npy, .parquet, .csv, .tsv or .txt")


def _open_npy(path: Path) -> Source:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"cannot read {path} as a .npy array of numbers: {error}") from None
    cells, dims = as_matrix(mapped).shape
    chunks = None if mapped.flags.c_contiguous else (min(cells, 1 << 16), 1)
    return MatrixSource(from_stored(NpyArray(str(path.absolute()), (cells, dims), mapped.dtype), chunks), "a .npy file")
