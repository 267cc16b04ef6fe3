"""Stages, and the schedules that are made of them.

    @stage
    def double(task: Task, values: Array) -> None:
        values[task.column] *= 2

    Schedule([double(values)]).run(workers=2, columns=range(len(values)))

A stage is compiled for the types of the values that it is given, when a schedule first needs it.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Concatenate, Generic, ParamSpec

import numba
import numpy as np

from ..arrays import Array
from .driver import FAILED, Steps
from .frames import ENTRY, HEAD, LENGTH, Task, flatten
from .threads import available_threads, pool_in_use
from .units import Driver, Entry, code, prepare

__all__ = ["Call", "Schedule", "Steps", "Task", "stage"]

Arguments = ParamSpec("Arguments")
_SERIAL, _PARALLEL = Driver(parallel=False), Driver(parallel=True)
_BLANK_HEAD = [0] * HEAD
_addresses: dict[tuple[Any, ...], int] = {}  # by a stage and the kinds of its arguments


Call = tuple["stage[Any]", tuple[Any, ...]]


class stage(Generic[Arguments]):
    """A function of a `Task` and of arrays, numbers, None and named tuples of these. It must be a module's global."""

    def __init__(self, function: Callable[Concatenate[Task, Arguments], None]) -> None:
        self.function, self.module, self.name = function, function.__module__, function.__name__

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Call:
        return self, arguments


class Schedule:
    """Calls to be made in order on each column. It keeps their arguments alive."""

    def __init__(self, calls: Sequence[Call], threads: int = 1) -> None:
        """With several `threads`, that many processes compile it, and its parallel driver with it."""
        words: list[int] = []
        self._calls, self._starts, keys = calls, list[int](), []
        flattened: dict[int, tuple[Hashable, list[int]]] = {}  # calls share most of their arguments
        for own, arguments in calls:
            start = len(words)
            key: list[Any] = [own]
            words += _BLANK_HEAD
            for argument in arguments:
                if (found := flattened.get(id(argument))) is None:
                    found = flattened[id(argument)] = flatten(argument)
                key.append(found[0])
                words += found[1]
            keys.append(tuple(key))
            words[start + ENTRY], words[start + LENGTH] = _addresses.get(keys[-1], 0), len(words) - start
            self._starts.append(start)
        if 0 in [words[start + ENTRY] for start in self._starts]:
            _look_up(keys, threads)
            for start, known in zip(self._starts, keys, strict=True):
                words[start + ENTRY] = _addresses[known]
        self._words = np.frombuffer(array("q", words), np.int64)

    @property
    def steps(self) -> Steps:
        """For another stage to run with `run_steps`, for as long as this schedule exists."""
        return Steps(self._words, 0, len(self._starts))

    def run(self, workers: int, columns: range) -> None:
        """Each thread takes whole columns, and has the slot of its number."""
        _drive(workers, self._words, 0, len(self._starts), columns.start, columns.stop, 1)

    def run_shared(self, workers: int, column: int, parts: int) -> None:
        """The threads share each call on one column, and all finish it before any starts the next."""
        for start in self._starts:
            _drive(min(workers, parts), self._words, start, 1, column, column + 1, parts)


def _look_up(keys: Sequence[tuple[Any, ...]], threads: int) -> None:
    threads, units = available_threads(threads), [Entry(own.module, own.name, tuple(kinds)) for own, *kinds in keys]
    prepare([_PARALLEL if threads > 1 else _SERIAL, *units], threads)
    _addresses.update({key: code[unit] for key, unit in zip(keys, units, strict=True)})


def _drive(workers: int, words: Array, *work: int) -> None:
    threads, shared = available_threads(workers), np.zeros(2, np.int64)
    parallel = threads > 1 and pool_in_use.acquire(blocking=False)
    try:
        driver = _PARALLEL if parallel else _SERIAL
        if driver not in code:
            prepare([driver], 1)
        if not parallel or (found := numba.get_num_threads()) == threads:
            code[driver](workers, words, *work, shared)
        else:
            numba.set_num_threads(threads)
            try:
                code[driver](workers, words, *work, shared)
            finally:
                numba.set_num_threads(found)
    finally:
        if parallel:
            pool_in_use.release()
    if shared[FAILED]:
        raise IndexError("a kernel went out of bounds")
