"""The one parallel loop. It hands tasks to threads and knows nothing of types, so it is compiled once."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array
from .compiler import helper
from .frames import LENGTH, Task, call_frame
from .intrinsics import claim

if TYPE_CHECKING:
    prange = range
else:
    from numba import prange

NEXT_TASK, FAILED = range(2)  # what the threads share


class Steps(NamedTuple):
    """Frames end to end, of which `length` are to be run from `start` on. Only a `Schedule` makes these."""

    words: Array
    start: int
    length: int


@helper
def run_steps(steps: Steps, task: Task) -> bool:
    """Returns whether a step raised, which only a bounds check does."""
    start = steps.start
    for _ in range(steps.length):
        if call_frame(steps.words, start, task):
            return True
        start += steps.words[start + LENGTH]
    return False


@helper
def _work(worker: int, steps: Steps, first: int, last: int, parts: int, shared: Array) -> None:
    number = claim(shared)
    while first + number // parts < last:
        if run_steps(steps, Task(first + number // parts, worker if parts == 1 else 0, number % parts, parts)):
            shared[FAILED] = 1
        number = claim(shared)


def drive(
    workers: int, words: Array, start: int, length: int, first: int, last: int, parts: int, shared: Array
) -> None:
    """Run the steps on each part of each column from `first` to `last`. Compiled with threads and without."""
    for worker in prange(workers):
        _work(np.int64(worker), Steps(words, start, length), first, last, parts, shared)  # type: ignore[arg-type]
