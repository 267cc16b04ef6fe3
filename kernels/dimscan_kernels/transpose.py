"""Copy rows of a matrix of any layout into contiguous columns."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .arrays import Array
from .runtime.intrinsics import least, prefetch
from .runtime.stages import Schedule, Task, stage

_ROWS_IN_CACHE = 64
_VALUES_PER_TASK = 1 << 17
_LINE = 64


class _Strided(NamedTuple):
    """A matrix as one flat array, so that every layout shares one compiled stage."""

    flat: Array
    rows: int
    row_step: int
    column_step: int


@stage
def _copy_rows(task: Task, source: _Strided, rows_per_task: int, decode: Array | None, to: Array, offset: int) -> None:
    flat, rows, row_step, column_step = source
    start, stop = task.column * rows_per_task, least((task.column + 1) * rows_per_task, rows)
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
                values, copy = flat[top * row_step + column * column_step :], to[column][offset + top :]
                if decode is not None:
                    for row in range(count):
                        copy[row] = decode[np.uint16(values[np.uint64(row * row_step)])]
                elif row_step == 1:
                    for row in range(count):
                        copy[row] = values[row]
                else:
                    for row in range(count):
                        copy[row] = values[np.uint64(row * row_step)]


def transpose(source: Array, decode: Array | None, columns: Array, offset: int, workers: int) -> None:
    """Set `columns[j, offset + i] = source[i, j]`. 16-bit floats come as integers, with a table to `decode` them."""
    size = source.itemsize
    if not (source.dtype.isnative and source.flags.aligned and all(s >= 0 and s % size == 0 for s in source.strides)):
        source = source.astype(source.dtype.newbyteorder("="), order="C")
    rows, width = source.shape
    row_step, column_step = (stride // size for stride in source.strides)
    extent = (rows - 1) * row_step + (width - 1) * column_step + 1
    flat = source.ravel() if source.flags.c_contiguous else as_strided(source, (extent,), (size,))
    height = max(_VALUES_PER_TASK // width // _ROWS_IN_CACHE, 1) * _ROWS_IN_CACHE
    copy = _copy_rows(_Strided(flat, rows, row_step, column_step), height, decode, columns, offset)
    Schedule([copy]).run(workers if rows > height else 1, range(-(-rows // height)))
