"""The back end that scores on this process's cores."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.order.keys import KINDS
from dimscan_kernels.order.sorting import Values
from dimscan_kernels.runtime.threads import workers_for
from dimscan_kernels.scan import BlockResult, Workload
from dimscan_kernels.scratch import Scratch

from .._core.metrics import METRICS
from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.matrix import Block, Matrix, NotFinite, Reading, as_index
from .._matrices.precision import precision_of, working_type
from .._memory import Budget
from .._progress import bar
from .._threads import thread_count
from .backend import Measured, result_bytes
from .packing import pack
from .plan import measure_of, plan
from .thresholds import thresholds


class _Collected:
    """One target's results, block by block."""

    def __init__(self, dims: int, classes: int, method: Method, with_thresholds: bool) -> None:
        shape, self._classes = (dims, method.signs, classes), classes
        self._scores, self._rising = np.empty((len(method.metrics), *shape)), np.empty(shape, bool)
        self._thresholds: Array | None = np.empty(shape) if with_thresholds else None

    def add(self, block: Block, result: BlockResult) -> None:
        places, own = as_index(block.places), slice(self._classes)  # the last class is the cells in no other
        self._scores[:, places], self._rising[places] = result.scores[..., own], result.rising[..., own]
        if self._thresholds is not None:
            found = thresholds(result.beside_cut[..., own], block.precision)
            self._thresholds = self._thresholds.astype(np.result_type(self._thresholds, found), copy=False)
            self._thresholds[places] = found

    def measured(self, method: Method) -> Measured:
        shape = -1, self._classes
        scores = {metric: own.reshape(shape) for metric, own in zip(method.metrics, self._scores, strict=True)}
        cuts = None if self._thresholds is None else self._thresholds.reshape(shape)
        return Measured(scores, self._rising.reshape(shape), cuts)


def workload(targets: Sequence[Target], method: Method) -> Workload:
    metrics = [METRICS[name] for name in method.metrics]
    return Workload(
        *pack(targets),
        measures=list(map(measure_of, method.metrics)),
        binning=method.binning if any(metric.needs_bins for metric in metrics) else None,
        thresholds=any(metric.has_thresholds for metric in metrics),
        split_signs=method.split_signs,
    )


def scan(
    matrix: Matrix, targets: Sequence[Target], method: Method, resources: Resources, budget: Budget
) -> list[Measured]:
    work, (cells, dims), threads = workload(targets, method), matrix.shape, thread_count(resources.n_threads)
    workers, items = workers_for(matrix.values, threads), work.cargo.items
    most_bins = max(method.n_bins) if isinstance(method.n_bins, tuple) else method.n_bins
    extent = work.extent(matrix.longest, most_bins, np.dtype(f"i{matrix.key_size}"))
    route, slots, sharers, parts, room = plan(
        matrix, work, extent, method, workers, result_bytes(matrix, targets, method), budget
    )
    collected = [_Collected(dims, len(target.classes), method, work.thresholds) for target in targets]
    n_bins, scanner, key_type = np.full(dims, method.n_bins, np.int64), None, None
    scored = None if work.cargo.used == cells else items != np.iinfo(items.dtype).max
    blocks = matrix.blocks(Reading(room, slots, workers, resources.progress, scored))
    with closing(blocks), bar("scoring", dims, resources.progress) as advance:
        for block in blocks:
            if scanner is None or block.bits.dtype != key_type:
                scanner, key_type = None, block.bits.dtype  # the old scratch goes before the new comes
                scanner = route(extent._replace(key_type=key_type), Scratch(slots, parts))
            values = Values(block.bits, block.starts, KINDS[precision_of(working_type(block.precision))])
            results = scanner.scan(
                work, values, block.rows, n_bins[as_index(block.places)], slots, sharers, parts, threads
            )
            if results is None:
                raise NotFinite
            for own, result in zip(collected, results, strict=True):
                own.add(block, result)
            advance(len(block.places))
            del block, values, results  # before the next block is read
    return [own.measured(method) for own in collected]
