"""Sparse matrices, in memory or on disk. They are scored from their stored values alone."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from dimscan_kernels.jit import Array
from dimscan_kernels.turn import turn

from .._progress import bar
from .matrix import Block, Matrix, Reading
from .precision import key_type, precision_of, working_type
from .spill import Spilled, scratch_file, spill

_BLOCK_VALUES = 1 << 23
_LEAST_VALUES = 1 << 16
_BYTES_PER_LINE = 32
_BYTES_TO_TURN = 32  # per value, as read and as turned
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
    trusted: bool = False  # the kernels do not check indices

    def read(self, start: int, stop: int) -> Any:
        low, high = self.starts[start], self.starts[stop]
        data, indices, starts = self.data[low:high], self.indices[low:high], self.starts[start : stop + 1] - low
        if len(indices) != high - low or (
            len(indices) and not self.trusted and not 0 <= indices.min() <= indices.max() < self.length
        ):
            raise ValueError("the sparse matrix is damaged: its indices do not fit its shape")
        data = data.astype(np.float32 if data.dtype == np.float16 else data.dtype.newbyteorder("="), copy=False)
        starts = starts.astype(np.int32) if high - low < 2**31 else starts
        # The constructor would copy a slice of a much larger array.
        lines = sparse.csr_array((stop - start, self.length), dtype=data.dtype)
        index_type = np.result_type(indices, starts, np.int32)
        lines.data, lines.indices, lines.indptr = (
            data,
            indices.astype(index_type, copy=False),
            starts.astype(index_type),
        )
        return lines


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
        self.key_size, self.values, self._longest_line = (
            key_type(self._precision).itemsize,
            int(counts.sum()),
            int(counts.max()),
        )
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
        return _BYTES_PER_VALUE * values + _BYTES_PER_LINE * (len(self._lines.starts) + self.shape[1])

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

    def _across(self, values: int, whole: bool, threads: int, progress: bool | None) -> Iterator[tuple[int, Any]]:
        """Blocks of lines in the other direction. Unless they fit `whole`, pieces go through a scratch file."""
        length, count = self.shape if self._by_row else self.shape[::-1]
        if whole:
            ((_, lines),) = self._along(int(self._lines.starts[-1]) + len(self._lines.starts))
            turned = Compressed(*turn(lines.data, lines.indices, lines.indptr, count, 0, threads), length, trusted=True)
            del lines
            yield from ((start, turned.read(start, stop)) for start, stop in _spans(turned.starts, values))
            return
        with scratch_file() as file:
            pieces, starts = [], np.zeros(count + 1, np.int64)
            with bar("reading", length, progress) as advance:
                for first, lines in self._along(values):
                    arrays = turn(lines.data, lines.indices, lines.indptr, count, first, threads)
                    starts += arrays[2]
                    pieces.append([spill(file, array) for array in arrays])
                    advance(lines.shape[0])
            del lines, arrays
            # Each line has a pointer in each piece.
            for start, stop in _spans(starts + len(pieces) * np.arange(count + 1), values):
                yield start, _joined(pieces, start, stop, length)

    def blocks(self, reading: Reading) -> Generator[Block]:
        room = reading.room - _BYTES_PER_LINE * (len(self._lines.starts) + self.shape[1])
        values = min(room // _BYTES_PER_VALUE, _BLOCK_VALUES)
        whole = _BYTES_TO_TURN * self.values + _BYTES_PER_VALUE // 2 * min(values, self.values) <= room
        for first, columns in (
            self._across(values, whole, reading.threads, reading.progress) if self._by_row else self._along(values)
        ):
            if not columns.has_canonical_format:
                columns = columns.copy()
                columns.sum_duplicates()
            # Columns that were turned are already a copy, which the kernels may overwrite.
            bits = columns.data.astype(working_type(self._precision), copy=not self._by_row).view(
                key_type(self._precision)
            )
            rows = columns.indices.astype(np.int32, copy=not self._by_row).view(np.uint32)
            yield Block(first, self._precision, bits, columns.indptr.astype(np.int64), rows)

    def row_blocks(self, values: int) -> Iterator[tuple[int, Array]]:
        height, stored = max(values // self.shape[1], 1), max(values // 4, _LEAST_VALUES)
        for first, rows in (
            self._along(stored) if self._by_row else self._across(stored, self.values <= stored, 1, False)
        ):
            for start in range(0, rows.shape[0], height):
                yield first + start, rows[start : start + height].toarray()


def _joined(pieces: list[list[Spilled]], start: int, stop: int, length: int) -> Any:
    """Some lines as one CSR array, from their parts in each piece (data, indices, starts)."""
    bounds = [pointers[start : stop + 1] for _, _, pointers in pieces]
    data, indices = (
        np.concatenate([piece[i][own[0] : own[-1]] for piece, own in zip(pieces, bounds, strict=True)]) for i in (0, 1)
    )
    parts = Compressed(data, indices, np.append(0, np.diff(bounds).cumsum()), length, trusted=True).read(
        0, len(pieces) * (stop - start)
    )
    parts = parts[np.arange(parts.shape[0]).reshape(len(pieces), -1).T.ravel()]
    return sparse.csr_array(
        (parts.data, parts.indices, parts.indptr[:: len(pieces)].copy()), shape=(stop - start, length)
    )
