"""Count and renumber integer label codes."""

import numpy as np

from .arrays import Array, plain
from .runtime.stages import Schedule, Task, stage
from .runtime.threads import workers_for

WORTH_A_STAGE = 8192  # NumPy is done with fewer codes before a stage has started
_PADDING = 16
_COPIES = 4  # consecutive cells of one class would wait on one counter


@stage
def _count(task: Task, codes: Array, low: int, counts: Array) -> None:
    own = codes[len(codes) * task.column // len(counts) : len(codes) * (task.column + 1) // len(counts)]
    for i in range(len(own)):
        counts[task.column, i & (_COPIES - 1), np.uint64(own[i] - low)] += 1


@stage
def _renumber(task: Task, codes: Array, low: int, table: Array, pieces: int, out: Array) -> None:
    start, stop = len(codes) * task.column // pieces, len(codes) * (task.column + 1) // pieces
    own, to = codes[start:stop], out[start:stop]
    for i in range(len(own)):
        to[i] = table[np.uint64(own[i] - low)]


def count_codes(codes: Array, low: int, size: int, threads: int) -> Array:
    """How often each of low, low + 1, ... low + size - 1 occurs. No other code may."""
    if len(codes) < WORTH_A_STAGE:
        return np.bincount(np.subtract(codes, low, dtype=np.intp), minlength=size)
    workers = workers_for(len(codes) // 32, min(threads, len(codes) // (8 * size) + 1))
    counts = np.zeros((workers, _COPIES, size + _PADDING), np.uint32)
    Schedule([_count(plain(codes), low, counts)]).run(workers, range(workers))
    return np.asarray(counts.sum(axis=(0, 1), dtype=np.int64)[:size])


def renumber(codes: Array, low: int, table: Array, threads: int) -> Array:
    """`table[codes - low]`, without the temporary indices."""
    if len(codes) < WORTH_A_STAGE:
        return table.take(np.subtract(codes, low, dtype=np.intp))
    workers, out = workers_for(len(codes) // 32, threads), np.empty(len(codes), table.dtype)
    Schedule([_renumber(plain(codes), low, table, workers, out)]).run(workers, range(workers))
    return out
