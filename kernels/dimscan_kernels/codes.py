"""Count and renumber integer label codes."""

import numpy as np

from .arrays import Array
from .jit import helper, kernel, prange, read_only, workers_for

_PADDING = 16
_COPIES = 4  # consecutive cells of one class would wait on one counter


@helper
def _count_part(codes: Array, low: int, counts: Array) -> None:
    for i in range(len(codes)):
        counts[i & (_COPIES - 1), np.uint64(codes[i] - low)] += 1


@helper
def _renumber_part(codes: Array, low: int, table: Array, out: Array) -> None:
    for i in range(len(codes)):
        out[i] = table[np.uint64(codes[i] - low)]


@kernel
def _visit(workers: int, codes: Array, low: int, counts: Array, table: Array, out: Array) -> None:
    for worker in prange(workers):
        part = np.int64(worker)
        start, stop = len(codes) * part // workers, len(codes) * (part + 1) // workers
        if len(table):
            _renumber_part(codes[start:stop], low, table, out[start:stop])
        else:
            _count_part(codes[start:stop], low, counts[part])


def count_codes(codes: Array, low: int, size: int, threads: int) -> Array:
    """How often each of low, low + 1, ... low + size - 1 occurs. No other code may."""
    workers = workers_for(len(codes) // 32, min(threads, len(codes) // (8 * size) + 1))
    counts, nothing = np.zeros((workers, _COPIES, size + _PADDING), np.uint32), np.zeros(0, np.uint16)
    _visit(workers, read_only(codes), low, counts, nothing, nothing)
    return np.asarray(counts.sum(axis=(0, 1), dtype=np.int64)[:size])


def renumber(codes: Array, low: int, table: Array, threads: int) -> Array:
    """`table[codes - low]`, without the temporary indices."""
    out = np.empty(len(codes), table.dtype)
    _visit(workers_for(len(codes) // 32, threads), read_only(codes), low, np.zeros((0, 0, 0), np.uint32), table, out)
    return out
