"""Score blocks of columns: each thread takes whole columns, or all threads share the steps of one long column."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..intrinsics import call_at, claim, frame
from ..jit import kernel, prange
from .class_steps import CLASS_STEPS, class_step
from .histogram_steps import HISTOGRAM_STEPS, histogram_step
from .layout import METRICS, SLOT_FIELDS, Columns, Request, Results, Scratch, Targets, scratch_shapes
from .sort_steps import SORT_STEPS, sort_step

# Below this many values, a column is not worth the barriers between its steps.
SHARED_LENGTH = 100_000
_MOST_TURNS = 12
_NEXT_TASK, _FIRST_COLUMN, _LAST_COLUMN = range(3)


@kernel
def _run(
    workers: int,
    job: Array,
    steps: Array,
    columns: Columns,
    targets: Targets,
    request: Request,
    scratch: Scratch,
    results: Results,
) -> None:
    """Each row of `steps` is the address of a routine and the step that it is to take."""
    parts, shared = scratch.kept.shape[1], frame((columns, targets, request, scratch, results))
    for worker in prange(workers):
        slot = np.int64(worker) if parts == 1 else 0
        task = claim(job)
        while job[_FIRST_COLUMN] + task // parts < job[_LAST_COLUMN]:
            column, part = job[_FIRST_COLUMN] + task // parts, task % parts
            for i in range(len(steps)):
                call_at(steps[i, 0], (steps[i, 1], column, slot, part), shared)
            task = claim(job)


class Scan(NamedTuple):
    """A job, and how it is shared out."""

    targets: Targets
    request: Request
    length: int  # the most values in a column
    n_bins: int  # the most bins of a column
    key_type: np.dtype
    slots: int  # columns that are scored at once
    sharers: int  # threads that share a column which is scored alone

    @property
    def parts(self) -> int:
        """Ties make some stretches of a column slower than others, so a few threads take turns at smaller parts."""
        return max(self.sharers, min(self.length // SHARED_LENGTH, _MOST_TURNS)) if self.sharers > 1 else 1

    def shapes(self, slots: int, parts: int) -> list[tuple[tuple[int, ...], np.dtype]]:
        return scratch_shapes(slots, parts, self.length, self.key_type, self.targets, self.request, self.n_bins)

    @property
    def memory(self) -> int:
        shapes = self.shapes(self.slots, 1) + self.shapes(1, self.parts)[SLOT_FIELDS:]
        return sum(math.prod(shape) * dtype.itemsize for shape, dtype in shapes)


class Scanner:
    """Scores block after block in scratch memory that is allocated once."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._whole = self._shared = Scratch(*(np.empty(*shape) for shape in scan.shapes(scan.slots, 1)))
        if scan.parts > 1:
            own = (np.empty(*shape) for shape in scan.shapes(1, scan.parts)[SLOT_FIELDS:])
            self._shared = Scratch(*(array[:1] for array in self._whole[:SLOT_FIELDS]), *own)

    def _steps(self, columns: Columns, results: Results) -> Array:
        targets, request = self._scan.targets, self._scan.request
        views = len(targets.cells) * request.signs
        stages = (
            {sort_step: SORT_STEPS, class_step: CLASS_STEPS * views}
            if request.sort
            else {histogram_step: HISTOGRAM_STEPS}
        )
        variant = (columns.bits.dtype, targets.items.dtype, targets.codes.dtype)
        examples = (0, 0, 0, 0, columns, targets, request, self._whole, results)
        steps = [(stage.address(variant, *examples), step) for stage, count in stages.items() for step in range(count)]
        return np.array(steps, np.int64)

    def scan(self, columns: Columns) -> Results:
        targets, request, *_, slots, sharers = self._scan
        count = len(columns.starts) - 1
        shape = (count * request.signs, len(targets.sizes))
        results = Results(
            np.full((len(METRICS), *shape), np.nan),
            np.zeros((2, *shape), columns.bits.dtype),
            np.zeros((count, len(targets.cells)), np.bool_),
        )
        steps = self._steps(columns, results)

        def run(workers: int, scratch: Scratch, first: int, last: int, steps: Array) -> None:
            _run(workers, np.array([0, first, last], np.int64), steps, columns, targets, request, scratch, results)

        # Columns that would leave threads idle are shared instead.
        whole = count if sharers == 1 else count - count % slots if slots > 1 else 0
        if whole:
            run(slots, self._whole, 0, whole, steps)
        for column in range(whole, count):
            for step in range(len(steps)):
                run(sharers, self._shared, column, column + 1, steps[step : step + 1])
        return results
