"""Working memory, and how a column is divided between threads."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .arrays import Array
from .runtime.compiler import inline
from .runtime.stages import Task

_LINE = 128  # rows this far apart never share a cache line, so threads do not slow each other
_PADDING = _LINE // 4
Arrays = TypeVar("Arrays")


def notes(**types: Any) -> np.dtype:
    """The type of a few named numbers."""
    packed = np.dtype(list(types.items()), align=True)
    return np.dtype(
        {"names": list(types), "formats": list(types.values()), "itemsize": max(packed.itemsize, _LINE)}, align=True
    )


class Scratch:
    """Allocates a row for each column in flight, or for each part of one, and adds up the bytes of a row.

    Either each thread has a slot and a column, or all share the parts of one in slot 0. So a task's row among those
    for parts is `task.slot + task.part`.
    """

    def __init__(self, slots: int, parts: int) -> None:
        self._slots, self._parts = slots, max(slots, parts)
        self.slot_bytes = self.part_bytes = 0

    def per_slot(self, dtype: Any, length: int | None = None) -> Array:
        array = np.empty(self._slots if length is None else (self._slots, length + _PADDING), dtype)
        self.slot_bytes += array.itemsize * (1 if length is None else length + _PADDING)
        return array

    def twice_per_slot(self, dtype: Any, length: int | None = None) -> Array:
        """With a first axis of two."""
        array = np.empty((2, self._slots) if length is None else (2, self._slots, length + _PADDING), dtype)
        self.slot_bytes += 2 * array.itemsize * (1 if length is None else length + _PADDING)
        return array

    def per_part(self, dtype: Any, length: int | None = None) -> Array:
        array = np.empty(self._parts if length is None else (self._parts, length + _PADDING), dtype)
        self.part_bytes += array.itemsize * (1 if length is None else length + _PADDING)
        return array

    def on_demand(self, allocate: Callable[["Scratch"], Arrays]) -> Callable[[], Arrays]:
        """For what only some values need. Its bytes count now, but it is allocated when it is first asked for."""
        allocate(empty := Scratch(0, 0))
        self.slot_bytes += empty.slot_bytes
        self.part_bytes += empty.part_bytes
        return cache(lambda: allocate(Scratch(self._slots, self._parts)))


@inline
def own_row(task: Task) -> int:
    return task.slot + task.part


@inline
def share(size: int, task: Task) -> tuple[int, int]:
    """This part's range among `size` things."""
    return size * task.part // task.parts, size * (task.part + 1) // task.parts
