"""The back end that scores on this process's cores."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.order.keys import KINDS
from dimscan_kernels.order.sorting import Values
from dimscan_kernels.runtime.threads import workers_for
from dimscan_kernels.scratch import Scratch
from dimscan_kernels.workload import BlockResult, Workload

from .._core.metrics import METRICS, strength
from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.matrix import Block, Matrix, NotFinite, Reading, as_array, as_index
from .._matrices.precision import precision_of, working_type
from .._memory import Budget
from .._progress import bar
from .._results.leaders import Leaders, leaders_for
from .._threads import thread_count
from .backend import Measured, columns_at_once, result_bytes
from .packing import pack
from .plan import measure_of, plan
from .thresholds import thresholds


class _Collected:
    """One target's results, block by block. Every array has the axes (column, sign) first."""

    def __init__(self, dims: int, target: Target, metrics: Sequence[str]) -> None:
        self._dims, self._classes, self._metrics, self._arrays = dims, len(target.classes), metrics, dict[str, Array]()

    def add(self, block: Block, result: BlockResult) -> None:
        own = slice(self._classes)  # the last class is the cells in no other
        found = {"scores": result.scores[..., own].transpose(1, 2, 0, 3), "crowded": result.crowded}
        if len(result.halves):
            found["halves"] = result.halves[..., own].transpose(3, 4, 2, 0, 1, 5)
        if len(result.beside_cut):
            found["thresholds"] = thresholds(result.beside_cut[..., own], block.precision)
        if len(block.places) == self._dims:
            self._arrays = found
            return
        for name, values in found.items():
            if name not in self._arrays:
                self._arrays[name] = np.empty((self._dims, *values.shape[1:]), values.dtype)
            elif values.dtype == object:  # the thresholds of large integers
                self._arrays[name] = self._arrays[name].astype(object, copy=False)
            self._arrays[name][as_index(block.places)] = values

    def measured(self) -> Measured:
        arrays = {name: values.reshape(-1, *values.shape[2:]) for name, values in self._arrays.items()}
        scores, halves, metrics = arrays["scores"], arrays.get("halves"), self._metrics
        return Measured(
            {metric: np.ascontiguousarray(scores[:, i]) for i, metric in enumerate(metrics)},
            {} if halves is None else {metric: halves[:, i] for i, metric in enumerate(metrics)},
            np.ascontiguousarray(scores[:, -1]) if scores.shape[1] > len(metrics) else None,
            arrays.get("thresholds"),
            arrays["crowded"],
        )


class _Leading:
    """A shuffle's results, of which only the leaders are kept."""

    def __init__(self, target: Target, metrics: Sequence[str]) -> None:
        self._kept, self._metrics, self._parts = leaders_for(target.shuffled_classes), metrics, list[Leaders]()

    def add(self, block: Block, result: BlockResult) -> None:
        _, _, signs, classes = result.scores.shape
        scores = (own.reshape(-1, classes).T[:-1] for own in result.scores)
        strengths = np.array(list(map(strength, self._metrics, scores)))
        dims = (as_array(block.places)[:, None] * signs + np.arange(signs)).astype(np.int32).ravel()
        self._parts.append(Leaders(strengths, np.broadcast_to(dims, strengths.shape)))
        if sum(part.dims.shape[2] for part in self._parts) > 2 * self._kept:
            self._parts = [Leaders.among(self._parts, self._kept)]

    def measured(self) -> Measured:
        return Measured({}, {}, None, None, None, Leaders.among(self._parts, self._kept))


def _narrow(block: Block, most: int) -> Iterator[Block]:
    """The block in parts of at most so many columns."""
    for first in range(0, len(block.places), most):
        yield block._replace(places=block.places[first : first + most], starts=block.starts[first : first + most + 1])


def workload(targets: Sequence[Target], method: Method) -> Workload:
    metrics = [METRICS[name] for name in method.metrics]
    return Workload(
        *pack(targets, method.directions),
        measures=list(map(measure_of, method.metrics)),
        binning=method.binning if any(metric.needs_bins for metric in metrics) else None,
        thresholds=any(metric.has_thresholds for metric in metrics),
        split_signs=method.split_signs,
    )


def scan(
    matrix: Matrix, targets: Sequence[Target], method: Method, resources: Resources, budget: Budget
) -> list[Measured]:
    work, (cells, dims), threads = workload(targets, method), matrix.shape, thread_count(resources.n_threads)
    most_bins = max(method.n_bins) if isinstance(method.n_bins, tuple) else method.n_bins
    extent = work.extent(matrix.longest, most_bins, np.dtype(f"i{matrix.key_size}"))
    route, sharing, room = plan(matrix, work, extent, method, threads, result_bytes(matrix, targets, method), budget)
    collected = [
        _Leading(target, method.metrics) if target.shuffled_classes else _Collected(dims, target, method.metrics)
        for target in targets
    ]
    at_once = -(-columns_at_once(targets, method) // sharing.slots) * sharing.slots
    n_bins, items, scanner, key_type = np.full(dims, method.n_bins, np.int64), work.cargo.items, None, None
    scored = None if work.cargo.used == cells else items != np.iinfo(items.dtype).max
    blocks = matrix.blocks(
        Reading(room, sharing.slots, workers_for(matrix.values, threads), resources.progress, scored)
    )
    with closing(blocks), bar("scoring", dims, resources.progress) as advance:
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
                for own, result in zip(collected, results, strict=True):
                    own.add(part, result)
                advance(len(part.places))
                del part, values, results, result
            del block  # before the next is read
    return [own.measured() for own in collected]
