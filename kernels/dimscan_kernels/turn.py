"""Turn compressed rows into compressed columns, or the reverse."""

import numpy as np

from .arrays import Array
from .dealing import deal
from .intrinsics import least, local_array
from .jit import helper, kernel, prange, read_only, workers_for

_BLOCK = 1024


@helper
def _count(indices: Array, counts: Array) -> None:
    for i in range(len(indices)):
        counts[np.uint64(indices[i])] += 1


@helper
def _move(
    data: Array, indices: Array, starts: Array, first_line: int, cursors: Array, to_data: Array, to_lines: Array
) -> None:
    lines, line = local_array(_BLOCK, np.int32), 0
    for start in range(starts[0], starts[-1], _BLOCK):
        stop, filled = least(start + _BLOCK, starts[-1]), start
        while filled < stop:
            end = least(starts[line + 1], stop)
            own = lines[filled - start : end - start]
            for i in range(len(own)):
                own[i] = first_line + line
            filled, line = end, line + (end == starts[line + 1])
        deal(indices[start:stop], None, cursors, (data[start:], lines), (to_data, to_lines), indices[stop:])


@kernel
def _visit(
    workers: int,
    data: Array,
    indices: Array,
    starts: Array,
    bounds: Array,
    first_line: int,
    cursors: Array,
    to_data: Array,
    to_lines: Array,
) -> None:
    for part in prange(workers):
        own = starts[bounds[part] : bounds[np.int64(part) + 1] + 1]
        if len(to_data):
            _move(data, indices, own, first_line + bounds[part], cursors[part], to_data, to_lines)
        else:
            _count(indices[own[0] : own[-1]], cursors[part])


def turn(
    data: Array, indices: Array, starts: Array, length: int, first_line: int, threads: int
) -> tuple[Array, Array, Array]:
    """The (data, indices, starts) of the other direction, with the lines numbered from `first_line`.

    Every index must be below `length`.
    """
    workers = workers_for(len(data) // 8, min(threads, len(data) // length + 1))
    bounds = np.append(np.searchsorted(starts, np.arange(workers) * len(data) // workers), len(starts) - 1)
    bits = read_only(data).view(f"i{data.itemsize}")
    given = (
        bits,
        read_only(indices.astype(np.int32, copy=False)),
        read_only(starts.astype(np.int64)),
        bounds,
        first_line,
    )
    counts, to_data, to_lines = (
        np.zeros((workers, length), np.int64),
        np.empty_like(bits),
        np.empty(len(data), np.int32),
    )
    _visit(workers, *given, counts, to_data[:0], to_lines)
    to_starts = np.append(0, counts.sum(axis=0).cumsum())
    _visit(workers, *given, to_starts[:-1] + counts.cumsum(axis=0) - counts, to_data, to_lines)
    return to_data.view(data.dtype), to_lines, to_starts
