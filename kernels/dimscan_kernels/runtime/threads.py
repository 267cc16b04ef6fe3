"""When Numba's thread pool may be used. All of its process-level traps are handled here."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba

_WORTH_THREADS = 20_000
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in Linux's process flags


def _is_forked() -> bool:
    """Whether this process was forked before this module was imported."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & _FORKED_WITHOUT_EXEC)
    import multiprocessing

    return multiprocessing.parent_process() is not None and multiprocessing.get_start_method() == "fork"


# A forked child inherits an OpenMP pool, Numba's or torch's, whose threads are gone: using it hangs or aborts.
_forked = _is_forked()
# The workqueue layer aborts when two Python threads enter it.
pool_in_use = threading.Lock()


def _note_fork() -> None:
    global _forked
    _forked = True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


@cache
def _start_pool() -> None:
    """Starting Numba's pool overwrites the calling thread's OpenMP limit, which torch shares: use another thread."""
    with ThreadPoolExecutor(1) as starter:
        starter.submit(numba.get_num_threads).result()


def available_threads(requested: int | None = None) -> int:
    """The threads that a kernel gets when `requested` are asked for; None follows Numba's setting."""
    if _forked or requested == 1:
        return 1
    _start_pool()
    return int(numba.get_num_threads() if requested is None else min(requested, numba.config.NUMBA_NUM_THREADS))


def workers_for(values: int, threads: int) -> int:
    """Small jobs stay on the calling thread: waking the pool would cost more than it saves."""
    return threads if values >= _WORTH_THREADS else 1
