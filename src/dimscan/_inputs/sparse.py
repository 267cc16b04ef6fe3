"""Sparse matrices, in memory or on disk. They are scored from their stored values alone."""

from collections.abc import Generator, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from dimscan_kernels.jit import Array

from .._progress import bar
from .matrix import Block, Matrix, Reading
from .precision import key_type, precision_of, working_type
from .spill import scratch_file, spill

_BLOCK_VALUES = 1 << 23
_LEAST_VALUES = 1 << 16
_BYTES_PER_VALUE = 64  # data and indices, as read, converted, joined and handed to the kernels


class Lines(Protocol):
    """The rows of a CSR matrix or the columns of a CSC one."""

    @property
    def starts(self) -> Array:
        """How many values are stored before each line, or an upper estimate."""

    def read(self, start: int, stop: int) -> Any:
        """Some lines as the rows of a CSR array."""


@dataclass(frozen=True)
class Compressed:
    """Compressed lines over arrays that are in memory or in a file."""

    data: Any
    indices: Any
    starts: Array
    length: int

    def read(self, start: int, stop: int) -> Any:
        low, high = self.starts[start], self.starts[stop]
        data, indices, starts = self.data[low:high], self.indices[low:high], self.starts[start : stop + 1] - low
        if len(indices) != high - low or (len(indices) and not 0 <= indices.min() <= indices.max() < self.length):
            raise ValueError("the sparse matrix is damaged: its indices do not fit its shape")
        data = data.astype(np.float32 if data.dtype == np.float16 else data.dtype.newbyteorder("="), copy=False)
        starts = starts.astype(np.int32) if high - low < 2**31 else starts
        return sparse.csr_array((data, indices, starts), shape=(stop - start, self.length))


def _spans(starts: Array, values: int, first: int = 0, last: int | None = None) -> Iterator[tuple[int, int]]:
    """Ranges of lines with at most `values` each, or one line. An empty line counts as a value."""
    costs = starts + np.arange(len(starts))
    last = len(starts) - 1 if last is None else last
    while first < last:
        stop = min(max(int(np.searchsorted(costs, costs[first] + values, side="right")) - 1, first + 1), last)
        yield first, stop
        first = stop


class SparseMatrix(Matrix):
    def __init__(self, lines: Lines, by_row: bool, cells: int, span: range, dtype: Any) -> None:
        """`span` picks the columns; `by_row` tells CSR from CSC."""
        self._lines, self._by_row, self._span, self._dtype = lines, by_row, span, dtype
        self.shape = (int(cells), len(span))
        self.check_shape()
        self._precision = precision_of(dtype)
        counts = np.diff(lines.starts)
        if counts.min() < 0:
            raise ValueError("the sparse matrix is damaged: its index pointers decrease")
        counts = counts if by_row else counts[span.start : span.stop]
        self.key_size, self.values, self._longest_line = key_type(self._precision).itemsize, int(counts.sum()), int(counts.max())
        self.longest = min(self.shape[0], self.values if by_row else self._longest_line)

    @classmethod
    def from_arrays(cls, data: Any, indices: Any, starts: Any, shape: tuple[int, int], by_row: bool) -> "SparseMatrix":
        if len(starts) != shape[0 if by_row else 1] + 1:
            raise ValueError("the sparse matrix is damaged: its index pointers do not fit its shape")
        lines = Compressed(data, indices, np.asarray(starts, np.int64), int(shape[1 if by_row else 0]))
        return cls(lines, by_row, shape[0], range(shape[1]), data.dtype)

    @classmethod
    def from_scipy(cls, matrix: Any) -> "SparseMatrix":
        matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
        matrix = matrix if matrix.format in ("csr", "csc") else matrix.tocsc()
        return cls.from_arrays(matrix.data, matrix.indices, matrix.indptr, matrix.shape, matrix.format == "csr")

    def columns(self, start: int, stop: int) -> "SparseMatrix":
        span = self._span[start:stop]
        if isinstance(getattr(self._lines, "data", None), np.ndarray):
            whole = self._lines.read(0, len(self._lines.starts) - 1)
            return self.from_scipy((whole if self._by_row else whole.T)[:, span.start : span.stop])
        return SparseMatrix(self._lines, self._by_row, self.shape[0], span, self._dtype)

    def least_room(self) -> int:
        values = max(self.longest, self._longest_line, min(_LEAST_VALUES, self.values))
        return _BYTES_PER_VALUE * values + 24 * len(self._lines.starts)

    def row_room(self) -> int:
        return self.least_room()

    def _along(self, values: int) -> Iterator[tuple[int, Any]]:
        """Blocks of stored lines, cut to the span."""
        if self._by_row:
            for start, stop in _spans(self._lines.starts, values):
                rows = self._lines.read(start, stop)
                yield start, rows if rows.shape[1] == len(self._span) else rows[:, self._span.start : self._span.stop]
        else:
            for start, stop in _spans(self._lines.starts, values, self._span.start, self._span.stop):
                yield start - self._span.start, self._lines.read(start, stop)

    def _across(self, values: int, in_memory: bool, progress: bool | None) -> Iterator[tuple[int, Any]]:
        """Blocks of lines in the other direction. The stored lines are read once, and turned piece by piece."""
        length = self.shape[0 if self._by_row else 1]
        with nullcontext() if in_memory else scratch_file() as file:
            pieces, starts = [], np.zeros(self.shape[1 if self._by_row else 0] + 1, np.int64)
            with bar("reading", length, progress) as advance:
                for first, lines in self._along(values):
                    turned = lines.tocsc()
                    starts += turned.indptr
                    arrays = (turned.data, turned.indices + first, turned.indptr)
                    pieces.append([array if file is None else spill(file, array) for array in arrays])
                    advance(lines.shape[0])
            for start, stop in _spans(starts, values):
                parts = []
                for data, indices, pointers in pieces:
                    bounds = pointers[start : stop + 1]
                    own = (data[bounds[0] : bounds[-1]], indices[bounds[0] : bounds[-1]], bounds - bounds[0])
                    parts.append(own)
                yield start, _joined(parts, starts[start : stop + 1] - starts[start], length)

    def blocks(self, reading: Reading) -> Generator[Block]:
        room = reading.room - 24 * len(self._lines.starts)
        values = min(room // _BYTES_PER_VALUE, _BLOCK_VALUES)
        in_memory = 16 * self.values + _BYTES_PER_VALUE * min(values, self.values) <= room
        for first, columns in self._across(values, in_memory, reading.progress) if self._by_row else self._along(values):
            if not columns.has_canonical_format:
                columns = columns.copy()
                columns.sum_duplicates()
            bits = columns.data.astype(working_type(self._precision)).view(key_type(self._precision))
            yield Block(first, self._precision, bits, columns.indptr.astype(np.int64), columns.indices.astype(np.uint32))

    def row_blocks(self, values: int) -> Iterator[tuple[int, Array]]:
        height, stored = max(values // self.shape[1], 1), max(values // 4, _LEAST_VALUES)
        for first, rows in self._along(stored) if self._by_row else self._across(stored, self.values <= stored, False):
            for start in range(0, rows.shape[0], height):
                yield first + start, rows[start : start + height].toarray()


def _joined(parts: list[tuple[Array, Array, Array]], starts: Array, length: int) -> Any:
    """One CSR array from pieces (data, indices, pointers) of the same lines."""
    data, indices, _ = parts[0]
    if len(parts) > 1:
        data, indices = np.empty(starts[-1], data.dtype), np.empty(starts[-1], indices.dtype)
        cursors = starts[:-1].copy()
        for own_data, own_indices, pointers in parts:
            counts = np.diff(pointers)
            places = np.repeat(cursors - pointers[:-1], counts) + np.arange(len(own_data))
            data[places], indices[places] = own_data, own_indices
            cursors += counts
    return Compressed(data, indices, starts, length).read(0, len(starts) - 1)
