"""Units of compilation, and where their code comes from: this process's memory, the cache, or the compiler."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import FunctionType
from typing import Any, NamedTuple

import numba
from numba import types
from numba.core import compiler, cpu_options
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from . import cache, driver
from .compiler import collector_paused, effort
from .frames import compile_entry
from .side_by_side import shared_out

_WORDS = types.Array(types.int64, 1, "C")
_DRIVER_TYPES = (types.int64, _WORDS, *[types.int64] * 5, _WORDS)


class Entry(NamedTuple):
    """A stage, compiled for arguments of some kinds. Its code is the address of its entry point."""

    module: str
    name: str
    kinds: tuple[Hashable, ...]

    @property
    def function(self) -> Any:
        return getattr(import_module(self.module), self.name).function

    def compile(self) -> Any:
        return compile_entry(self.function, self.kinds, self._symbol()).serialize_using_object_code()

    def load(self, saved: Any) -> Any:
        library = cpu_target.target_context.codegen().unserialize_library(saved)
        _libraries.append(library)
        return library.get_pointer_to_function(self._symbol())

    def _symbol(self) -> str:
        return f"dimscan_{self.name}_{cache.digest(repr(self))}"


class Driver(NamedTuple):
    """Its code is a function that Python can call."""

    parallel: bool

    @property
    def function(self) -> Any:
        return driver.drive

    def compile(self) -> Any:
        threads = cpu_options.ParallelOptions({"prange": True, "fusion": False}) if self.parallel else False
        # Numba names code by its function and a counter, which another process may have used for the other driver.
        twin = FunctionType(driver.drive.__code__, vars(driver))
        twin.__qualname__ = f"drive_{cache.digest(repr(self))}"
        dispatcher = numba.njit(parallel=threads, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(twin)
        return dispatcher.get_compile_result(types.none(*_DRIVER_TYPES))._reduce()

    def load(self, saved: Any) -> Any:
        result = compiler.CompileResult._rebuild(cpu_target.target_context, *saved)
        _libraries.append(result)
        return result.entry_point


Unit = Entry | Driver
code: dict[Unit, Any] = {}
_libraries: list[Any] = []  # that the code lies in


class _Watch(threading.local):
    notify: Callable[[bool], None] | None = None


_watch = _Watch()


@contextmanager
def on_compile(notify: Callable[[bool], None]) -> Iterator[None]:
    """Call `notify(False)` before this thread compiles anything, and `notify(True)` if the result cannot be cached."""
    outer, _watch.notify = _watch.notify, notify
    try:
        yield
    finally:
        _watch.notify = outer


def compile_to_cache(unit: Unit) -> tuple[Any, bool]:
    """What would be saved, and whether it was. Code from outside this package is not: its source is not watched."""
    with global_compiler_lock, collector_paused():
        cpu_target.target_context.refresh()
        saved = unit.compile()
    return saved, (isinstance(unit, Driver) or unit.module.startswith("dimscan_kernels.")) and cache.save(
        repr(unit), saved
    )


def is_cached(unit: Unit) -> bool:
    return cache.load(repr(unit)) is not None


def prepare(units: Sequence[Unit], processes: int) -> None:
    """Put the units into `code`, compiling those that are not cached in up to this many processes."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("dimscan's kernels cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT")
    with global_compiler_lock:
        saved = {unit: cache.load(repr(unit)) for unit in units if unit not in code}
        if missing := [unit for unit, found in saved.items() if found is None]:
            notify, all_kept = _watch.notify or (lambda _: None), True
            notify(False)
            for unit in shared_out(sorted(missing, key=lambda unit: -effort(unit.function)), processes):
                saved[unit] = cache.load(repr(unit))
                if saved[unit] is None:
                    saved[unit], kept = compile_to_cache(unit)
                    all_kept &= kept
            if not all_kept:
                notify(True)
        if saved:
            # The code refers to symbols that this installs. The rest of the compiler takes 0.2 s to import.
            rtsys.initialize(cpu_target.target_context)
        code.update({unit: unit.load(found) for unit, found in saved.items()})
