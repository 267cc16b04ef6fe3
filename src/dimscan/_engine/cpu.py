"""The back end that scores on this process's cores."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.jit import workers_for
from dimscan_kernels.scores.histogram_steps import MOST_BINS
from dimscan_kernels.scores.keys import KINDS
from dimscan_kernels.scores.layout import AUROC, METRICS, Columns, Request, Targets
from dimscan_kernels.scores.scan import SHARED_LENGTH, Scan, Scanner

from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix, NotFinite, Reading, as_index
from .._matrices.precision import working_type
from .._memory import MB, Budget
from .._progress import bar
from .._threads import thread_count
from .backend import Measured, result_bytes
from .packing import pack, share_a_sort
from .thresholds import thresholds

_MODEST_SCRATCH = 128 * MB


def least_memory(matrix: Matrix, label_columns: int) -> tuple[int, int]:
    """What `scan` needs whatever the classes are, and a margin that does for a few dozen of them."""
    cells, dims = matrix.shape
    least = matrix.least_room() + matrix.longest * (matrix.key_size + 4) + 4 * cells
    return least, (8 * label_columns + 12 * (label_columns > 1)) * cells + 3000 * dims * label_columns + MB


def plan(
    matrix: Matrix, targets: Targets, request: Request, n_bins: int, threads: int, results: int, budget: Budget
) -> tuple[Scan, int]:
    """The scan, and the bytes left for reading. Each thread gets a column if their scratch memory stays modest."""
    cells, dims = matrix.shape
    sharers = threads if matrix.values >= SHARED_LENGTH * dims else 1
    alone = Scan(targets, request, matrix.longest, n_bins, np.dtype(f"i{matrix.key_size}"), 1, sharers)
    # The labels exist as packed, and the allocator may still hold what they were encoded from.
    labels = 2 * sum(
        array.nbytes
        for array in (targets.items, targets.codes, targets.fields, targets.row_starts, targets.row_classes)
    )
    fixed = results + labels
    first_slot = alone.memory
    further_slot = alone._replace(slots=2).memory - first_slot
    least = fixed + first_slot + matrix.least_room()
    per_slot = further_slot + matrix.longest * matrix.key_size
    job = f"scoring {cells:,} cells x {dims:,} dimensions against {len(targets.sizes) - len(targets.cells):,} classes"
    allowed = budget.room(least, job, least + threads * per_slot + 64 * matrix.values)
    spare = min((allowed - least) // 2, max(matrix.values * matrix.key_size // 2, _MODEST_SCRATCH))
    slots = min(threads, dims, 1 + spare // per_slot)
    slots = 1 if slots < sharers else slots
    return alone._replace(slots=slots), allowed - fixed - first_slot - (slots - 1) * further_slot


def scan(
    matrix: Matrix, targets: Sequence[Target], method: Method, resources: Resources, budget: Budget
) -> list[Measured]:
    found: dict[int, Measured] = {}
    for group in share_a_sort(targets):
        found |= zip(group, _scan(matrix, [targets[i] for i in group], method, resources, budget), strict=True)
    return [found[i] for i in range(len(targets))]


def _scan(
    matrix: Matrix, own: Sequence[Target], method: Method, resources: Resources, budget: Budget
) -> list[Measured]:
    targets, n_bins = pack(own), np.full(matrix.shape[1], method.n_bins, np.int64)
    smi, spn, bmmi = (metric in method.metrics for metric in ("SMI", "SPN", "BMMI"))
    plain = isinstance(matrix, DenseMatrix) and not len(targets.row_starts) and method.binning == "uniform"
    small = n_bins.max() <= MOST_BINS and n_bins.max() * len(targets.sizes) <= max(matrix.shape[0], 4096)
    sort = not (plain and small and method.metrics == ("SMI",) and not method.directions)
    request = Request(smi, spn, bmmi, quantile=method.binning == "quantile", sort=sort, signs=method.signs)
    threads = workers_for(matrix.values, thread_count(resources.n_threads))
    scan, room = plan(matrix, targets, request, int(n_bins.max()), threads, result_bytes(matrix, own, method), budget)
    shape = (matrix.shape[1], request.signs, len(targets.sizes))
    scores: Array
    cuts: Array
    scores, cuts = np.empty((len(METRICS), *shape)), np.full(shape, np.nan)
    scanner, key_type = None, None
    scored = None if targets.used == matrix.shape[0] else targets.items != np.iinfo(targets.items.dtype).max
    blocks = matrix.blocks(Reading(room, scan.slots, threads, resources.progress, scored))
    with closing(blocks), bar("scoring", matrix.shape[1], resources.progress) as advance:
        for places, precision, bits, starts, rows in blocks:
            if scanner is None or bits.dtype != key_type:
                scanner, key_type = None, bits.dtype  # the old scratch goes before the new comes
                scanner = Scanner(scan._replace(key_type=key_type))
            at, rows = as_index(places), np.zeros(0, np.uint32) if rows is None else rows
            results = scanner.scan(Columns(bits, starts, rows, n_bins[at], KINDS[working_type(precision).name]))
            if results.not_finite.any():
                raise NotFinite
            scores[:, at] = results.scores.reshape(len(METRICS), -1, *shape[1:])
            if request.bmmi:
                found = thresholds(results.beside_cut, precision, request.signs)
                cuts = cuts.astype(np.result_type(cuts, found), copy=False)
                cuts[at] = found.reshape(-1, *shape[1:])
            advance(len(places))
            del bits, rows
    scores, cuts = scores.reshape(len(METRICS), -1, shape[2]), cuts.reshape(-1, shape[2])
    spans = [slice(start, start + len(t.classes)) for start, t in zip(targets.class_starts, own, strict=False)]
    return [
        Measured(
            {metric: scores[METRICS.index(metric), :, span].copy() for metric in method.metrics},
            ~(scores[AUROC, :, span] < 0.5),
            cuts[:, span].copy() if bmmi else None,
        )
        for span in spans
    ]
