"""Dense matrices, in memory or on disk."""

from collections.abc import Generator, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from dimscan_kernels.jit import Array, workers_for
from dimscan_kernels.transpose import transpose

from .._progress import bar
from .matrix import Block, Matrix, Reading
from .precision import as_bits, as_numbers, decode_table, key_type
from .spill import Spilled, scratch_file, spill

_CACHE_LINE = 64
_BLOCK_BYTES = 4 << 20  # short columns are scored in blocks of this size, which stay in cache
_SMALL_PIECE, _LARGE_PIECE = 1 << 20, 16 << 20
_PIECE_COPIES = 3  # a piece, the one before it, and a decoder's or the scratch file's copy
_MOST_PASSES = 4  # beyond this many reads, the matrix goes through a scratch file
_NO_ROWS = np.zeros(0, np.uint32)


class DenseMatrix(Matrix):
    """`array[rows, columns]` gives NumPy values for slices. `chunks` is its unit of storage, None in memory."""

    def __init__(
        self, array: Any, precisions: Sequence[str], chunks: tuple[int, int] | None = None, offset: int = 0
    ) -> None:
        self.array, self.precisions, self.chunks, self._offset = array, precisions, chunks, offset
        self.shape = (int(array.shape[0]), len(precisions))
        self.check_shape()
        # From a plain row-major file, whole rows come several times faster than parts of rows.
        self._whole_rows = chunks == (1, array.shape[1])
        self.key_size = max(key_type(precision).itemsize for precision in set(precisions))
        self.longest, self.values = self.shape[0], self.shape[0] * self.shape[1]

    def columns(self, start: int, stop: int) -> "DenseMatrix":
        if self.chunks is None:
            return DenseMatrix(
                self.array[:, start:stop] if isinstance(self.array, np.ndarray) else self.array.narrow(start, stop),
                self.precisions[start:stop],
            )
        return DenseMatrix(self.array, self.precisions[start:stop], self.chunks, self._offset + start)

    def least_room(self) -> int:
        return self.longest * self.key_size + _PIECE_COPIES * self._least_piece()

    def row_room(self) -> int:
        return _PIECE_COPIES * self.chunks[0] * self.shape[1] * self.key_size if self.chunks else 0

    def _least_piece(self) -> int:
        rows, columns = self.chunks or (1, 1)
        return max(min(_SMALL_PIECE, self.values * self.key_size), rows * columns * self.key_size)

    def _runs(self) -> Iterator[tuple[int, int, str]]:
        start = 0
        for precision, run in groupby(self.precisions):
            stop = start + len(list(run))
            yield start, stop, precision
            start = stop

    def _read(self, top: int, bottom: int, left: int, right: int) -> Array:
        rows, left, right = slice(top, min(bottom, self.shape[0])), self._offset + left, self._offset + right
        if self._whole_rows:
            return np.asarray(self.array[rows, 0 : self.array.shape[1]])[:, left:right]
        return np.asarray(self.array[rows, left:right])

    def row_blocks(self, values: int) -> Iterator[tuple[int, Array]]:
        cells, dims = self.shape
        height, unit = (
            max(values // (self.array.shape[1] if self._whole_rows else dims), 1),
            self.chunks[0] if self.chunks else 1,
        )
        stride, runs = max(height // unit, 1) * unit, list(self._runs())
        for top in range(0, cells, stride):
            parts = [as_numbers(self._read(top, top + stride, left, right), kind) for left, right, kind in runs]
            rows = parts[0] if len(parts) == 1 else np.hstack(parts)
            for start in range(0, len(rows), height):
                yield top + start, rows[start : start + height]

    def _pieces(self, left: int, right: int, size: int, progress: bool | None) -> Iterator[tuple[int, int, Array]]:
        """(row, column, values) over some columns, in whole chunks, about `size` bytes at a time."""
        rows, columns = self.chunks or (1, right - left)
        width = min(max(size // (rows * columns * self.key_size), 1) * columns, right - left)
        height = max(size // (rows * max(width, columns) * self.key_size), 1) * rows
        with bar("reading", self.shape[0] * (right - left), progress if self.chunks else False) as advance:
            for top in range(0, self.shape[0], height):
                for start in range(left, right, width):
                    piece = self._read(top, top + height, start, min(start + width, right))
                    yield top, start, piece
                    advance(piece.size)

    def blocks(self, reading: Reading) -> Generator[Block]:
        cells, column_bytes = self.shape[0], self.longest * self.key_size
        piece = max(self._least_piece(), min(_LARGE_PIECE, (reading.room - column_bytes) // (8 * _PIECE_COPIES)))
        fit = max((reading.room - _PIECE_COPIES * piece) // column_bytes, 1)
        step = max(_CACHE_LINE // self.key_size, _BLOCK_BYTES // column_bytes)
        step = min(-(-step // reading.slots) * reading.slots, fit)
        for start, stop, precision in self._runs():
            # The columns of a stored chunk are held together if they fit. If not, a plain row-major file is read
            # a few times; anything else is read once and passes through a scratch file.
            unit = min(self.chunks[1], stop - start) if self.chunks else 1
            passes = -(-unit // fit)
            held = min(max(step // unit, 1) * unit if passes == 1 else -(-unit // passes), stop - start)
            spilled = passes > (_MOST_PASSES if self._whole_rows else 1)
            tile = np.empty((held, cells), key_type(precision))
            lead = self._columns_to_line_end() if held == step < stop - start else 0
            bounds = sorted({start, *range(start + lead % held, stop, held), stop})
            for left, right, pieces in self._tiles(bounds, spilled, piece, reading.progress):
                for top, column, values in pieces:
                    into = tile[column - left : column - left + values.shape[1]]
                    workers = workers_for(values.size // 4, reading.threads)
                    transpose(as_bits(values, precision), decode_table(precision), into, top, workers)
                for first in range(0, right - left, step):
                    part = tile[first : min(first + step, right - left)]
                    yield Block(left + first, precision, part.reshape(-1), np.arange(len(part) + 1) * cells, _NO_ROWS)
            del tile

    def _columns_to_line_end(self) -> int:
        """Tiles that begin on a cache line read each line of a row-major array once, not twice."""
        array = self.array
        if (
            self.chunks
            or not isinstance(array, np.ndarray)
            or array.strides[0] % _CACHE_LINE
            or array.strides[1] != array.itemsize
        ):
            return 0
        return int(-array.ctypes.data % _CACHE_LINE // array.itemsize)

    def _tiles(
        self, bounds: list[int], spilled: bool, piece: int, progress: bool | None
    ) -> Iterator[tuple[int, int, Iterator[tuple[int, int, Array]]]]:
        """Each range of columns between `bounds`, with its pieces."""
        if not spilled:
            for left, right in pairwise(bounds):
                yield left, right, self._pieces(left, right, piece, progress)
            return
        with scratch_file() as file:
            stored: dict[tuple[int, int], list[tuple[int, int, Spilled]]] = {span: [] for span in pairwise(bounds)}
            for top, column, values in self._pieces(bounds[0], bounds[-1], piece, progress):
                for (left, right), parts in stored.items():
                    first = max(left, column)
                    if first < min(right, column + values.shape[1]):
                        parts.append((top, first, spill(file, values[:, first - column : right - column])))
            for (left, right), parts in stored.items():
                yield left, right, ((top, column, part[:]) for top, column, part in parts)
