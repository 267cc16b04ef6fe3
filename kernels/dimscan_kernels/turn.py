"""Turn compressed rows into compressed columns, or the reverse."""

from typing import NamedTuple

import numpy as np

from .arrays import Array, plain
from .runtime.intrinsics import least, prefetch
from .runtime.stages import Schedule, Task, stage
from .runtime.threads import workers_for

_LINES_AHEAD = 8
_LINE = 16  # values of four bytes in a cache line


class _Lines(NamedTuple):
    indices: Array
    starts: Array
    bounds: Array  # of the lines that each task takes
    resumes: Array  # where each line's entries that have not been turned yet begin


@stage
def _count(task: Task, lines: _Lines, counts: Array, unordered: Array) -> None:
    own, descends = counts[task.column], False
    for line in range(lines.bounds[task.column], lines.bounds[task.column + 1]):
        indices = lines.indices[lines.starts[line] : lines.starts[line + 1]]
        for i in range(len(indices)):
            own[np.uint32(indices[i])] += 1
        for i in range(len(indices) - 1):
            descends |= indices[i] >= indices[i + 1]
    unordered[task.column] = descends


@stage
def _move(
    task: Task, lines: _Lines, data: Array, stop: int, first: int, cursors: Array, to_data: Array, to_lines: Array
) -> None:
    """The entries whose index is below `stop`."""
    indices, own, last = lines.indices, cursors[task.column], lines.bounds[task.column + 1]
    for line in range(lines.bounds[task.column], last):
        later = lines.resumes[least(line + _LINES_AHEAD, last - 1)]
        for step in range(0, 3 * _LINE, _LINE):
            prefetch(indices, later + step)
            prefetch(data, later + step)
        entry, end = np.uint64(lines.resumes[line]), np.uint64(lines.starts[line + 1])
        while entry < end and indices[entry] < stop:
            index = np.uint32(indices[entry])
            place = np.uint64(own[index])
            own[index], to_data[place], to_lines[place] = place + np.uint64(1), data[entry], first + line
            prefetch(to_data, place + _LINE)
            prefetch(to_lines, place + _LINE)
            entry += np.uint64(1)
        lines.resumes[line] = entry


class Turner:
    """Gives the lines of the other direction in order, a few at a time so that they stay in cache."""

    def __init__(self, data: Array, indices: Array, starts: Array, length: int, threads: int) -> None:
        """Every index must be below `length`."""
        self._data, self._workers = plain(data), workers_for(len(data) // 8, min(threads, len(data) // length + 1))
        bounds = np.searchsorted(starts, np.arange(self._workers) * len(data) // self._workers)
        starts, unordered = plain(starts, np.int64), np.zeros(self._workers, np.bool_)
        self._lines = _Lines(plain(indices, np.int32), starts, np.append(bounds, len(starts) - 1), starts[:-1].copy())
        counts = np.zeros((self._workers, length), np.uint32)
        Schedule([_count(self._lines, counts, unordered)]).run(self._workers, range(self._workers))
        self.starts = np.append(0, counts.sum(axis=0, dtype=np.int64).cumsum())
        self._cursors = self.starts[:-1] + counts.cumsum(axis=0, dtype=np.int64) - counts
        self.is_canonical = not unordered.any()  # the indices rise within each line

    def turn(self, start: int, stop: int, first_line: int = 0) -> tuple[Array, Array, Array]:
        """The (data, indices, starts) of the next lines. Unless `is_canonical`, all must be taken at once."""
        starts, bits = self.starts[start : stop + 1] - self.starts[start], self._data.view(f"i{self._data.itemsize}")
        to_data, to_lines = np.empty(starts[-1], bits.dtype), np.empty(starts[-1], np.int32)
        self._cursors[:, start:stop] -= self.starts[start]
        call = _move(self._lines, bits, stop, first_line, self._cursors, to_data, to_lines)
        Schedule([call]).run(self._workers, range(self._workers))
        return to_data.view(self._data.dtype), to_lines, starts
