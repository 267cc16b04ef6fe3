"""HDF5 datasets, which travel to other processes as paths."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dimscan_kernels.arrays import Array

from .._messages import InputError
from .._threads import reading_threads
from .inflating import is_only_gzip, read_gzip

_METADATA_CACHE = 1 << 18  # text passes through it, at several times its size, and is never read twice


@cache
def _register_filters() -> None:
    with suppress(ImportError):
        import hdf5plugin  # noqa: F401


@contextmanager
def open_hdf5(path: Path, *, held_by_user: bool = False) -> Iterator[Any]:
    """A file that the user holds open for writing, as `backed=True` does, has a lock that workers must pass."""
    _register_filters()
    try:
        file = h5py.File(path, "r")
    except BlockingIOError:
        if not held_by_user:
            raise
        file = h5py.File(path, "r", locking=False)
    with file:
        config = file.id.get_mdc_config()
        config.set_initial_size, config.min_size, config.initial_size, config.max_size = True, *[_METADATA_CACHE] * 3
        file.id.set_mdc_config(config)
        yield file


def _other_files(dataset: Any) -> list[Path]:
    """Where a virtual or externally stored dataset keeps its values. A virtual one's paths are relative to its file."""
    sources = {source.file_name for source in dataset.virtual_sources()} - {"."} if dataset.is_virtual else ()
    folder = Path(dataset.file.filename).parent
    found = [folder / name if (folder / name).exists() else Path(name) for name in sorted(sources)]
    return found + [Path(name) for name, _, _ in dataset.external or ()]


def check_readable(dataset: Any) -> None:
    """HDF5 reads a lost source as zeros, and its error for a missing filter names no remedy."""
    if lost := [path for path in _other_files(dataset) if not path.exists()]:
        raise InputError(f"the values of {dataset.name} lie in {lost[0]}, which is missing")
    if not dataset.chunks:
        return
    _register_filters()
    properties = dataset.id.get_create_plist()
    for code, *_ in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise InputError(f"{dataset.name} is compressed with HDF5 filter {code}: install hdf5plugin to read it")


def linked_files(path: Path) -> set[Path]:
    """The file, and all others that its links and datasets lead to."""
    found = set()
    pending = [path.resolve()]
    while pending:
        if (path := pending.pop()) in found:
            continue
        found.add(path)
        if not h5py.is_hdf5(path):
            continue
        with open_hdf5(path) as file:
            names: list[str] = []
            file.visit_links(names.append)
            for node in map(file.get, names):
                if node is not None:
                    pending.append(Path(node.file.filename).resolve())
                if isinstance(node, h5py.Dataset):
                    pending += [other.resolve() for other in _other_files(node) if other.exists()]
    return found


def _plain_offset(dataset: Any) -> int | None:
    """Where a matrix begins in its file, if it lies there just as NumPy would hold it."""
    plain = dataset.ndim == 2 and dataset.dtype.kind in "fiu" and dataset.id.get_storage_size() == dataset.nbytes
    return dataset.id.get_offset() if plain and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype) else None


@dataclass(frozen=True, eq=False)
class Hdf5Array:
    """A dataset whose file is open only while it is read, unless the user holds it open."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    offset: int | None
    is_gzip: bool
    held_by_user: bool
    dataset: Any

    @classmethod
    def of(cls, dataset: Any, *, held_by_user: bool) -> "Hdf5Array":
        check_readable(dataset)
        described = Path(dataset.file.filename).absolute(), dataset.name, dataset.shape, dataset.dtype, dataset.chunks
        if held_by_user:
            return cls(*described, None, is_only_gzip(dataset), True, dataset)
        return cls(*described, _plain_offset(dataset), is_only_gzip(dataset), False, None)

    def __getstate__(self) -> dict[str, Any]:
        if self.dataset is None:
            return vars(self)
        self.dataset.file.flush()  # so that other processes read what the user sees
        return vars(replace(self, dataset=None))

    def _read(self, dataset: Any, key: Any) -> Array:
        if self.is_gzip:
            return read_gzip(dataset, key if isinstance(key, tuple) else (key,), reading_threads.get())
        return np.asarray(dataset[key])

    def __getitem__(self, key: Any) -> Array:
        if self.dataset is not None:
            return self._read(self.dataset, key)
        if self.offset is not None:  # mapping spares a copy, and is let go with the piece
            return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[key])
        with open_hdf5(self.path, held_by_user=self.held_by_user) as file:
            return self._read(file[self.name], key)
