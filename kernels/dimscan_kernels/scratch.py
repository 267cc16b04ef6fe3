"""Working memory, which is allocated once and serves batch after batch."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .arrays import Array
from .batches import PADDING, Capacity

_LINE = 128  # rows this many bytes apart never share a cache line, so threads do not slow each other
Arrays = TypeVar("Arrays")


def notes(**types: Any) -> np.dtype:
    """The type of a few named numbers that one task writes."""
    packed = np.dtype(list(types.items()), align=True)
    return np.dtype(
        {"names": list(types), "formats": list(types.values()), "itemsize": max(packed.itemsize, _LINE)}, align=True
    )


class ScratchMemory:
    """Allocates arrays for a batch of some capacity. A `dry_run` leaves them empty, and counts their bytes."""

    def __init__(self, capacity: Capacity, dry_run: bool = False) -> None:
        self.capacity = capacity
        self.padded_values = capacity.values + capacity.columns * PADDING
        self.nbytes = 0
        self._dry_run = dry_run

    def array(self, dtype: Any, *shape: int) -> Array:
        if self._dry_run:
            self.nbytes += np.dtype(dtype).itemsize * math.prod(shape)
            return np.empty((0,) * len(shape), dtype)
        return np.empty(shape, dtype)

    def per_value(self, dtype: Any) -> Array:
        """A task's column begins at `task.offset`."""
        return self.array(dtype, self.padded_values)

    def per_column(self, dtype: Any, length: int | None = None) -> Array:
        """A record or a row, at `task.slot`."""
        return self._rows(self.capacity.columns, dtype, length)

    def per_task(self, dtype: Any, length: int | None = None) -> Array:
        """A record or a row, at `task.row`."""
        return self._rows(max(self.capacity.columns, self.capacity.parts), dtype, length)

    def _rows(self, count: int, dtype: Any, length: int | None) -> Array:
        if length is None:
            return self.array(dtype, count)
        return self.array(dtype, count, length + _LINE // np.dtype(dtype).itemsize + 1)

    def on_demand(self, allocate: Callable[["ScratchMemory"], Arrays]) -> Callable[[], Arrays]:
        """For what only some values need. Its bytes always count, but it is allocated when it is first asked for."""
        if self._dry_run:
            allocate(self)
        return cache(lambda: allocate(self))
