"""The three decorators of compiled code.

    @kernel
    def double(values: Array) -> None:
        for i in prange(len(values)):
            values[i] *= 2

    with using_threads(2):
        double(values)

`@kernel` stands for `@njit(parallel=True, cache=True, nogil=True)`. It adds the guard of `cache.py`, and a *serial
twin*: the same function with `parallel=False`, which runs wherever the thread pool is not used or not safe.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

import numba
from numba.extending import register_jitable

from . import cache
from .threads import delays_forks, has_pool, start_pool

if TYPE_CHECKING:
    prange = range
else:
    from numba import prange

__all__ = ["Variant", "compiled", "helper", "inline", "kernel", "load", "on_compile", "prange"]

Arguments = ParamSpec("Arguments")
Function = TypeVar("Function", bound=Callable[..., Any])


def helper(function: Function) -> Function:
    """A function that only compiled code calls."""
    register_jitable(error_model="numpy", forceinline=False)(function)
    return function


def inline(function: Function) -> Function:
    """A helper that LLVM always inlines, so that the loop around it can be vectorised."""
    register_jitable(error_model="numpy", forceinline=True)(function)
    return function


def kernel(function: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """A function that Python calls. It takes arrays, numbers, None, and named tuples of arrays and numbers."""
    latest: dict[Hashable, Callable[..., None]] = {}

    @wraps(function)
    def call(*arguments: Arguments.args, **_: Arguments.kwargs) -> None:
        # `numba.typeof` takes longer than a small batch does, so the variant of the last such call gets a try first.
        key = has_pool(), *map(type, arguments)
        try:
            return latest[key](*arguments)
        except (KeyError, TypeError):
            variant = Variant(function, tuple(map(numba.typeof, arguments)), has_pool())
        jitted = latest[key] = load(variant)
        return jitted(*arguments)

    return call


class Variant(NamedTuple):
    """A kernel for arguments of certain types, with threads or without."""

    function: Any
    signature: tuple[Any, ...]
    parallel: bool

    @property
    def name(self) -> str:
        description = f"{self.function.__module__} {self.signature} {self.parallel}"
        return f"{self.function.__name__}_{cache.digest(description)}"

    def twins(self) -> list["Variant"]:
        """The serial variant, and the parallel one unless the kernel has no `prange` loop."""
        has_loop = "prange" in self.function.__code__.co_names
        return [self._replace(parallel=False), self._replace(parallel=has_loop)]

    def jit(self, cached: bool) -> Callable[..., None]:
        # Numba tells cached functions apart by their names, and not by their options.
        renamed = FunctionType(self.function.__code__, self.function.__globals__)
        renamed.__qualname__ = self.name
        decorate = numba.njit(self.signature, parallel=self.parallel, cache=cached, nogil=True, error_model="numpy")
        return decorate(renamed)  # type: ignore[no-any-return]


compiled: dict[Variant, Callable[..., None]] = {}  # all that this process has loaded


def load(variant: Variant) -> Callable[..., None]:
    """The variant's `njit` function, from the cache if it is there."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("dimscan's kernels cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT")
    if variant.parallel:
        start_pool()
    with delays_forks:
        if variant not in compiled:
            compiled[variant] = _load_or_compile(variant)
        return compiled[variant]


def _load_or_compile(variant: Variant) -> Callable[..., None]:
    if folder := cache.intact_folder(variant.name):
        with suppress(OSError), cache.caching_in(folder):
            return variant.jit(cached=True)
    _listener.notify(False)
    if folder := cache.empty_folder(variant.name):
        with suppress(OSError), cache.caching_in(folder):  # the disk may be full
            return variant.jit(cached=True)
    _listener.notify(True)
    return variant.jit(cached=False)


class _Listener(threading.local):
    def __init__(self) -> None:
        self.notify: Callable[[bool], None] = lambda _: None


_listener = _Listener()


@contextmanager
def on_compile(notify: Callable[[bool], None]) -> Iterator[None]:
    """Call `notify(False)` before this thread compiles a kernel, and `notify(True)` if the result cannot be cached."""
    outer = _listener.notify
    _listener.notify = notify
    try:
        yield
    finally:
        _listener.notify = outer
