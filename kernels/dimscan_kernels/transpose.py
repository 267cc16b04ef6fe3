"""Copy rows of a matrix of any layout into contiguous columns."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array
from .intrinsics import call_at, claim, frame, least, prefetch
from .jit import kernel, prange, routine

_ROWS_IN_CACHE = 64
_VALUES_PER_TASK = 1 << 17
_LINE = 64
_NEXT_TASK, _ROWS, _ROW_STEP, _COLUMN_STEP, _OFFSET, _HEIGHT, _ADDRESS = range(7)


@routine
def _copy_rows(start: int, stop: int, flat: Array, job: Array, decode: Array, to: Array) -> None:
    row_step, column_step, offset = job[_ROW_STEP], job[_COLUMN_STEP], job[_OFFSET]
    row_major = column_step < row_step
    height = _ROWS_IN_CACHE if row_major else stop - start
    width = _LINE // flat.itemsize
    for top in range(start, stop, height):
        count = least(height, stop - top)
        for left in range(0, len(to), width):
            right = least(left + width, len(to))
            for column in range(left, right):
                if row_major:
                    for row in range(top + height, top + 2 * height, _LINE // to.itemsize):
                        prefetch(to, column * to.shape[1] + offset + row)
                    # Each column asks for its share of the next rows: the hardware does not follow wide strides.
                    for row in range(top + height + column - left, top + 2 * height, right - left):
                        prefetch(flat, row * row_step + left * column_step)
                        prefetch(flat, row * row_step + (right - 1) * column_step)
                values, copy = flat[top * row_step + column * column_step :], to[column, offset + top :]
                if flat.itemsize == 2 and len(decode):
                    for row in range(count):
                        copy[row] = decode[np.uint16(values[np.uint64(row * row_step)])]
                elif row_step == 1:
                    for row in range(count):
                        copy[row] = values[row]
                else:
                    for row in range(count):
                        copy[row] = values[np.uint64(row * row_step)]


@kernel
def _transpose(workers: int, job: Array, flat: Array, decode: Array, to: Array) -> None:
    rows, height, shared = job[_ROWS], job[_HEIGHT], frame((flat, job, decode, to))
    for _ in prange(workers):
        start = claim(job) * height
        while start < rows:
            call_at(job[_ADDRESS], (start, least(start + height, rows)), shared)
            start = claim(job) * height


def transpose(source: Array, decode: Array, columns: Array, offset: int, workers: int) -> None:
    """Set `columns[j, offset + i] = source[i, j]`. 16-bit floats come as integers, with a table to `decode` them."""
    size = source.itemsize
    if not (source.dtype.isnative and source.flags.aligned and all(s >= 0 and s % size == 0 for s in source.strides)):
        source = source.astype(source.dtype.newbyteorder("="), order="C")
    rows, width = source.shape
    row_step, column_step = (stride // size for stride in source.strides)
    # As one flat read-only array, every layout shares one compiled kernel.
    flat = as_strided(source, ((rows - 1) * row_step + (width - 1) * column_step + 1,), (size,), writeable=False)
    height = max(_VALUES_PER_TASK // width // _ROWS_IN_CACHE, 1) * _ROWS_IN_CACHE
    job = np.array([0, rows, row_step, column_step, offset, height, 0], np.int64)
    job[_ADDRESS] = _copy_rows.address((flat.dtype, columns.dtype), 0, 0, flat, job, decode, columns)
    _transpose(workers, job, flat, decode, columns)
