"""When Numba's thread pool may be used. All of its process-level traps are handled here."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

_WORTH_THREADS = 20_000
_SPINS_BEFORE_SLEEP = 1_000
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in Linux's process flags


def _is_forked() -> bool:
    """Whether this process was forked before this module was imported."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    import multiprocessing

    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method() == "fork"


class _ThisThread(threading.local):
    has_pool = False


# A forked child inherits an OpenMP pool, Numba's or torch's, whose threads are gone: using it hangs or aborts.
_forked = _is_forked()
# The workqueue layer aborts when two Python threads enter it.
_pool_in_use = threading.Lock()
_this_thread = _ThisThread()
# A fork waits for whoever holds this. A child that was forked in the middle of a compile would find Numba's own lock
# held for ever, by a thread that it does not have.
delays_forks = threading.RLock()


def _begin_child() -> None:
    global _forked
    _forked = True
    delays_forks.release()


if sys.platform != "win32":
    os.register_at_fork(before=delays_forks.acquire, after_in_parent=delays_forks.release, after_in_child=_begin_child)


@cache
def start_pool() -> None:
    """Starting Numba's pool overwrites this thread's OpenMP limit, which torch shares, so the limit is put back.

    No other thread can do it instead: TBB warns at every fork from a thread that did not start the pool.
    """
    with delays_forks:
        limits = {library.filepath: library.num_threads for library in _openmp_libraries()}
        with _short_waits():
            numba.get_num_threads()
        for library in _openmp_libraries():
            library.set_num_threads(limits.get(library.filepath) or _default_limit(library))


@contextmanager
def _short_waits() -> Iterator[None]:
    """If GNU OpenMP is loaded within this, its idle threads soon sleep, unless the user has chosen otherwise.

    By default they spin for milliseconds after every kernel, on cores that another process may be waiting for.
    """
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        yield
        return
    os.environ["GOMP_SPINCOUNT"] = str(_SPINS_BEFORE_SLEEP)
    try:
        yield
    finally:
        del os.environ["GOMP_SPINCOUNT"]


def _openmp_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


def _default_limit(library: Any) -> int:
    """For a library that Numba itself has just loaded, and that torch may use later. A new thread has its default."""
    limits = [library.num_threads]
    reader = threading.Thread(target=lambda: limits.append(library.num_threads))
    with suppress(RuntimeError):  # some Pythons start no thread once the main one has ended
        reader.start()
        reader.join()
    return int(limits[-1])


def available_threads(requested: int | None = None) -> int:
    """The threads that a kernel gets when `requested` are asked for; None follows Numba's setting."""
    if _forked or requested == 1:
        return 1
    start_pool()
    return int(numba.get_num_threads() if requested is None else min(requested, numba.config.NUMBA_NUM_THREADS))


def workers_for(values: int, threads: int) -> int:
    """Small jobs stay on the calling thread: waking the pool would cost more than it saves."""
    return threads if values >= _WORTH_THREADS else 1


@contextmanager
def using_threads(requested: int) -> Iterator[None]:
    """Kernels that are called within this run on so many threads, unless another Python thread has the pool."""
    threads = available_threads(requested)
    if threads == 1 or not _pool_in_use.acquire(blocking=False):
        yield
        return
    found = numba.get_num_threads()
    try:
        _this_thread.has_pool = True
        numba.set_num_threads(threads)
        yield
    finally:
        _this_thread.has_pool = False
        _pool_in_use.release()
        numba.set_num_threads(found)


def has_pool() -> bool:
    return _this_thread.has_pool
