"""Working memory, and how a column is divided between threads."""

from typing import Any

import numpy as np

from .arrays import Array
from .runtime.compiler import inline
from .runtime.stages import Task

_LINE = 128  # rows this far apart never share a cache line, so threads do not slow each other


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
        array, size = _rows(self._slots, dtype, length)
        self.slot_bytes += size
        return array

    def per_part(self, dtype: Any, length: int | None = None) -> Array:
        array, size = _rows(self._parts, dtype, length)
        self.part_bytes += size
        return array


def _rows(count: int, dtype: Any, length: int | None) -> tuple[Array, int]:
    array = np.empty(count if length is None else (count, length + _LINE // 4), dtype)
    return array, array.itemsize * (1 if length is None else array.shape[1])


@inline
def own_row(task: Task) -> int:
    return task.slot + task.part


@inline
def share(size: int, task: Task) -> tuple[int, int]:
    """This part's range among `size` things."""
    return size * task.part // task.parts, size * (task.part + 1) // task.parts
