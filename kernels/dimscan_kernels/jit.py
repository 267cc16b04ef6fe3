"""How every kernel is compiled, cached and given threads. All of Numba's process-level traps are handled here."""

import gc
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from .arrays import Array

if TYPE_CHECKING:
    prange = range
else:
    from numba import prange

__all__ = [
    "available_threads",
    "helper",
    "inline",
    "kernel",
    "merged",
    "on_compile",
    "prange",
    "read_only",
    "routine",
    "workers_for",
]

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")

# Numba only notices a change in the file that defines a cached function, not in the helpers it calls.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCE_HASH = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:12]
_VARIANT = f"{_SOURCE_HASH}{'_checked' if numba.config.BOUNDSCHECK else ''}"

_COMMON = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Helpers never allocate. Without reference counts, threads do not contend on the arrays they share.
_HELPER = _COMMON | {"no_cpython_wrapper": True, "_nrt": False, "no_rewrites": True}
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
_pool_in_use = threading.Lock()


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


class _PauseCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes millions of objects and frees few. Not collecting meanwhile takes a fifth off the first call."""

    def __init__(self) -> None:
        self._found: list[bool] = []

    @staticmethod
    def _is_ours(happening: Any) -> bool:
        return str(happening.data["dispatcher"].py_func.__module__).startswith("dimscan_kernels")

    def on_start(self, happening: Any) -> None:
        if self._is_ours(happening):
            self._found.append(gc.isenabled())
            gc.disable()

    def on_end(self, happening: Any) -> None:
        if self._is_ours(happening) and self._found.pop():
            gc.enable()


event.register("numba:compile", _PauseCollector())


def _cached(function: Callable[..., Any], role: str, **options: Any) -> Any:
    twin = FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ = f"{function.__qualname__}_{role}_{_VARIANT}"
    try:
        return numba.njit(cache=True, **options)(twin)
    except RuntimeError:  # no folder is writable, as in a read-only container
        return numba.njit(**options)(twin)


def helper(function: Function) -> Function:
    """A serial routine that only compiled code calls."""
    return cast(Function, numba.njit(forceinline=False, **_HELPER)(function))


def inline(function: Function) -> Function:
    """A helper that is always inlined, so that the loop around it can be vectorised."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER)(function))


def workers_for(values: int, threads: int) -> int:
    """Small jobs stay on the calling thread: waking the pool would cost more than it saves."""
    return threads if values >= _WORTH_THREADS else 1


def read_only(array: Array) -> Array:
    """A contiguous view. Numba would compile writable and read-only input apart."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def merged(function: Function) -> Function:
    """A large helper with one caller, compiled as part of it. Each level of calls has LLVM optimise all below it."""
    return cast(Function, numba.njit(inline="always", **_HELPER)(function))


class routine:
    """A large helper that kernels reach by address, through `intrinsics.call_at`.

    Numba optimises a directly called helper again at each level of a parallel loop, which doubles compilation time.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._dispatcher = _cached(function, "routine", forceinline=False, **_HELPER)
        self._addresses: dict[Hashable, int] = {}

    def address(self, variant: Hashable, *examples: Any) -> int:
        """Where the code for arguments like these lies. `variant` must tell their types apart: `typeof` is slow."""
        if variant not in self._addresses:
            types = tuple(map(numba.typeof, examples))
            self._dispatcher.compile(types)
            compiled = self._dispatcher.overloads[types]
            self._addresses[variant] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        return self._addresses[variant]


class kernel(Generic[Arguments]):
    """A `prange` function whose first argument is its number of workers, with a serial twin from the same source."""

    def __init__(self, function: Callable[Concatenate[int, Arguments], None]) -> None:
        only_prange = numba.core.cpu_options.ParallelOptions({"prange": True, "fusion": False})
        self._parallel = _cached(function, "parallel", parallel=only_prange, **_COMMON)
        self._serial = _cached(function, "serial", **_COMMON)

    def __call__(self, workers: int, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        threads = available_threads(workers)
        if threads == 1 or not _pool_in_use.acquire(blocking=False):
            self._serial(workers, *args, **kwargs)
            return
        found = numba.get_num_threads()
        try:
            numba.set_num_threads(threads)
            self._parallel(workers, *args, **kwargs)
        finally:
            numba.set_num_threads(found)
            _pool_in_use.release()


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` whenever a function is really compiled, rather than loaded from the cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
