"""Which columns a kernel works on at once, and how its threads divide them.

A kernel's `prange` loop runs over *tasks*. Usually a batch has several columns, and each is a task. A long column that
would leave threads idle is a batch by itself, and its tasks are the *parts* of that column.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .compiling import inline

PADDING = 32  # values between two columns in scratch memory, so that two threads never write to one cache line
Task = Any  # a record with these fields:
_TASK = np.dtype(
    [
        ("column", np.int64),  # its number in the block, and so in the results
        ("first", np.int64),  # where its values begin in the block
        ("length", np.int64),  # how many values it stores
        ("slot", np.int64),  # its number in the batch, and so in scratch memory with a row per column
        ("offset", np.int64),  # where it begins in scratch memory with an element per value
        ("part", np.int64),
        ("parts", np.int64),
        ("row", np.int64),  # in scratch memory with a row per task: the slot plus the part
    ]
)


class Capacity(NamedTuple):
    """The most that a batch may have."""

    columns: int
    values: int
    parts: int  # of a column that threads share


class Sharing(NamedTuple):
    """How many threads work on a batch."""

    on_whole_columns: int
    on_one_column: int


class Batch(NamedTuple):
    tasks: Array
    columns: Array  # the first task of each column, for the steps that cannot be divided
    threads: int

    @property
    def is_shared(self) -> bool:
        return len(self.tasks) > len(self.columns)

    def only(self, chosen: Array) -> "Batch":
        """Some of its whole columns, given a flag for each slot."""
        if chosen.all():
            return self
        by_slot = self.tasks.take(self.tasks["slot"].argsort())
        tasks = _dealt(by_slot.compress(chosen), self.threads)
        return Batch(tasks, tasks, self.threads)


def _dealt(tasks: Array, threads: int) -> Array:
    """`prange` gives each thread one stretch of the tasks. Dealt like cards, the stretches are about equal work."""
    return tasks.take((np.arange(len(tasks)) % threads).argsort(kind="stable"))


def _whole_columns(columns: Array, starts: Array, lengths: Array, threads: int) -> Batch:
    tasks = np.zeros(len(columns), _TASK)
    rooms = lengths + PADDING
    tasks["column"] = columns
    tasks["first"] = starts[columns]
    tasks["length"] = lengths
    tasks["slot"] = tasks["row"] = np.arange(len(columns))
    tasks["offset"] = rooms.cumsum() - rooms
    tasks["parts"] = 1
    tasks = _dealt(tasks, threads)
    return Batch(tasks, tasks, threads)


def shared_column(column: int, starts: Array, parts: int, threads: int) -> Batch:
    tasks = np.zeros(parts, _TASK)
    tasks["column"] = column
    tasks["first"] = starts[column]
    tasks["length"] = starts[column + 1] - starts[column]
    tasks["part"] = tasks["row"] = np.arange(parts)
    tasks["parts"] = parts
    tasks = _dealt(tasks, threads)
    return Batch(tasks, tasks[:1], threads)


def batches(starts: Array, capacity: Capacity, sharing: Sharing) -> Iterator[Batch]:
    """Of the columns that begin at `starts`. The longest come first, so that those of one batch take equally long."""
    threads = sharing.on_whole_columns
    lengths = starts[1:] - starts[:-1]
    columns = (-lengths).argsort(kind="stable")
    shared = 0
    if sharing.on_one_column > 1:
        shared = len(columns) % threads if threads > 1 else len(columns)
    for column in columns[:shared]:
        yield shared_column(column, starts, capacity.parts, sharing.on_one_column)
    columns = columns[shared:]
    while len(columns):
        next_lengths = lengths[columns[: capacity.columns]]
        count = int(next_lengths.cumsum().searchsorted(capacity.values, side="right"))
        if threads < count < len(columns):
            count -= count % threads
        yield _whole_columns(columns[:count], starts, next_lengths[:count], threads)
        columns = columns[count:]


@inline
def share_of(size: int, task: Task) -> tuple[int, int]:
    """This task's range among `size` things of its column."""
    return size * task.part // task.parts, size * (task.part + 1) // task.parts
