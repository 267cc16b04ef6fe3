"""Feed rows of evidence through the passes, a block of lanes at a time."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, plain
from ..runtime.driver import run_steps
from ..runtime.intrinsics import fail_if, least, local_array
from ..runtime.lanes import WIDTH, lanes_less, load, maximum, repeat
from ..runtime.stages import Schedule, Steps, Task, stage
from .layout import CORRECTED, LOG_ODDS, NEEDS_CARE, Correction, Program, Work
from .passes import run_block

_TASK_ROWS = 256
_ALIGNMENT = 64
_GAP = 33  # rows between two threads' memory: over a page, which is as far as the hardware prefetches
_HUGE = 1e300


class _Batch(NamedTuple):
    evidence: Array
    y: Array
    rows_per_task: int
    log_odds: Array
    corrected: Array
    suspect: Array  # set if the evidence may hold infinity


@stage
def _run_rows(
    task: Task,
    batch: _Batch,
    weights: Array | None,
    lanes_by_slot: Array,
    odds_by_slot: Array,
    fast: Steps,
    careful: Steps,
) -> None:
    """The passes have schedules of their own, so that they are compiled once for evidence of any type."""
    evidence, lanes, odds = batch.evidence, lanes_by_slot[task.slot], odds_by_slot[task.slot]
    rows, columns, start = local_array(_TASK_ROWS, np.uint64), evidence.shape[1], task.column * batch.rows_per_task
    count = least(batch.rows_per_task, len(evidence) - start)
    for i in range(count):
        rows[i] = start + i
    # Rows are set aside for the careful route one by one, so no row's result depends on its neighbours.
    for route in (fast, careful):
        set_aside = 0
        for first in range(0, count, WIDTH):
            for lane in range(WIDTH):
                row = rows[least(first + lane, count - 1)]
                for j in range(columns):
                    lanes[j, lane] = evidence[row, j]
                lanes[columns, lane] = batch.y[row]
            largest = repeat(0.0)
            for j in range(columns):
                largest = maximum(load(lanes, j) * load(lanes, j), largest)
            if lanes_less(_HUGE, largest):
                batch.suspect[0] = True
            fail_if(run_steps(route, task))
            for lane in range(least(WIDTH, count - first)):
                row = rows[first + lane]
                if odds[NEEDS_CARE, lane]:
                    rows[set_aside] = row
                    set_aside += 1
                    continue
                batch.log_odds[row], batch.corrected[row] = odds[LOG_ODDS, lane], odds[CORRECTED, lane]
                if weights is not None:
                    for j in range(columns):
                        weights[row, j] = lanes[j, lane]
        count = set_aside


def _work(program: Program, workers: int) -> Work:
    columns, leaves, factors = len(program.centres), len(program.kinds), len(program.derivatives)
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
    start, fields = -memory.ctypes.data % _ALIGNMENT // memory.itemsize, {}
    for name, count in rows.items():
        fields[name] = memory[start : start + workers * count * WIDTH].reshape(workers, count, WIDTH)
        start += fields[name].size
    return Work(**fields)


class Evaluator:
    """Runs a program on batch after batch of rows, in scratch memory that does not depend on their number."""

    def __init__(self, program: Program, correction: Correction, workers: int, *, leave_one_out: bool) -> None:
        program = Program(*(plain(field) if isinstance(field, np.ndarray) else field for field in program))  # type: ignore[arg-type]
        correction, self._workers, self._work = Correction(*map(float, correction)), workers, _work(program, workers)
        self._routes = [
            Schedule([run_block(careful, leave_one_out, program, correction, self._work)], workers)
            for careful in (False, True)
        ]

    def run(self, evidence: Array, y: Array, weights: Array | None) -> tuple[Array, Array, bool]:
        """Return each row's log-odds of Y = y, plain and corrected, and fill in its leave-one-out `weights`.

        `evidence` is float32 or float64. The last result is whether it may hold infinity, which makes the others void.
        """
        count, workers, (fast, careful) = len(evidence), self._workers, self._routes
        per_task = min(_TASK_ROWS, WIDTH * (count // (4 * workers * WIDTH) + 1))
        outputs = np.empty(count), np.empty(count), np.zeros(1, np.bool_)
        batch = _Batch(plain(evidence), np.array(y, np.float64), per_task, *outputs)
        call = _run_rows(batch, weights, self._work.evidence, self._work.odds, fast.steps, careful.steps)
        Schedule([call]).run(workers, range(-(-count // per_task)))
        return batch.log_odds, batch.corrected, bool(batch.suspect[0])
