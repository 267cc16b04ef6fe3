"""Count and renumber integer label codes."""

import numpy as np

from .arrays import Array, plain, read_only
from .compiling import helper, kernel, prange
from .threads import using_threads, workers_for

WORTH_A_KERNEL = 8192  # NumPy is done with fewer codes before a kernel has started
_PADDING = 16
_COPIES = 4  # consecutive cells of one class would wait on one counter


@kernel
def count_pieces(codes: Array, low: int, counts: Array) -> None:
    for piece in prange(len(counts)):
        _count(codes[len(codes) * piece // len(counts) : len(codes) * (piece + 1) // len(counts)], low, counts[piece])


@helper
def _count(codes: Array, low: int, counts: Array) -> None:
    for i in range(len(codes)):
        counts[i & (_COPIES - 1), np.uint64(codes[i] - low)] += 1


@kernel
def renumber_codes(codes: Array, low: int, table: Array, out: Array) -> None:
    for i in prange(len(codes)):
        out[i] = table[np.uint64(codes[i] - low)]


def count_codes(codes: Array, low: int, size: int, threads: int) -> Array:
    """How often each of low, low + 1, ... low + size - 1 occurs. No other code may."""
    if len(codes) < WORTH_A_KERNEL:
        return np.bincount(np.subtract(codes, low, dtype=np.intp), minlength=size)
    workers = workers_for(len(codes) // 32, min(threads, len(codes) // (8 * size) + 1))
    counts = np.zeros((workers, _COPIES, size + _PADDING), np.uint32)
    with using_threads(workers):
        count_pieces(read_only(codes), low, counts)
    return np.asarray(counts.sum(axis=(0, 1), dtype=np.int64)[:size])


def renumber(codes: Array, low: int, table: Array, threads: int) -> Array:
    """`table[codes - low]`, without the temporary indices."""
    if len(codes) < WORTH_A_KERNEL:
        return table.take(np.subtract(codes, low, dtype=np.intp))
    out = np.empty(len(codes), table.dtype)
    with using_threads(workers_for(len(codes) // 32, threads)):
        renumber_codes(read_only(codes), low, plain(table), out)
    return out
