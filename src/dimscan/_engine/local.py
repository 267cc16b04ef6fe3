"""Score a matrix in this process."""

from contextlib import closing
from typing import NamedTuple

import numpy as np

from dimscan_kernels.jit import Array, workers_for
from dimscan_kernels.scores.keys import KINDS
from dimscan_kernels.scores.layout import METRICS, Columns, Request, Targets
from dimscan_kernels.scores.scan import SHARED_LENGTH, Scan, Scanner

from .._inputs.matrix import Matrix, Reading
from .._inputs.precision import working_type
from .._memory import MB, budget
from .._progress import bar
from .options import Resources
from .thresholds import thresholds

# Per pair of dimension and class: the scores and threshold, and as much again while they are made and labelled.
_RESULT_BYTES = 2 * 8 * (len(METRICS) + 1)
_MODEST_SCRATCH = 128 * MB


class Raw(NamedTuple):
    """Unlabelled results, with the classes of all label columns side by side."""

    scores: Array  # (metrics, dimensions, classes)
    thresholds: Array  # (dimensions, classes)
    not_finite: tuple[int, int] | None = None  # the (column, label column) at which scoring stopped


def result_bytes(dims: int, targets: Targets, request: Request) -> int:
    return _RESULT_BYTES * dims * request.signs * len(targets.sizes)


def plan(
    matrix: Matrix, targets: Targets, request: Request, n_bins: int, threads: int, max_memory: int | None
) -> tuple[Scan, int]:
    """The scan, and the bytes left for reading. Each thread gets a column if their scratch memory stays modest."""
    cells, dims = matrix.shape
    sharers = threads if matrix.values >= SHARED_LENGTH * dims else 1
    alone = Scan(targets, request, matrix.longest, n_bins, np.dtype(f"i{matrix.key_size}"), 1, sharers)
    # The labels exist as given, encoded and packed.
    labels = 3 * sum(
        array.nbytes
        for array in (targets.items, targets.codes, targets.fields, targets.row_starts, targets.row_classes)
    )
    fixed = matrix.held + result_bytes(dims, targets, request) + labels
    first_slot = alone.memory
    further_slot = alone._replace(slots=2).memory - first_slot
    least = fixed + first_slot + matrix.least_room()
    per_slot = further_slot + matrix.longest * matrix.key_size
    job = f"scoring {cells:,} cells x {dims:,} dimensions against {len(targets.sizes) - len(targets.cells):,} classes"
    allowed = budget(max_memory, least, least + threads * per_slot + 64 * matrix.values, job)
    spare = min((allowed - least) // 2, max(matrix.values * matrix.key_size // 2, _MODEST_SCRATCH))
    slots = min(threads, dims, 1 + spare // per_slot)
    slots = 1 if slots < sharers else slots
    return alone._replace(slots=slots), allowed - fixed - first_slot - (slots - 1) * further_slot


def scan_matrix(matrix: Matrix, targets: Targets, request: Request, n_bins: Array, resources: Resources) -> Raw:
    threads = workers_for(matrix.values, resources.threads)
    scan, room = plan(matrix, targets, request, int(n_bins.max()), threads, resources.max_memory)
    shape = (matrix.shape[1] * request.signs, len(targets.sizes))
    scores, cuts = np.empty((len(METRICS), *shape)), np.full(shape, np.nan)
    scanner, key_type = None, None
    blocks = matrix.blocks(Reading(room, scan.slots, threads, resources.progress))
    with closing(blocks), bar("scoring", matrix.shape[1], resources.progress) as advance:
        for first, precision, bits, starts, rows in blocks:
            if scanner is None or bits.dtype != key_type:
                scanner, key_type = None, bits.dtype  # the old scratch goes before the new comes
                scanner = Scanner(scan._replace(key_type=key_type))
            last = first + len(starts) - 1
            results = scanner.scan(Columns(bits, starts, rows, n_bins[first:last], KINDS[working_type(precision).name]))
            if results.not_finite.any():
                column, target = np.argwhere(results.not_finite)[0]
                return Raw(scores[:, :0], cuts[:0], (first + int(column), int(target)))
            own = slice(first * request.signs, last * request.signs)
            scores[:, own] = results.scores
            if request.bmmi:
                found = thresholds(results.beside_cut, precision, request.signs)
                cuts = cuts.astype(np.result_type(cuts, found), copy=False)
                cuts[own] = found
            advance(last - first)
    return Raw(scores, cuts)
