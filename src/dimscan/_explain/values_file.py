"""The file that `explain(out=)` streams its values to."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np

from dimscan_kernels.arrays import Array

from .._atomic import PathLike, atomic_write
from .._ownership import add_receipt, refuse_in_the_way, writing_to
from .._sources.opening import input_paths

_MAPPING_LOCKS_FILES = os.name == "nt"


class ValuesFile:
    def __init__(self, out: PathLike, inputs: list[Any]) -> None:
        """Refuses at once if the file cannot be written without a loss."""
        self._path = Path(out).expanduser().resolve()
        self._inputs = input_paths(inputs)
        folder = self._path.parent
        if not folder.is_dir():
            raise FileNotFoundError(f"cannot write {out}: there is no folder {folder}")
        if self._path.is_file() and not self._path.stat().st_size:  # as `tempfile` makes one to be filled
            add_receipt(folder, [self._path])
        refuse_in_the_way(folder, [self._path.name], self._inputs)

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        with writing_to(self._path.parent, (), self._inputs) as drafts, atomic_write(drafts / self._path.name) as file:
            yield file

    def mapped(self) -> Array:
        """Windows cannot replace a file that is mapped, so there a temporary copy is mapped in its place."""
        values = np.lib.format.open_memmap(self._path, mode="r")
        if not _MAPPING_LOCKS_FILES:
            return values
        with self._path.open("rb") as original, TemporaryFile() as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            return np.memmap(copy, values.dtype, "r", values.offset, values.shape)
