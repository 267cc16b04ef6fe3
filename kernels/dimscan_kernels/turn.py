"""Turn compressed rows into compressed columns, or the reverse."""

from typing import NamedTuple

import numpy as np

from .arrays import Array, read_only
from .compiling import helper, kernel, prange
from .simd.scalars import least, prefetch, wide
from .threads import using_threads, workers_for

_LINES_AHEAD = 8
_LINE = 16  # values of four bytes in a cache line


class _Lines(NamedTuple):
    indices: Array
    starts: Array
    bounds: Array  # of the lines that each thread takes
    resumes: Array  # where each line's entries that have not been turned yet begin


@kernel
def count_indices(lines: _Lines, counts: Array, unordered: Array) -> None:
    """How often each piece of the lines has each index, and whether the indices of any of its lines fail to rise."""
    for piece in prange(len(counts)):
        unordered[piece] = _count_indices(lines, wide(piece), counts[piece])


@helper
def _count_indices(lines: _Lines, piece: int, counts: Array) -> bool:
    descends = False
    for line in range(lines.bounds[piece], lines.bounds[piece + 1]):
        indices = lines.indices[lines.starts[line] : lines.starts[line + 1]]
        for i in range(len(indices)):
            counts[np.uint32(indices[i])] += 1
        for i in range(len(indices) - 1):
            descends |= indices[i] >= indices[i + 1]
    return descends


@kernel
def turn_lines(
    lines: _Lines, data: Array, stop: int, first: int, cursors: Array, to_data: Array, to_lines: Array
) -> None:
    """Move the entries whose index is below `stop` to the lines of the other direction."""
    for piece in prange(len(cursors)):
        _turn_lines(lines, wide(piece), data, stop, first, cursors[piece], to_data, to_lines)


@helper
def _turn_lines(
    lines: _Lines, piece: int, data: Array, stop: int, first: int, cursors: Array, to_data: Array, to_lines: Array
) -> None:
    indices = lines.indices
    last = lines.bounds[piece + 1]
    for line in range(lines.bounds[piece], last):
        later = lines.resumes[least(line + _LINES_AHEAD, last - 1)]
        for step in range(0, 3 * _LINE, _LINE):
            prefetch(indices, later + step)
            prefetch(data, later + step)
        entry = np.uint64(lines.resumes[line])
        end = np.uint64(lines.starts[line + 1])
        while entry < end and indices[entry] < stop:
            index = np.uint32(indices[entry])
            place = np.uint64(cursors[index])
            cursors[index] = place + np.uint64(1)
            to_data[place] = data[entry]
            to_lines[place] = first + line
            prefetch(to_data, place + _LINE)
            prefetch(to_lines, place + _LINE)
            entry += np.uint64(1)
        lines.resumes[line] = entry


class Turner:
    """Gives the lines of the other direction in order, a few at a time so that they stay in cache."""

    def __init__(self, data: Array, indices: Array, starts: Array, length: int, threads: int) -> None:
        """Every index must be below `length`."""
        self._data = read_only(data)
        self._workers = workers_for(len(data) // 8, min(threads, len(data) // length + 1))
        bounds = np.searchsorted(starts, np.arange(self._workers) * len(data) // self._workers)
        starts = read_only(starts, np.int64)
        unordered = np.zeros(self._workers, np.bool_)
        self._lines = _Lines(
            read_only(indices, np.int32), starts, np.append(bounds, len(starts) - 1), starts[:-1].copy()
        )
        counts = np.zeros((self._workers, length), np.uint32)
        with using_threads(self._workers):
            count_indices(self._lines, counts, unordered)
        self.starts = np.append(0, counts.sum(axis=0, dtype=np.int64).cumsum())
        self._cursors = self.starts[:-1] + counts.cumsum(axis=0, dtype=np.int64) - counts
        self.is_canonical = not unordered.any()  # the indices rise within each line

    def turn(self, start: int, stop: int, first_line: int = 0) -> tuple[Array, Array, Array]:
        """The (data, indices, starts) of the next lines. Unless `is_canonical`, all must be taken at once."""
        starts = self.starts[start : stop + 1] - self.starts[start]
        bits = self._data.view(f"i{self._data.itemsize}")
        to_data = np.empty(starts[-1], bits.dtype)
        to_lines = np.empty(starts[-1], np.int32)
        self._cursors[:, start:stop] -= self.starts[start]
        with using_threads(self._workers):
            turn_lines(self._lines, bits, stop, first_line, self._cursors, to_data, to_lines)
        return to_data.view(self._data.dtype), to_lines, starts
