"""The back end that scores on this process's cores."""

from collections.abc import Sequence

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.workload import BlockResult, Workload

from .._core.metrics import METRICS, strength
from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.matrix import Block, Matrix, as_array, as_index
from .._memory import Budget
from .._results.top_dims import TopDims, n_top_dims
from .._threads import thread_count
from .feeding import feed
from .measured import Measured, columns_at_once, result_bytes
from .packing import pack
from .plan import measure_of, plan, route_for
from .thresholds import thresholds


class _Collected:
    """One target's results, block by block. Every array has the axes (column, sign) first."""

    def __init__(self, dims: int, target: Target, metrics: Sequence[str]) -> None:
        self._dims = dims
        self._classes = len(target.classes)
        self._metrics = metrics
        self._arrays = dict[str, Array]()

    def add(self, block: Block, result: BlockResult) -> None:
        named = slice(self._classes)  # the last class is the cells in no other
        found = {"scores": result.scores[..., named].transpose(2, 0, 1, 3), "crowded": result.crowded.T}
        if len(result.halves):
            found["halves"] = result.halves[..., named].transpose(4, 2, 3, 0, 1, 5)
        if len(result.beside_cut):
            beside_cut = result.beside_cut[..., named].transpose(1, 2, 0, 3)
            found["thresholds"] = thresholds(beside_cut, block.precision)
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
        scores = arrays["scores"]
        halves = arrays.get("halves")
        metrics = self._metrics
        return Measured(
            {metric: np.ascontiguousarray(scores[:, i]) for i, metric in enumerate(metrics)},
            {} if halves is None else {metric: halves[:, i] for i, metric in enumerate(metrics)},
            np.ascontiguousarray(scores[:, -1]) if scores.shape[1] > len(metrics) else None,
            arrays.get("thresholds"),
            arrays["crowded"],
        )


class _CollectedTopDims:
    """A shuffle's results, of which only the strongest dimensions are kept."""

    def __init__(self, target: Target, metrics: Sequence[str], vanished: Array) -> None:
        self._kept = n_top_dims(target.shuffled_classes)
        self._metrics = metrics
        self._vanished = vanished
        self._parts = list[TopDims]()

    def add(self, block: Block, result: BlockResult) -> None:
        signs, metrics, _, classes = result.scores.shape
        scores = result.scores.transpose(1, 3, 2, 0).reshape(metrics, classes, -1)[:, :-1]
        strengths = np.array(list(map(strength, self._metrics, scores)))
        dims = (as_array(block.places)[:, None] * signs + np.arange(signs)).astype(np.int32).ravel()
        if len(self._vanished):
            strengths = strengths[..., ~self._vanished[dims]]
            dims = dims[~self._vanished[dims]]
        self._parts.append(TopDims.of(strengths, dims))
        if sum(part.dims.shape[2] for part in self._parts) > 2 * self._kept:
            self._parts = [TopDims.among(self._parts, self._kept)]

    def measured(self) -> Measured:
        return Measured({}, {}, None, None, None, TopDims.among(self._parts, self._kept))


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
    work = workload(targets, method)
    dims = matrix.shape[1]
    threads = thread_count(resources.n_threads)
    extent = work.extent(matrix.longest, method.most_bins, np.dtype(f"i{matrix.key_size}"), matrix.values)
    # The labels exist as packed, and the allocator may still hold what they were encoded from.
    matrices = (array for column in work.label_columns for array in column.membership or ())
    held = (
        result_bytes(matrix, targets, method) + 2 * work.payload.items.nbytes + sum(array.nbytes for array in matrices)
    )
    classes = sum(len(target.classes) for target in targets if not target.shuffled_classes)
    chosen = plan(
        matrix, route_for(matrix, work, extent, method), extent, threads, held, f"{classes:,} classes", budget
    )
    vanished = np.array(method.vanished, bool)
    collected = [
        _CollectedTopDims(target, method.metrics, vanished)
        if target.shuffled_classes
        else _Collected(dims, target, method.metrics)
        for target in targets
    ]

    def collect(block: Block, results: list[BlockResult]) -> None:
        for collector, result in zip(collected, results, strict=True):
            collector.add(block, result)

    feed(matrix, work, chosen, method, columns_at_once(targets, method), resources.progress, collect)
    return [collector.measured() for collector in collected]
