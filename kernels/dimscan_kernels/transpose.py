"""Copy rows of a matrix of any layout into contiguous columns."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array, read_only
from .compiling import helper, inline, kernel, prange
from .simd.scalars import borrowed, greatest, item_bytes, least, prefetch, wide
from .simd.streaming import LINE, end_streaming, stream_line
from .threads import using_threads

_ROWS_IN_CACHE = 64
_WORTH_THREADS = 1 << 17
_STREAMED_ROWS = 32
_ROWS_AHEAD = 80
BEYOND_CACHE = 1 << 25  # bytes


class _Strided(NamedTuple):
    """A matrix as one flat array, so that every layout shares one compiled kernel."""

    flat: Array
    rows: int
    row_step: int
    column_step: int


@inline
def _rows_of(source: _Strided, piece: int, pieces: int) -> tuple[int, int]:
    height = (source.rows // (pieces * _ROWS_IN_CACHE) + 1) * _ROWS_IN_CACHE
    return least(piece * height, source.rows), least((piece + 1) * height, source.rows)


@inline
def _prefetch_share(source: _Strided, top: int, height: int, column: int, columns: int) -> None:
    """The columns of a cache line take turns to ask for later rows. The hardware does not follow wide strides."""
    width = LINE // item_bytes(source.flat)
    left = column // width * width
    right = least(left + width, columns)
    for row in range(top + column - left, top + height, right - left):
        prefetch(source.flat, row * source.row_step + left * source.column_step)
        prefetch(source.flat, row * source.row_step + (right - 1) * source.column_step)


@kernel
def copy_rows(pieces: int, source: _Strided, decode: Array | None, to: Array, offset: int) -> None:
    for piece in prange(pieces):
        start, stop = _rows_of(source, wide(piece), pieces)
        _copy_rows(source, start, stop, decode, to, offset)


@helper
def _copy_rows(source: _Strided, start: int, stop: int, decode: Array | None, to: Array, offset: int) -> None:
    row_step = source.row_step
    row_major = source.column_step < row_step
    height = _ROWS_IN_CACHE if row_major else source.rows
    for top in range(start, stop, height):
        count = least(height, stop - top)
        for column in range(len(to)):
            if row_major:
                for row in range(top + height, top + 2 * height, LINE // item_bytes(to)):
                    prefetch(to, column * to.shape[1] + offset + row)
                _prefetch_share(source, top + height, height, column, len(to))
            values = borrowed(source.flat)[top * row_step + column * source.column_step :]
            copy = borrowed(to)[column][offset + top :]
            if decode is not None:
                for row in range(count):
                    copy[row] = decode[np.uint16(values[np.uint64(row * row_step)])]
            elif row_step == 1:
                for row in range(count):
                    copy[row] = values[row]
            else:
                for row in range(count):
                    copy[row] = values[np.uint64(row * row_step)]


@kernel
def stream_rows(pieces: int, source: _Strided, to: Array, offset: int) -> None:
    """The same for row-major values that need no decoding, into columns that would not stay in cache anyway."""
    for piece in prange(pieces):
        start, stop = _rows_of(source, wide(piece), pieces)
        _stream_rows(source, start, stop, to, offset)


@helper
def _stream_rows(source: _Strided, start: int, stop: int, to: Array, offset: int) -> None:
    line = LINE // item_bytes(to)
    row_step = source.row_step
    for top in range(start - line, stop, _STREAMED_ROWS):
        for column in range(len(to)):
            _prefetch_share(source, top + _ROWS_AHEAD, _STREAMED_ROWS, column, len(to))
            values = borrowed(source.flat)[column * source.column_step :]
            copy = borrowed(to)[column][offset:]
            aligned = top + -np.int64(copy.ctypes.data) % LINE // item_bytes(to)
            for first in range(aligned, aligned + _STREAMED_ROWS, line):
                if start <= first and first + line <= stop:
                    stream_line(values, first * row_step, row_step, copy, first)
                else:
                    for row in range(greatest(first, start), least(first + line, stop)):
                        copy[row] = values[row * row_step]
    end_streaming()


def transpose(source: Array, decode: Array | None, columns: Array, offset: int, workers: int) -> None:
    """Set `columns[j, offset + i] = source[i, j]`. 16-bit floats come as integers, with a table to `decode` them."""
    size = source.itemsize
    if not (source.dtype.isnative and source.flags.aligned and all(s >= 0 and s % size == 0 for s in source.strides)):
        source = source.astype(source.dtype.newbyteorder("="), order="C")
    rows, width = source.shape
    row_step, column_step = (stride // size for stride in source.strides)
    extent = (rows - 1) * row_step + (width - 1) * column_step + 1
    flat = source.ravel() if source.flags.c_contiguous else as_strided(source, (extent,), (size,))
    strided = _Strided(read_only(flat), rows, row_step, column_step)
    pieces = workers if source.size > _WORTH_THREADS else 1
    with using_threads(pieces):
        if decode is None and column_step < row_step and columns.nbytes >= BEYOND_CACHE:
            stream_rows(pieces, strided, columns, offset)
        else:
            copy_rows(pieces, strided, decode, columns, offset)
