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
from .._matrices.matrix import Matrix
from .._messages import InputError
from .._ownership import add_receipt, refuse_in_the_way, writing_to
from .._sources.opening import input_paths

_MAPPING_LOCKS_FILES = os.name == "nt"
_VALUES_AT_ONCE = 1 << 16


def _rare_values(matrix: Matrix) -> Array:
    """A few with so many digits that no other computation gives them."""
    for _, rows in matrix.row_blocks(_VALUES_AT_ONCE) if matrix.key_size == 8 else ():
        if len(finite := rows[np.isfinite(rows)]):
            return np.asarray(finite[finite != np.round(finite, 12)][:4])
    return np.empty(0)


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

    def refuse_if_source_of(self, matrix: Matrix) -> None:
        """An array does not say which file it was read or mapped from, but its values do."""
        if not self._path.exists() or not self._path.stat().st_size or not len(sought := _rare_values(matrix)):
            return
        with self._path.open("rb") as file:  # its header's length is a multiple of eight bytes
            while len(values := np.fromfile(file, np.float64, _VALUES_AT_ONCE)):
                if np.isin(values, sought).any():
                    raise InputError(
                        f"the results would overwrite the input {self._path}: choose another place for them"
                    )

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
