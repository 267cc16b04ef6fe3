"""Turn compressed rows into compressed columns, or the reverse."""

from typing import NamedTuple

import numpy as np

from .arrays import Array, plain
from .runtime.dealing import deal
from .runtime.intrinsics import least, local_array
from .runtime.stages import Schedule, Task, stage
from .runtime.threads import workers_for

_BLOCK = 1024


class _Lines(NamedTuple):
    indices: Array
    starts: Array
    bounds: Array  # of the lines that each task takes
    first: int  # the number of the first line


@stage
def _count(task: Task, lines: _Lines, counts: Array) -> None:
    indices = lines.indices[lines.starts[lines.bounds[task.column]] : lines.starts[lines.bounds[task.column + 1]]]
    own = counts[task.column]
    for i in range(len(indices)):
        own[np.uint64(indices[i])] += 1


@stage
def _move(task: Task, lines: _Lines, data: Array, cursors: Array, to_data: Array, to_lines: Array) -> None:
    indices, starts, line = lines.indices, lines.starts, lines.bounds[task.column]
    numbers, last = local_array(_BLOCK, np.int32), starts[lines.bounds[task.column + 1]]
    for start in range(starts[line], last, _BLOCK):
        stop, filled = least(start + _BLOCK, last), start
        while filled < stop:
            end = least(starts[line + 1], stop)
            own = numbers[filled - start : end - start]
            for i in range(len(own)):
                own[i] = lines.first + line
            filled, line = end, line + (end == starts[line + 1])
        deal(
            indices[start:stop],
            None,
            cursors[task.column],
            (data[start:], numbers),
            (to_data, to_lines),
            indices[stop:],
        )


def turn(
    data: Array, indices: Array, starts: Array, length: int, first_line: int, threads: int
) -> tuple[Array, Array, Array]:
    """The (data, indices, starts) of the other direction, with the lines numbered from `first_line`.

    Every index must be below `length`.
    """
    workers = workers_for(len(data) // 8, min(threads, len(data) // length + 1))
    bounds = np.append(np.searchsorted(starts, np.arange(workers) * len(data) // workers), len(starts) - 1)
    lines = _Lines(plain(indices, np.int32), plain(starts, np.int64), bounds, first_line)
    counts, bits = np.zeros((workers, length), np.int64), plain(data).view(f"i{data.itemsize}")
    Schedule([_count(lines, counts)]).run(workers, range(workers))
    to_data, to_lines = np.empty_like(bits), np.empty(len(data), np.int32)
    to_starts = np.append(0, counts.sum(axis=0).cumsum())
    cursors = to_starts[:-1] + counts.cumsum(axis=0) - counts
    Schedule([_move(lines, bits, cursors, to_data, to_lines)]).run(workers, range(workers))
    return to_data.view(data.dtype), to_lines, to_starts
