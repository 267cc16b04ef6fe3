"""Which route a matrix takes on the CPU, and how its threads and memory are shared out."""

from functools import cache, lru_cache
from importlib import import_module
from typing import NamedTuple

from dimscan_kernels.measures.measure import Measure
from dimscan_kernels.measures.smi import smi
from dimscan_kernels.runtime.threads import workers_for
from dimscan_kernels.scan import CountingScanner, Scanner, Sharing, SortingScanner
from dimscan_kernels.scratch import Scratch
from dimscan_kernels.tally.histogram import MOST_BINS
from dimscan_kernels.workload import Extent, Workload

from .._core.metrics import METRICS
from .._core.options import Method
from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix
from .._memory import MB, Budget

_MODEST_SCRATCH = 128 * MB
_SHARED_LENGTH = 100_000  # below this many values, a column is not worth the barriers between its stages
_MOST_TURNS = 12
_FEW_COUNTS = 4096


class Plan(NamedTuple):
    route: type[Scanner]
    sharing: Sharing
    room: int  # bytes that are left for reading


@cache
def measure_of(metric: str) -> Measure:
    name = METRICS[metric].kernel
    return getattr(import_module(f"dimscan_kernels.measures.{name}"), name)  # type: ignore[no-any-return]


def least_memory(matrix: Matrix, label_columns: int) -> tuple[int, int]:
    """What a scan needs whatever the classes are, and a margin that does for a few dozen of them."""
    cells, dims = matrix.shape
    least = matrix.least_room() + matrix.longest * (matrix.key_size + 4) + 4 * cells
    return least, (8 * label_columns + 16 * (label_columns > 1)) * cells + 3000 * dims * label_columns + MB


def _route(matrix: Matrix, work: Workload, extent: Extent, method: Method) -> type[Scanner]:
    """SMI alone can skip the sort, where nobody asks for directions and its table of counts is small."""
    if method.directions or list(work.measures) != [smi] or work.binning != "uniform" or work.split_signs:
        return SortingScanner
    (column, *others), cells = work.label_columns, matrix.shape[0]
    plain = isinstance(matrix, DenseMatrix) and column.membership is None and not (others or column.halves)
    small = extent.most_bins <= MOST_BINS and extent.most_bins * len(column.whole.classes.sizes) <= max(
        cells, _FEW_COUNTS
    )
    return CountingScanner if plain and small else SortingScanner


@lru_cache(maxsize=16)
def _sizes(route: type[Scanner], extent: Extent) -> Scratch:
    """A scratch of no rows, which still counts the bytes of one."""
    route(extent, scratch := Scratch(0, 0))
    return scratch


def plan(
    matrix: Matrix, work: Workload, extent: Extent, method: Method, threads: int, results: int, budget: Budget
) -> Plan:
    """Each thread gets a column if their scratch memory stays modest. `results` is the size of those."""
    (cells, dims), route = matrix.shape, _route(matrix, work, extent, method)
    sizes, compilers, threads = _sizes(route, extent), threads, workers_for(matrix.values, threads)
    sharers = threads if matrix.values >= _SHARED_LENGTH * dims else 1
    # Ties make some stretches of a column slower than others, so a few threads take turns at smaller parts.
    parts = max(sharers, min(extent.length // _SHARED_LENGTH, _MOST_TURNS)) if sharers > 1 else 1
    # The labels exist as packed, and the allocator may still hold what they were encoded from.
    matrices = (array for column in work.label_columns for array in column.membership or ())
    labels = 2 * work.cargo.items.nbytes + sum(array.nbytes for array in matrices)
    fixed = results + labels + sizes.slot_bytes + parts * sizes.part_bytes
    least, further = fixed + matrix.least_room(), sizes.slot_bytes + sizes.part_bytes
    per_slot = further + matrix.longest * matrix.key_size
    classes = sum(
        len(column.whole.classes.sizes) - 1
        for column in work.label_columns
        if column.in_detail or not method.directions
    )
    description = f"scoring {cells:,} cells x {dims:,} dimensions against {classes:,} classes"
    allowed = budget.room(least, description, least + threads * per_slot + 64 * matrix.values)
    spare = min((allowed - least) // 2, max(matrix.values * matrix.key_size // 2, _MODEST_SCRATCH))
    slots = min(threads, dims, 1 + spare // per_slot)
    slots = 1 if slots < sharers else slots
    return Plan(route, Sharing(slots, sharers, parts, compilers), allowed - fixed - (slots - 1) * further)
