"""Run a planned route over a matrix, block by block."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from dimscan_kernels.factor_scan import FactorWorkload
from dimscan_kernels.order.keys import KINDS
from dimscan_kernels.order.sorting import Values
from dimscan_kernels.runtime.threads import workers_for
from dimscan_kernels.scratch import Scratch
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
    (cells, dims), (route, extent, sharing, room) = matrix.shape, plan
    at_once = -(-at_once // sharing.slots) * sharing.slots
    n_bins, items, scanner, key_type = np.full(dims, method.n_bins, np.int64), work.cargo.items, None, None
    scored = None if work.cargo.used == cells else items != np.iinfo(items.dtype).max
    blocks = matrix.blocks(Reading(room, sharing.slots, workers_for(matrix.values, sharing.threads), progress, scored))
    with closing(blocks), reading_with(sharing.threads), bar("scoring", dims, progress) as advance:
        for block in blocks:
            if scanner is None or block.bits.dtype != key_type:
                scanner, key_type = None, block.bits.dtype  # the old scratch goes before the new comes
                scanner = route(extent._replace(key_type=key_type), Scratch(sharing.slots, sharing.parts))
            kind = KINDS[precision_of(working_type(block.precision))]
            for part in _narrow(block, at_once):
                values = Values(part.bits, part.starts, kind)
                results = scanner.scan(work, values, part.rows, n_bins[as_index(part.places)], sharing)
                if results is None:
                    raise NotFinite
                collect(part, results)
                advance(len(part.places))
                del part, values, results
            del block  # before the next is read
