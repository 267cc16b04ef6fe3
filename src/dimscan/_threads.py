"""How many threads a call gets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from dimscan_kernels.threads import available_threads

reading_threads = ContextVar("reading_threads", default=1)  # that a file may be decoded with


@cache
def _quota() -> int | None:
    if "NUMBA_NUM_THREADS" in os.environ:
        return None
    import joblib  # slow to import

    return int(joblib.cpu_count())


def thread_count(requested: int | None = None) -> int:
    """By default Numba's setting, but no more than a container's CPU quota pays for."""
    threads = available_threads(requested)
    return min(threads, _quota() or threads) if requested is None else threads


@contextmanager
def reading_with(threads: int) -> Iterator[None]:
    before = reading_threads.set(threads)
    try:
        yield
    finally:
        reading_threads.reset(before)
