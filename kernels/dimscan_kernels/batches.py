"""Which columns a kernel works on at once, and how its threads divide them.

A kernel's `prange` loop runs over *tasks*. Usually a batch has several columns, and each is a task. A long column that
would leave threads idle is a batch by itself, and its tasks are the *parts* of that column.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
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


class ColumnBatch(NamedTuple):
    tasks: Array
    columns: Array  # the first task of each column, for the steps that cannot be divided
    threads: int

    @property
    def is_shared(self) -> bool:
        return len(self.tasks) > len(self.columns)

    def only(self, chosen: Array) -> "ColumnBatch":
        """Some of its whole columns, given a flag for each slot."""
        if chosen.all():
            return self
        by_slot = self.tasks.take(self.tasks["slot"].argsort())
        tasks = _dealt(by_slot.compress(chosen), self.threads)
        return ColumnBatch(tasks, tasks, self.threads)


def _dealt(tasks: Array, threads: int) -> Array:
    """`prange` gives each thread one stretch of the tasks. Dealt like cards, the stretches are about equal work."""
    if threads == 1 or len(tasks) <= threads:
        return tasks
    return tasks.take((np.arange(len(tasks)) % threads).argsort(kind="stable"))


def _batch_sizes(lengths: Array, capacity: Capacity, threads: int) -> Iterator[int]:
    """As many columns as fit, and if possible equally many for each thread."""
    starts = [0, *lengths.cumsum().tolist()]
    done = 0
    while done < len(lengths):
        count = min(bisect_right(starts, starts[done] + capacity.values) - 1 - done, capacity.columns)
        assert count, "a column is longer than its scratch memory"
        if threads < count < len(lengths) - done:
            count -= count % threads
        yield count
        done += count


def _whole_columns(columns: Array, starts: Array, capacity: Capacity, threads: int) -> Iterator[ColumnBatch]:
    tasks = np.zeros(len(columns), _TASK)
    tasks["first"] = firsts = starts[columns]
    tasks["length"] = lengths = starts[1:][columns] - firsts
    bounds = [0, *accumulate(_batch_sizes(lengths, capacity, threads))]
    first_in_batch = np.array(bounds[:-1], np.int64).repeat([stop - start for start, stop in pairwise(bounds)])
    rooms = lengths + PADDING
    offsets = rooms.cumsum() - rooms
    tasks["column"] = columns
    tasks["slot"] = tasks["row"] = np.arange(len(columns)) - first_in_batch
    tasks["offset"] = offsets - offsets[first_in_batch]
    tasks["parts"] = 1
    for start, stop in pairwise(bounds):
        dealt = _dealt(tasks[start:stop], threads)
        yield ColumnBatch(dealt, dealt, threads)


def shared_column(column: int, starts: Array, parts: int, threads: int) -> ColumnBatch:
    tasks = np.zeros(parts, _TASK)
    tasks["column"] = column
    tasks["first"] = starts[column]
    tasks["length"] = starts[column + 1] - starts[column]
    tasks["part"] = tasks["row"] = np.arange(parts)
    tasks["parts"] = parts
    tasks = _dealt(tasks, threads)
    return ColumnBatch(tasks, tasks[:1], threads)


def batches(starts: Array, capacity: Capacity, sharing: Sharing) -> Iterator[ColumnBatch]:
    """Of the columns that begin at `starts`. The longest come first, so that those of one batch take equally long."""
    threads = sharing.on_whole_columns
    columns = (starts[:-1] - starts[1:]).argsort(kind="stable")
    shared = 0
    if sharing.on_one_column > 1:
        shared = len(columns) % threads if threads > 1 else len(columns)
    for column in columns[:shared]:
        yield shared_column(column, starts, capacity.parts, sharing.on_one_column)
    yield from _whole_columns(columns[shared:], starts, capacity, threads)


@inline
def share_of(size: int, task: Task) -> tuple[int, int]:
    """This task's range among `size` things of its column."""
    return size * task.part // task.parts, size * (task.part + 1) // task.parts
