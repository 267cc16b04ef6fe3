"""Dense matrices, in memory or on disk, copied into tiles of whole columns."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.threads import workers_for
from dimscan_kernels.transpose import transpose

from .._messages import reading as reading_file
from .._progress import bar
from .matrix import Block, Matrix, NotFinite, Picks, Reading, check_shape, pick
from .precision import as_bits, as_numbers, decode_table, key_type, stored_type
from .spill import ScratchFile
from .stores import SlicedStore, Store
from .validate import dense_stretches

_CACHE_LINE = 64
_BLOCK_BYTES = 4 << 20  # short columns are scored in blocks of this size, which stay in cache
_SMALL_PIECES = 3 << 20  # with all their copies
_LARGE_PIECE = 16 << 20
_MOST_PASSES = 4  # beyond this many reads, the matrix goes through a scratch file


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    store: Store
    places: dict[str, Picks] = field(init=False)  # of the columns of each precision

    def __post_init__(self) -> None:
        cells, dims = check_shape((self.store.cells, len(self.store.picks)))
        places = self.store.by_precision()
        key_size = max([key_type(precision).itemsize for precision in places])
        vars(self).update(shape=(cells, dims), key_size=key_size, longest=cells, values=cells * dims, places=places)

    @property
    def dask_array(self) -> Any:
        return self.store.dask_array

    def take(self, columns: Picks) -> "DenseMatrix":
        return DenseMatrix(self.store.take(columns))

    def portable(self) -> "DenseMatrix":
        return DenseMatrix(self.store.portable())

    def least_room(self) -> int:
        return self.longest * self.key_size + self.store.copies * self._least_piece()

    def row_room(self) -> int:
        rows, columns = self.store.chunks or (0, 0)
        return self.store.copies * rows * max(columns, self.shape[1]) * self.key_size

    def _least_piece(self) -> int:
        rows, columns = self.store.chunks or (1, 1)
        return max(min(_SMALL_PIECES // self.store.copies, self.values * self.key_size), rows * columns * self.key_size)

    def row_blocks(self, values: int, scored: Array | None = None) -> Iterator[tuple[int, Array]]:
        unit, width = self.store.chunks or (1, 1)
        height = max(values // max(width, self.shape[1]), 1)
        common = next(iter(self.places)) if len(self.places) == 1 else np.result_type(*self.places).name
        for top, block in _checked(self.store, max(height // unit, 1) * unit, common, scored):
            rows = as_numbers(block, common)
            for start in range(0, len(rows), height):
                yield top + start, rows[start : start + height]

    def not_finite(self) -> Iterator[tuple[Array, Array, Array]]:
        unit = self.store.chunks[1] if self.store.chunks else self.shape[1]
        for left in range(0, self.shape[1], unit):
            for top, block in self.take(range(left, min(left + unit, self.shape[1]))).row_blocks(1 << 16):
                rows, columns = np.nonzero(~np.isfinite(block))
                yield top + rows, left + columns, block[rows, columns]

    def blocks(self, reading: Reading) -> Generator[Block]:
        cells = self.shape[0]
        column_bytes = self.longest * self.key_size
        copies = self.store.copies
        piece = max(self._least_piece(), min(_LARGE_PIECE, (reading.room - column_bytes) // (8 * copies)))
        fit = max((reading.room - copies * piece) // column_bytes, 1)
        step = max(_CACHE_LINE // self.key_size, _BLOCK_BYTES // column_bytes)
        step = min(-(-step // reading.slots) * reading.slots, fit)
        for precision, places in self.places.items():
            store = self.store if len(self.places) == 1 else self.store.take(places)
            with closing(_Tiler(store, precision, piece, reading).tiles(step, fit)) as tiles:
                for left, tile in tiles:
                    for first in range(0, len(tile), step):
                        part = tile[first : first + step]
                        picked = pick(places, range(left + first, left + first + len(part)))
                        yield Block(picked, precision, part.reshape(-1), np.arange(len(part) + 1) * cells, None)
            del tile, part


def _checked(store: Store, height: int, precision: str, scored: Array | None) -> Iterator[tuple[int, Array]]:
    with reading_file(store.path):
        shape = store.cells, len(store.picks)
        yield from dense_stretches(store.stretches(height, precision), shape, precision, scored)


@dataclass(frozen=True)
class _Tiler:
    """Fills one buffer with tile after tile of a store's columns, which all have one precision."""

    store: Store
    precision: str
    piece_bytes: int  # read at a time
    reading: Reading

    def tiles(self, step: int, fit: int) -> Generator[tuple[int, Array]]:
        """(first column, columns x cells). `step` columns are best, and `fit` is the most that there is room for.

        The columns of a stored chunk are held together if they fit. If not, a plain row-major file is read a few
        times; anything else is read once and passes through a scratch file.
        """
        store = self.store
        dims = len(self.store.picks)
        unit = min(store.chunks[1], dims) if store.chunks else 1
        passes = -(-unit // fit)
        held = min(max(step // unit, 1) * unit if passes == 1 else -(-unit // passes), dims)
        lead = self._columns_to_line_end() if held == step < dims else 0
        spans = list(pairwise(sorted({0, *range(lead % held, dims, held), dims})))
        tile = np.empty((held, store.cells), key_type(self.precision))
        if passes > (_MOST_PASSES if store.whole_rows else 1):
            yield from self._through_scratch(spans, tile)
            return
        for left, right in spans:
            for top, column, values in self._pieces(left, right):
                self._transpose(values, tile[column - left : column - left + values.shape[1]], top)
            yield left, tile[: right - left]

    def _through_scratch(self, spans: list[tuple[int, int]], tile: Array) -> Iterator[tuple[int, Array]]:
        with closing(ScratchFile()) as scratch:
            spilled = []
            for top, column, values in self._pieces(0, len(self.store.picks)):
                turned = np.empty(values.shape[::-1], tile.dtype)
                self._transpose(values, turned, 0)
                spilled.append((top, column, scratch.put(turned)))
            for left, right in spans:
                for top, column, piece in spilled:
                    first = max(left, column)
                    last = min(right, column + piece.shape[0])
                    if first < last:
                        overlap = piece[first - column : last - column]
                        tile[first - left : last - left, top : top + piece.shape[1]] = overlap
                yield left, tile[: right - left]

    def _transpose(self, values: Array, into: Array, top: int) -> None:
        if values.dtype.kind != stored_type(self.precision).kind:  # validation found a masked integer in a scored cell
            raise NotFinite
        workers = workers_for(values.size // 4, self.reading.threads)
        transpose(as_bits(values, self.precision), decode_table(self.precision), into, top, workers)

    def _pieces(self, left: int, right: int) -> Iterator[tuple[int, int, Array]]:
        """(row, column, values) over some columns, in whole chunks."""
        store = self.store
        values = self.piece_bytes // key_type(self.precision).itemsize
        rows, columns = store.chunks or (1, right - left)
        width = min(max(values // (rows * columns), 1) * columns, right - left)
        height = max(values // (rows * max(width, columns)), 1) * rows
        with bar("reading", store.cells * (right - left), self.reading.progress if store.chunks else False) as advance:
            for start in range(left, right, width):
                strip = store if width == len(store.picks) else store.take(range(start, min(start + width, right)))
                for top, piece in _checked(strip, height, self.precision, self.reading.scored):
                    yield top, start, piece
                    advance(piece.size)

    def _columns_to_line_end(self) -> int:
        """Tiles that begin on a cache line read each line of a row-major array once, not twice."""
        store = self.store
        if not isinstance(store, SlicedStore) or store.chunks or not isinstance(store.picks, range):
            return 0
        array = store.array
        if array.strides[0] % _CACHE_LINE or array.strides[-1] != array.itemsize:
            return 0
        return int(-(array.ctypes.data + store.picks.start * array.itemsize) % _CACHE_LINE // array.itemsize)
