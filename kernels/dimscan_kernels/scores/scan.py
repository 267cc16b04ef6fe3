"""Score blocks of columns: each thread takes whole columns, or all threads share the steps of one long column."""

import math

import numpy as np
from numba import int64, typeof

from ..intrinsics import call_at, claim
from ..jit import Array, kernel, prange
from .class_steps import CLASS_STEPS, class_step
from .layout import METRICS, Columns, Request, Results, Scratch, Targets, scratch_shapes
from .sort_steps import SORT_STEPS, sort_step

# Below this many values, a column is not worth the barriers between its steps.
SHARED_LENGTH = 100_000
_NEXT_TASK, _FIRST_COLUMN, _LAST_COLUMN, _FIRST_STEP, _LAST_STEP, _SORT_ADDRESS, _CLASS_ADDRESS = range(7)


@kernel
def _run(
    workers: int, job: Array, columns: Columns, targets: Targets, request: Request, scratch: Scratch, results: Results
) -> None:
    parts = scratch.kept.shape[1]
    for worker in prange(workers):
        slot = np.int64(worker) if parts == 1 else 0
        task = claim(job)
        while job[_FIRST_COLUMN] + task // parts < job[_LAST_COLUMN]:
            column, part = job[_FIRST_COLUMN] + task // parts, task % parts
            for step in range(job[_FIRST_STEP], job[_LAST_STEP]):
                if step < SORT_STEPS:
                    call_at(job[_SORT_ADDRESS], (step, column, slot, part, columns, targets, scratch))
                else:
                    view, stage = (step - SORT_STEPS) // CLASS_STEPS, (step - SORT_STEPS) % CLASS_STEPS
                    arguments = (stage, view, column, slot, part, columns, targets, request, scratch, results)
                    call_at(job[_CLASS_ADDRESS], arguments)
            task = claim(job)


class Scanner:
    """Scores block after block against the same targets, in scratch memory that is allocated once."""

    def __init__(
        self, targets: Targets, request: Request, length: int, key_type: np.dtype, n_bins: int, slots: int, parts: int
    ) -> None:
        """`slots` columns are scored at once, or one column in `parts`; `length` is the most values in a column."""
        self._targets, self._request = targets, request
        shapes = scratch_shapes(slots, 1, length, key_type, targets, n_bins)
        self._whole = Scratch(*(np.empty(shape, dtype) for shape, dtype in shapes))
        shapes = scratch_shapes(1, parts, length, key_type, targets, n_bins)
        self._shared = Scratch(
            *(
                own[:1] if own.shape[1:] == shape[1:] else np.empty(shape, dtype)
                for own, (shape, dtype) in zip(self._whole, shapes, strict=True)
            )
        )
        self._slots, self._parts = slots, parts
        self._addresses: tuple[int, ...] = ()

    @staticmethod
    def memory(targets: Targets, length: int, key_type: np.dtype, n_bins: int, slots: int, parts: int) -> int:
        """An upper bound on the bytes that a scanner allocates."""
        shapes = scratch_shapes(slots, 1, length, key_type, targets, n_bins)
        shapes += scratch_shapes(1, parts, length, key_type, targets, n_bins)[4:]
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes)

    def scan(self, columns: Columns) -> Results:
        targets, request, count = self._targets, self._request, len(columns.starts) - 1
        shape = (count * request.signs, len(targets.sizes))
        results = Results(
            np.full((len(METRICS), *shape), np.nan),
            np.zeros((2, *shape), columns.bits.dtype),
            np.zeros((count, len(targets.cells)), np.bool_),
        )
        steps = SORT_STEPS + CLASS_STEPS * len(targets.cells) * request.signs
        if not self._addresses:
            block, labels, asked, work, out = map(typeof, (columns, targets, request, self._whole, results))
            self._addresses = (
                sort_step.address((*[int64] * 4, block, labels, work)),
                class_step.address((*[int64] * 5, block, labels, asked, work, out)),
            )

        def run(workers: int, scratch: Scratch, *bounds: int) -> None:
            _run(workers, np.array([0, *bounds, *self._addresses], np.int64), columns, targets, request, scratch, results)

        # Columns that would leave threads idle are shared instead.
        whole = count if self._parts == 1 else count - count % self._slots if self._slots > 1 else 0
        if whole:
            run(self._slots, self._whole, 0, whole, 0, steps)
        for column in range(whole, count):
            for step in range(steps):
                run(self._parts, self._shared, column, column + 1, step, step + 1)
        return results
