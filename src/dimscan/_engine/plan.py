"""Which route a matrix takes on the CPU, and how its threads and memory are shared out."""

from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from dimscan_kernels.measures.measure import Measure
from dimscan_kernels.measures.smi import smi
from dimscan_kernels.runtime.threads import workers_for
from dimscan_kernels.scan import CountingScanner, SortingScanner
from dimscan_kernels.scanner import Scanner, Sharing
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
Route = type[Scanner[Any, Any]]


class Plan(NamedTuple):
    route: Route
    extent: Extent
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


def route_for(matrix: Matrix, work: Workload, extent: Extent, method: Method) -> Route:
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
def _sizes(route: Route, extent: Extent) -> Scratch:
    """A scratch of no rows, which still counts the bytes of one."""
    route(extent, scratch := Scratch(0, 0))
    return scratch


def parts_of_a_column(matrix: Matrix, threads: int) -> tuple[int, int]:
    """The threads that share a column which is scored alone, and its parts."""
    sharers = threads if matrix.values >= _SHARED_LENGTH * matrix.shape[1] else 1
    # Ties make some stretches of a column slower than others, so a few threads take turns at smaller parts.
    return sharers, max(sharers, min(matrix.longest // _SHARED_LENGTH, _MOST_TURNS)) if sharers > 1 else 1


def plan(matrix: Matrix, route: Route, extent: Extent, threads: int, held: int, against: str, budget: Budget) -> Plan:
    """Each thread gets a column if their scratch memory stays modest. `held` is the size of the labels and results."""
    cells, dims = matrix.shape
    sizes, workers = _sizes(route, extent), workers_for(matrix.values, threads)
    sharers, parts = parts_of_a_column(matrix, workers)
    fixed = held + sizes.slot_bytes + parts * sizes.part_bytes
    least, further = fixed + matrix.least_room(), sizes.slot_bytes + sizes.part_bytes
    per_slot = further + matrix.longest * matrix.key_size
    description = f"scoring {cells:,} cells x {dims:,} dimensions against {against}"
    allowed = budget.room(least, description, least + workers * per_slot + 64 * matrix.values)
    spare = min((allowed - least) // 2, max(matrix.values * matrix.key_size // 2, _MODEST_SCRATCH))
    slots = min(workers, dims, 1 + spare // per_slot)
    slots = 1 if slots < sharers else slots
    return Plan(route, extent, Sharing(slots, sharers, parts, threads), allowed - fixed - (slots - 1) * further)
