"""Which route a matrix takes on the CPU, and how its threads and memory are shared out."""

from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from dimscan_kernels.batches import Capacity, Sharing
from dimscan_kernels.measures.binned_information import binned_information
from dimscan_kernels.scan import CountingScanner, SortingScanner
from dimscan_kernels.scanner import Scanner
from dimscan_kernels.scratch import ScratchMemory
from dimscan_kernels.tally.histogram import MOST_BINS
from dimscan_kernels.threads import workers_for
from dimscan_kernels.workload import Extent, Measure, Workload

from .._core.metrics import METRICS
from .._core.options import Method
from .._matrices.dense import DenseMatrix
from .._matrices.matrix import Matrix
from .._memory import MB, Budget

_MODEST_SCRATCH = 128 * MB
_SHARED_LENGTH = 100_000  # below this many values, a column is not worth the barriers between its kernels
_MOST_TURNS = 12
_BATCH_VALUES = 1 << 20  # for all threads together: enough that Python has a small share, and few enough for the cache
_BATCH_COLUMNS = 512  # for each thread, at most
_MODEST_BATCH = 16 * MB
_FEW_COUNTS = 4096
Route = type[Scanner[Any, Any]]


class Plan(NamedTuple):
    route: Route
    extent: Extent
    capacity: Capacity
    sharing: Sharing
    threads: int  # that the call has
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
    is_smi_alone = list(work.measures) == [binned_information] and work.binning == "uniform"
    if method.directions or work.split_signs or not is_smi_alone:
        return SortingScanner
    column, *others = work.label_columns
    cells = matrix.shape[0]
    plain = isinstance(matrix, DenseMatrix) and column.membership is None and not (others or column.halves)
    counts = extent.most_bins * len(column.whole.classes.sizes)
    small = extent.most_bins <= MOST_BINS and counts <= max(cells, _FEW_COUNTS)
    return CountingScanner if plain and small else SortingScanner


@lru_cache(maxsize=64)
def _scratch_bytes(route: Route, extent: Extent, capacity: Capacity) -> int:
    scratch = ScratchMemory(capacity, dry_run=True)
    route(extent, scratch)
    return scratch.nbytes


def _capacity(matrix: Matrix, threads: int, columns_each: int, parts: int) -> Capacity:
    """Room for each thread to take so many columns of average length, or one of the longest."""
    dims = matrix.shape[1]
    values_each = max(columns_each * -(-matrix.values // dims), matrix.longest)
    return Capacity(min(threads * columns_each, dims), min(threads * values_each, matrix.values), parts)


def parts_of_a_column(matrix: Matrix, threads: int) -> tuple[int, int]:
    """The threads that share a column which is scored alone, and its parts."""
    sharers = threads if matrix.values >= _SHARED_LENGTH * matrix.shape[1] else 1
    # Ties make some stretches of a column slower than others, so a few threads take turns at smaller parts.
    return sharers, max(sharers, min(matrix.longest // _SHARED_LENGTH, _MOST_TURNS)) if sharers > 1 else 1


def plan(matrix: Matrix, route: Route, extent: Extent, threads: int, held: int, against: str, budget: Budget) -> Plan:
    """Each thread gets columns if their scratch memory stays modest. `held` is the size of the labels and results."""
    cells, dims = matrix.shape
    workers = workers_for(matrix.values, threads)
    sharers, parts = parts_of_a_column(matrix, workers)

    def needed(side_by_side: int, columns_each: int) -> int:
        scratch = _scratch_bytes(route, extent, _capacity(matrix, side_by_side, columns_each, parts))
        return held + scratch + matrix.least_room() + (side_by_side - 1) * matrix.longest * matrix.key_size

    side_by_side = min(workers, dims)
    columns_each = min(max(_BATCH_VALUES * dims // max(side_by_side * matrix.values, 1), 1), _BATCH_COLUMNS)
    least = needed(1, 1)
    description = f"scoring {cells:,} cells x {dims:,} dimensions against {against}"
    allowed = budget.room(least, description, needed(side_by_side, columns_each) + 64 * matrix.values)
    matrix_bytes = matrix.values * matrix.key_size
    modest = least + min((allowed - least) // 2, max(matrix_bytes // 2, _MODEST_SCRATCH))
    while needed(side_by_side, 1) > modest:
        side_by_side -= 1
    if side_by_side < sharers:
        side_by_side = 1
    # Several columns for each thread only save calls. That is worth less memory than threads or fewer reads are.
    for_batches = min((allowed - least) // 16, max(matrix_bytes // 4, _MODEST_BATCH))
    while needed(side_by_side, columns_each) > needed(side_by_side, 1) + for_batches:
        columns_each = 2 * columns_each // 3
    capacity = _capacity(matrix, side_by_side, columns_each, parts)
    room = allowed - held - _scratch_bytes(route, extent, capacity)
    return Plan(route, extent, capacity, Sharing(side_by_side, sharers), threads, room)
