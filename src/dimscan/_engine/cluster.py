"""Spread blocks of columns over a Dask `distributed` cluster. Each task runs the local engine on one thread."""

import uuid
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import dask
import distributed
import numpy as np
from dask.base import tokenize

from dimscan_kernels.jit import Array
from dimscan_kernels.scores.layout import Request, Targets

from .._inputs.containers import as_matrix
from .._inputs.matrix import Matrix
from .._memory import MB, budget
from .._progress import bar
from .local import Raw, result_bytes, scan_matrix
from .options import Resources

_DASK_BLOCK = 256 * MB
_SHARE_OF_WORKER = 0.5  # workers start to spill their own data at 0.6


def _hold(parcel: "_Parcel") -> "_Parcel":
    return parcel


class _Parcel:
    """Hides a value from Dask, which would search a tuple for tasks and hash a matrix."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _score_block(block: Any, targets: _Parcel, request: _Parcel, n_bins: Array, resources: Resources) -> _Parcel:
    worker, max_memory = distributed.get_worker(), resources.max_memory
    if max_memory is None and worker.memory_manager.memory_limit:
        max_memory = int(_SHARE_OF_WORKER * worker.memory_manager.memory_limit / worker.state.nthreads)
    matrix = as_matrix(block.content if isinstance(block, _Parcel) else block)
    # Dask already runs one task on each of a worker's threads.
    own = Resources(resources.n_threads or 1, max_memory, progress=False)
    return _Parcel(scan_matrix(matrix, targets.content, request.content, n_bins, own))


class ClusterRunner:
    def __init__(self, client: Any, resources: Resources, embeddings: int) -> None:
        self._client, self._resources = client, resources
        self._blocks = -(-max(sum(client.nthreads().values()), 1) // embeddings)
        self._sent: dict[str, Any] = {}

    def _send(self, targets: Targets) -> Any:
        """As a task and not as scattered data, which would be lost with its worker."""
        token = tokenize(tuple(targets))
        if token not in self._sent:
            self._sent[token] = self._client.submit(_hold, _Parcel(targets), key=f"dimscan-labels-{uuid.uuid4().hex}")
        return self._sent[token]

    def submit(self, matrix: Matrix, targets: Targets, request: Request, n_bins: Array) -> Callable[[], Raw]:
        dims, needed = matrix.shape[1], result_bytes(matrix.shape[1], targets, request)
        budget(None, needed, needed, "the result")
        count = self._blocks
        if matrix.dask_array is not None:
            count = max(count, -(-matrix.values * matrix.key_size // _DASK_BLOCK))
        bounds = [dims * i // min(count, dims) for i in range(min(count, dims) + 1)]
        if matrix.dask_array is None:
            blocks = [_Parcel(matrix.columns(start, stop)) for start, stop in pairwise(bounds)]
        else:
            blocks = list(matrix.dask_array.rechunk((-1, tuple(np.diff(bounds).tolist()))).to_delayed().ravel())
        labels, score = self._send(targets), dask.delayed(_score_block, pure=False)
        futures = self._client.compute(
            [
                score(block, labels, _Parcel(request), n_bins[start:stop], self._resources)
                for block, (start, stop) in zip(blocks, pairwise(bounds), strict=True)
            ]
        )
        return lambda: self._gather(futures, bounds)

    def _gather(self, futures: list[Any], bounds: list[int]) -> Raw:
        parts: list[Raw] = []
        try:
            with bar("scoring", len(futures), self._resources.progress) as advance:
                for future, start in zip(futures, bounds, strict=False):
                    part = future.result().content
                    if part.not_finite:
                        return Raw(part.scores, part.thresholds, (start + part.not_finite[0], part.not_finite[1]))
                    parts.append(part)
                    advance(1)
        finally:
            self._client.cancel(futures)
        return Raw(np.hstack([part.scores for part in parts]), np.vstack([part.thresholds for part in parts]))
