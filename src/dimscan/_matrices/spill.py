"""A scratch file for what does not fit in memory."""

import tempfile
import weakref
from dataclasses import dataclass
from typing import IO

import numpy as np

from dimscan_kernels.arrays import Array

from .._messages import ScratchError


class ScratchFile:
    """The file has no name, so it goes away even if the process is killed. Up to `in_memory` bytes, there is none."""

    def __init__(self, in_memory: int = 0) -> None:
        self.file: IO[bytes] = (
            tempfile.SpooledTemporaryFile(in_memory, prefix="dimscan-")  # noqa: SIM115
            if in_memory
            else tempfile.TemporaryFile(prefix="dimscan-")  # noqa: SIM115
        )
        self.close = weakref.finalize(self, self.file.close)

    def put(self, array: Array) -> "Spilled":
        offset = self.file.seek(0, 2)
        try:
            self.file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
            self.file.flush()
        except OSError as error:
            raise ScratchError(
                f"cannot write scratch data in {tempfile.gettempdir()} ({error.strerror}): "
                "set TMPDIR to a disk with room for the matrix, or raise max_memory"
            ) from None
        return Spilled(self, offset, array.shape, array.dtype)


@dataclass(frozen=True, slots=True)
class Spilled:
    scratch: ScratchFile
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)
        self.scratch.file.seek(self.offset + start * (out.nbytes // max(len(out), 1)))
        self.scratch.file.readinto(out.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return out
