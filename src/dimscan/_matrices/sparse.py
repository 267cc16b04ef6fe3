"""Sparse matrices, in memory or on disk. They are scored from their stored values alone."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from dimscan_kernels.arrays import Array
from dimscan_kernels.turn import Turner

from .._memory import Budget
from .._messages import reading as reading_file
from .._progress import bar
from .matrix import Block, Matrix, Picks, Reading, as_index, check_shape, pick, runs, spans
from .precision import key_type, precision_of, working_type
from .spill import ScratchFile, Spilled
from .validate import check_indices, checked_pointers, csr_view, sparse_lines

_BLOCK_VALUES = 1 << 23
_CACHED_VALUES = 1 << 20  # that are turned at a time
_LEAST_RUN = 32  # values of each line in that many, since a block visits every line
_LEAST_VALUES = 1 << 16
_BYTES_PER_LINE = 32
_BYTES_TO_TURN = 32  # per value, as read and as turned
_BYTES_PER_VALUE = 64  # data and indices, as read, converted, joined and handed to the kernels


class Lines(Protocol):
    """The rows of a CSR matrix or the columns of a CSC one."""

    @property
    def starts(self) -> Array:
        """How many values are stored before each line, or an upper estimate."""

    def read(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        """The (data, indices, index pointers) of some lines."""


@dataclass(frozen=True, eq=False)
class Compressed:
    """Compressed lines over arrays that are in memory or in a file."""

    data: Any
    indices: Any
    starts: Array

    def read(self, start: int, stop: int) -> tuple[Array, Array, Array]:
        low = self.starts[start]
        high = self.starts[stop]
        return self.data[low:high], self.indices[low:high], self.starts[start : stop + 1] - low


def _turner(lines: Any, threads: int) -> Turner:
    return Turner(lines.data, lines.indices, lines.indptr, lines.shape[1], threads)


def from_arrays(
    data: Any, indices: Any, pointers: Any, shape: tuple[int, ...], by_row: bool, budget: Budget, path: Any = None
) -> "SparseMatrix":
    cells, dims = check_shape(shape)
    lines = cells if by_row else dims
    budget.hold(8 * lines, f"the index pointers of {lines:,} {'rows' if by_row else 'columns'}", meanwhile=16 * lines)
    starts = checked_pointers(pointers, lines, data, indices)
    chunks = [array.chunks[0] for array in (data, indices) if getattr(array, "chunks", None)]
    stored = Compressed(data, indices, starts)
    return SparseMatrix(stored, by_row, (cells, dims), range(dims), precision_of(data.dtype), path, max(chunks or [0]))


def from_scipy(matrix: Any, budget: Budget) -> "SparseMatrix":
    shape = check_shape(matrix.shape)
    if matrix.format == "coo":  # SciPy's conversion trusts the coordinates
        for coordinates, length in zip(matrix.coords, matrix.shape, strict=True):
            check_indices(coordinates, matrix.data, length)
    if matrix.ndim == 1 or matrix.format not in ("csr", "csc"):
        size = matrix.nnz * (8 + matrix.dtype.itemsize)
        budget.hold(size, f"compressing a {matrix.format.upper()} matrix", 0 if matrix.format == "coo" else 6 * size)
        matrix = matrix.reshape(shape).tocsc()
    return from_arrays(matrix.data, matrix.indices, matrix.indptr, shape, matrix.format == "csr", budget)


@dataclass(frozen=True, eq=False)
class SparseMatrix(Matrix):
    lines: Lines
    by_row: bool  # tells CSR from CSC
    stored_shape: tuple[int, int]
    picks: Picks  # which of the stored columns are the matrix's
    precision: str
    path: Any = None  # the file that errors name
    chunk: int = 0  # values that are decoded to read any one of them
    _starts: Array = field(init=False)  # of the lines that are read: all rows, or the picked columns
    _longest_line: int = field(init=False)

    def __post_init__(self) -> None:
        starts = self.lines.starts
        cells = self.stored_shape[0]
        starts = starts if self.by_row else np.append(0, np.diff(starts)[as_index(self.picks)].cumsum())
        values = int(starts[-1])
        line = int(np.diff(starts).max())
        vars(self).update(_starts=starts, _longest_line=line, values=values, shape=(cells, len(self.picks)))
        vars(self).update(
            key_size=key_type(self.precision).itemsize, longest=min(cells, values if self.by_row else line)
        )

    @property
    def dask_array(self) -> Any:
        array = getattr(self.lines, "dask_array", None)
        return None if array is None else array[:, as_index(self.picks)]

    def take(self, columns: Picks) -> "SparseMatrix":
        return replace(self, picks=pick(self.picks, columns))

    def portable(self) -> "SparseMatrix":
        held = isinstance(getattr(self.lines, "data", None), np.ndarray)
        return from_scipy(self.in_memory(), Budget()) if held else self

    def in_memory(self) -> Any:
        """The whole as a checked SciPy array."""
        lines = self._read(0, len(self._starts) - 1)
        return lines if self.by_row else lines.T

    def _overhead(self) -> int:
        return _BYTES_PER_LINE * (len(self.lines.starts) + self.stored_shape[1]) + 24 * self.chunk

    def least_room(self) -> int:
        values = max(self.longest, self._longest_line, min(_LEAST_VALUES, self.values))
        return _BYTES_PER_VALUE * values + self._overhead()

    def row_room(self) -> int:
        return self.least_room()

    def _stored(self, lines: range) -> Any:
        with reading_file(self.path):
            shape = len(lines), self.stored_shape[1 if self.by_row else 0]
            return sparse_lines(*self.lines.read(lines.start, lines.stop), shape, self.precision)

    def _read(self, start: int, stop: int) -> Any:
        """Some lines, cut to the picked columns, as the rows of a CSR array."""
        if self.by_row:
            rows = self._stored(range(start, stop))
            whole = isinstance(self.picks, range) and len(self.picks) == rows.shape[1]
            return rows if whole else rows[:, as_index(self.picks)]
        parts = [self._stored(run) for run in runs(pick(self.picks, range(start, stop)))]
        return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")

    def _along(self, values: int) -> Iterator[tuple[int, Any]]:
        """Blocks of lines in the stored direction."""
        return ((start, self._read(start, stop)) for start, stop in spans(self._starts, values))

    def _across(self, values: int, whole: bool, threads: int, progress: bool | None) -> Iterator[tuple[int, Any]]:
        """Blocks of lines in the other direction. Unless they fit `whole`, pieces go through a scratch file."""
        length, count = self.shape if self.by_row else self.shape[::-1]
        if whole:
            turner = _turner(self._read(0, length), threads)
            if turner.is_canonical:
                for start, stop in spans(turner.starts, min(values, max(_CACHED_VALUES, _LEAST_RUN * length))):
                    turned = csr_view(*turner.turn(start, stop), length)
                    turned.has_canonical_format = True
                    yield start, turned
                return
            everything = Compressed(*turner.turn(0, count))
            del turner
            for start, stop in spans(everything.starts, values):
                yield start, csr_view(*everything.read(start, stop), length)
            return
        with closing(ScratchFile()) as scratch:
            pieces = []
            starts = np.zeros(count + 1, np.int64)
            with bar("reading", length, progress) as advance:
                for first, lines in self._along(values):
                    arrays = _turner(lines, threads).turn(0, count, first)
                    starts += arrays[2]
                    pieces.append([scratch.put(array) for array in arrays])
                    advance(lines.shape[0])
            del lines, arrays
            # Each line has a pointer in each piece.
            for start, stop in spans(starts + len(pieces) * np.arange(count + 1), values):
                yield start, _joined(pieces, start, stop, length)

    def blocks(self, reading: Reading) -> Generator[Block]:
        room = reading.room - self._overhead()
        values = min(room // _BYTES_PER_VALUE, _BLOCK_VALUES)
        whole = _BYTES_TO_TURN * self.values + _BYTES_PER_VALUE // 2 * min(values, self.values) <= room
        for first, columns in (
            self._across(values, whole, reading.threads, reading.progress) if self.by_row else self._along(values)
        ):
            columns = _without_duplicates(columns)
            # Columns that were turned are already a copy, which the kernels may overwrite.
            keys = columns.data.astype(working_type(self.precision), copy=not self.by_row)
            rows = columns.indices.astype(np.int32, copy=not self.by_row).view(np.uint32)
            places = range(first, first + columns.shape[0])
            starts = columns.indptr.astype(np.int64)
            yield Block(places, self.precision, keys.view(key_type(self.precision)), starts, rows)

    def sparse_rows(self, values: int) -> Iterator[tuple[int, Any]]:
        """(first row, CSR rows without duplicate entries), about `values` stored values at a time."""
        values = max(values, _LEAST_VALUES)
        for first, rows in (
            self._along(values) if self.by_row else self._across(values, self.values <= values, 1, False)
        ):
            yield first, _without_duplicates(rows)

    def row_blocks(self, values: int, scored: Array | None = None) -> Iterator[tuple[int, Array]]:
        height = max(values // self.shape[1], 1)
        for first, rows in self.sparse_rows(values // 4):
            for start in range(0, rows.shape[0], height):
                yield first + start, rows[start : start + height].toarray()

    def not_finite(self) -> Iterator[tuple[Array, Array, Array]]:
        for first, lines in self._along(_LEAST_VALUES):
            entries = _without_duplicates(lines).tocoo()
            bad = ~np.isfinite(entries.data)
            line = first + entries.row[bad]
            index = entries.col[bad]
            yield (line, index, entries.data[bad]) if self.by_row else (index, line, entries.data[bad])


def _without_duplicates(lines: Any) -> Any:
    if not lines.has_canonical_format:
        lines = lines.copy()
        lines.sum_duplicates()
    return lines


def _joined(pieces: list[list[Spilled]], start: int, stop: int, length: int) -> Any:
    """Some lines as one CSR array, from their parts in each piece (data, indices, starts)."""
    bounds = [pointers[start : stop + 1] for _, _, pointers in pieces]
    data, indices = (
        np.concatenate([piece[i][ends[0] : ends[-1]] for piece, ends in zip(pieces, bounds, strict=True)])
        for i in (0, 1)
    )
    parts = csr_view(data, indices, np.append(0, np.diff(bounds).cumsum()), length)
    parts = parts[np.arange(parts.shape[0]).reshape(len(pieces), -1).T.ravel()]
    return csr_view(parts.data, parts.indices, parts.indptr[:: len(pieces)], length)
