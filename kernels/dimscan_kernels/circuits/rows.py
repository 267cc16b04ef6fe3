"""Feed rows of evidence through the passes, a block of lanes at a time."""

import numpy as np

from ..arrays import Array
from ..intrinsics import call_at, claim, frame, least, local_array
from ..jit import helper, kernel, prange, read_only
from ..lanes import WIDTH, lanes_less, load, maximum, repeat
from .layout import Correction, Program, Work
from .passes import CORRECTED, LOG_ODDS, NEEDS_CARE, run_block

_TASK_ROWS = 256
_NEXT_TASK, _ADDRESS, _TASK_SIZE, _INFINITE = range(4)
_ALIGNMENT = 64
_HUGE = 1e300


@helper
def _run_rows(
    job: Array,
    program: Program,
    correction: Correction,
    memory: Array,
    bounds: Array,
    evidence: Array,
    y: Array,
    odds: Array,
    weights: Array,
) -> None:
    work = Work(
        memory[: bounds[1]],
        memory[bounds[1] : bounds[2]],
        memory[bounds[2] : bounds[3]],
        memory[bounds[3] : bounds[4]],
        memory[bounds[4] : bounds[5]],
        memory[bounds[5] : bounds[6]],
        memory[bounds[6] : bounds[7]],
        memory[bounds[7] :],
    )
    rows, columns = local_array(_TASK_ROWS, np.uint64), evidence.shape[1]
    lanes, summary, shared = work.evidence, work.odds, frame((program, correction, work))
    while True:
        start = claim(job) * job[_TASK_SIZE]
        count = least(job[_TASK_SIZE], len(evidence) - start)
        if count <= 0:
            return
        for i in range(count):
            rows[i] = start + i
        # Rows are set aside for the careful route one by one, so no row's result depends on its neighbours.
        for route in range(2):
            set_aside = 0
            for first in range(0, count, WIDTH):
                for lane in range(WIDTH):
                    row = rows[least(first + lane, count - 1)]
                    for j in range(columns):
                        lanes[j, lane] = evidence[row, j]
                    lanes[columns, lane] = y[row]
                largest = repeat(0.0)
                for j in range(columns):
                    largest = maximum(load(lanes, j) * load(lanes, j), largest)
                if lanes_less(_HUGE, largest):
                    job[_INFINITE] = 1
                call_at(job[_ADDRESS], (route == 1, len(weights) > 0), shared)
                for lane in range(least(WIDTH, count - first)):
                    row = rows[first + lane]
                    if summary[NEEDS_CARE, lane]:
                        rows[set_aside] = row
                        set_aside += 1
                        continue
                    odds[0, row], odds[1, row] = summary[LOG_ODDS, lane], summary[CORRECTED, lane]
                    if len(weights):
                        for j in range(columns):
                            weights[row, j] = lanes[j, lane]
            count = set_aside


@kernel
def _run(
    workers: int,
    job: Array,
    program: Program,
    correction: Correction,
    memory: Array,
    bounds: Array,
    evidence: Array,
    y: Array,
    odds: Array,
    weights: Array,
) -> None:
    for worker in prange(workers):
        _run_rows(job, program, correction, memory[worker], bounds, evidence, y, odds, weights)


class Evaluator:
    """Runs a program on batch after batch of rows, in scratch memory that does not depend on their number."""

    def __init__(self, program: Program, correction: Correction, workers: int) -> None:
        self._program, self._correction, self._workers = program, correction, workers
        self._bounds = np.cumsum([0, *self._rows(program)])
        size = workers * int(self._bounds[-1]) * WIDTH
        memory = np.empty(size + _ALIGNMENT)
        skip = -memory.ctypes.data % _ALIGNMENT // memory.itemsize
        self._memory = memory[skip : skip + size].reshape(workers, -1, WIDTH)
        work = Work(*[self._memory[0]] * len(Work._fields))
        self._address = run_block.address(None, False, False, program, correction, work)

    @staticmethod
    def _rows(program: Program) -> list[int]:
        """The length of each field of `Work`."""
        columns, leaves, factors = len(program.fast_ranges), len(program.kinds), len(program.derivatives)
        return [columns + 1, 3, program.n_values, leaves, leaves, 3 * factors, 2 * columns, program.widest + 2]

    def run(self, evidence: Array, y: Array, weights: Array | None) -> tuple[Array, Array, bool]:
        """Return each row's log-odds of Y = y, plain and corrected, and fill in its leave-one-out `weights`.

        `evidence` is float32 or float64. The last result is whether it may hold infinity, which makes the others void.
        """
        odds = np.empty((2, len(evidence)))
        task_size = min(_TASK_ROWS, WIDTH * (len(evidence) // (4 * self._workers * WIDTH) + 1))
        job = np.array([0, self._address, task_size, 0], np.int64)
        weights = np.empty((0, 0), evidence.dtype) if weights is None else weights
        arrays = self._memory, self._bounds, read_only(evidence), np.array(y, np.float64), odds, weights
        _run(self._workers, job, self._program, self._correction, *arrays)
        return odds[0], odds[1], bool(job[_INFINITE])
