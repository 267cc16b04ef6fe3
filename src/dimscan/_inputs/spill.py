"""A scratch file for turning a row-major matrix into column blocks in one pass."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import numpy as np

from dimscan_kernels.jit import Array


@dataclass(frozen=True)
class Spilled:
    file: IO[bytes]
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        self.file.seek(self.offset + start * (out.nbytes // max(len(out), 1)))
        self.file.readinto(out.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return out


def spill(file: IO[bytes], array: Array) -> Spilled:
    offset = file.seek(0, 2)
    try:
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        file.flush()
    except OSError as error:
        advice = "set TMPDIR to a disk with room for the matrix, or raise max_memory"
        raise OSError(
            error.errno, f"cannot write scratch data in {tempfile.gettempdir()} ({error.strerror}): {advice}"
        ) from None
    return Spilled(file, offset, array.shape, array.dtype)


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """The file has no name, so it goes away even if the process is killed."""
    with tempfile.TemporaryFile(prefix="dimscan-") as file:
        yield file
