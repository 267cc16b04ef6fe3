"""Feed rows of evidence through the passes, a block of lanes at a time."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, plain, read_only
from ..compiling import helper, inline, kernel, prange
from ..simd.lanes import WIDTH, lanes_less, load, maximum, repeat
from ..simd.scalars import borrowed, least, local_array, wide
from ..threads import using_threads
from .layout import CORRECTED, LOG_ODDS, NEEDS_CARE, Correction, Program, Work
from .passes import run_block

_TASK_ROWS = 256
_ALIGNMENT = 64
_GAP = 33  # rows between two threads' memory: over a page, which is as far as the hardware prefetches
_HUGE = 1e300


class _Floats(NamedTuple):
    """A matrix of either type, with no rows in the other. So the passes are compiled once for all evidence."""

    single: Array
    double: Array

    @classmethod
    def of(cls, matrix: Array | None) -> "_Floats":
        def or_empty(dtype: type) -> Array:
            return matrix if matrix is not None and matrix.dtype == dtype else np.empty((0, 0), dtype)

        return cls(or_empty(np.float32), or_empty(np.float64))


class _Rows(NamedTuple):
    y: Array
    per_task: int
    leave_one_out: bool
    log_odds: Array
    corrected: Array
    suspect: Array  # set if the evidence may hold infinity


@kernel
def weigh_rows(
    evidence: _Floats, rows: _Rows, program: Program, correction: Correction, memory: Work, weights: _Floats
) -> None:
    """Each thread has its own `memory`, and they take turns at a few rows."""
    for thread in prange(len(memory.odds)):
        _weigh_turns(wide(thread), evidence, rows, program, correction, memory, weights)


@inline
def _read_row(matrix: Array, row: int, lanes: Array, lane: int) -> None:
    for j in range(matrix.shape[1]):
        lanes[j, lane] = matrix[row, j]


@inline
def _write_row(matrix: Array, row: int, lanes: Array, lane: int) -> None:
    for j in range(matrix.shape[1]):
        matrix[row, j] = lanes[j, lane]


@helper
def _read_block(evidence: _Floats, rows: _Rows, numbers: Array, lanes: Array, columns: int) -> None:
    """Give each lane one of the rows that have these numbers. The last row also fills any lanes that are left."""
    for lane in range(WIDTH):
        row = numbers[least(lane, len(numbers) - 1)]
        _read_row(evidence.single, row, lanes, lane)
        _read_row(evidence.double, row, lanes, lane)
        lanes[columns, lane] = rows.y[row]
    largest = repeat(0.0)
    for j in range(columns):
        largest = maximum(load(lanes, j) * load(lanes, j), largest)
    if lanes_less(_HUGE, largest):
        rows.suspect[0] = True


@inline
def _weigh_turns(
    thread: int,
    evidence: _Floats,
    rows: _Rows,
    program: Program,
    correction: Correction,
    memory: Work,
    weights: _Floats,
) -> None:
    evidence, rows, program, memory, weights = borrowed((evidence, rows, program, memory, weights))
    work = Work(
        memory.evidence[thread],
        memory.centred[thread],
        memory.odds[thread],
        memory.values[thread],
        memory.leaves[thread],
        memory.before[thread],
        memory.flows[thread],
        memory.sums[thread],
        memory.inputs[thread],
    )
    numbers = local_array(_TASK_ROWS, np.uint64)
    for start in range(thread * rows.per_task, len(rows.y), len(memory.odds) * rows.per_task):
        count = least(rows.per_task, len(rows.y) - start)
        for i in range(count):
            numbers[i] = start + i
        # Rows are set aside for the careful route one by one, so no row's result depends on its neighbours.
        for careful in (False, True):
            set_aside = 0
            for first in range(0, count, WIDTH):
                _read_block(evidence, rows, numbers[first:count], work.evidence, len(program.centres))
                run_block(careful, rows.leave_one_out, program, correction, work)
                for lane in range(least(WIDTH, count - first)):
                    row = numbers[first + lane]
                    if work.odds[NEEDS_CARE, lane]:
                        numbers[set_aside] = row
                        set_aside += 1
                        continue
                    rows.log_odds[row] = work.odds[LOG_ODDS, lane]
                    rows.corrected[row] = work.odds[CORRECTED, lane]
                    _write_row(weights.single, row, work.evidence, lane)
                    _write_row(weights.double, row, work.evidence, lane)
            count = set_aside


def _work(program: Program, workers: int) -> Work:
    columns = len(program.centres)
    leaves = len(program.kinds)
    factors = len(program.derivatives)
    rows = {
        "evidence": columns + 1,
        "centred": columns,
        "odds": 4,
        "values": program.n_values,
        "leaves": leaves,
        "before": leaves,
        "flows": 2 * factors,
        "sums": 2 * columns,
        "inputs": program.widest + 2,
    }
    rows = {name: count + _GAP * (workers > 1) for name, count in rows.items()}
    memory = np.empty(workers * sum(rows.values()) * WIDTH + _ALIGNMENT)
    start = -memory.ctypes.data % _ALIGNMENT // memory.itemsize
    fields = {}
    for name, count in rows.items():
        fields[name] = memory[start : start + workers * count * WIDTH].reshape(workers, count, WIDTH)
        start += fields[name].size
    return Work(**fields)


class Evaluator:
    """Runs a program on batch after batch of rows, in scratch memory that does not depend on their number."""

    def __init__(self, program: Program, correction: Correction, workers: int, *, leave_one_out: bool) -> None:
        fields: list[Any] = [plain(field) if isinstance(field, np.ndarray) else field for field in program]
        self._program = Program(*fields)
        self._correction = Correction(*map(float, correction))
        self._workers = workers
        self._leave_one_out = leave_one_out
        self._memory = _work(program, workers)

    def run(self, evidence: Array, y: Array, weights: Array | None) -> tuple[Array, Array, bool]:
        """Return each row's log-odds of Y = y, plain and corrected, and fill in its leave-one-out `weights`.

        `evidence` is float32 or float64. The last result is whether it may hold infinity, which makes the others void.
        """
        count = len(evidence)
        per_task = min(_TASK_ROWS, WIDTH * (count // (4 * self._workers * WIDTH) + 1))
        outputs = np.empty(count), np.empty(count), np.zeros(1, np.bool_)
        rows = _Rows(np.array(y, np.float64), per_task, self._leave_one_out, *outputs)
        given = _Floats(*map(read_only, _Floats.of(evidence)))
        with using_threads(self._workers):
            weigh_rows(given, rows, self._program, self._correction, self._memory, _Floats.of(weights))
        return rows.log_odds, rows.corrected, bool(rows.suspect[0])
