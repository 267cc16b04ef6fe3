"""Run a planned route over a matrix, block by block."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from dimscan_kernels.factor_scan import FactorWorkload
from dimscan_kernels.order.keys import KINDS
from dimscan_kernels.order.sorting import NO_ROWS, Values
from dimscan_kernels.scratch import ScratchMemory
from dimscan_kernels.threads import workers_for
from dimscan_kernels.workload import Workload

from .._core.options import Binning
from .._matrices.matrix import Block, Matrix, NotFinite, Reading, as_index
from .._matrices.precision import precision_of, working_type
from .._progress import bar
from .._threads import reading_with
from .plan import Plan


def _narrow(block: Block, most: int) -> Iterator[Block]:
    """The block in parts of at most so many columns."""
    for first in range(0, len(block.places), most):
        yield block._replace(places=block.places[first : first + most], starts=block.starts[first : first + most + 1])


def feed(
    matrix: Matrix,
    work: Workload | FactorWorkload,
    plan: Plan,
    method: Binning,
    at_once: int,
    progress: bool | None,
    collect: Callable[[Block, list[Any]], None],
) -> None:
    """`collect` gets the results of `at_once` columns at a time, or of one for each thread."""
    cells, dims = matrix.shape
    side_by_side = plan.sharing.on_whole_columns
    at_once = -(-at_once // side_by_side) * side_by_side
    n_bins = np.full(dims, method.n_bins, np.int64)
    items = work.payload.items
    scored = None if work.payload.used == cells else items != np.iinfo(items.dtype).max
    blocks = matrix.blocks(Reading(plan.room, side_by_side, workers_for(matrix.values, plan.threads), progress, scored))
    scanner = key_type = None
    with closing(blocks), reading_with(plan.threads), bar("scoring", dims, progress) as advance:
        for block in blocks:
            if scanner is None or block.bits.dtype != key_type:
                scanner = None  # the old scratch goes before the new comes
                key_type = block.bits.dtype
                scanner = plan.route(plan.extent._replace(key_type=key_type), ScratchMemory(plan.capacity))
            kind = KINDS[precision_of(working_type(block.precision))]
            values = Values(block.bits, NO_ROWS if block.rows is None else block.rows, block.rows is not None, kind)
            for part in _narrow(block, at_once):
                results = scanner.scan(work, values, part.starts, n_bins[as_index(part.places)], plan.sharing)
                if results is None:
                    raise NotFinite
                collect(part, results)
                advance(len(part.places))
                del part, results
            del block, values  # before the next is read
