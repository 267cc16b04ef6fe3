"""Spread blocks of columns over a Dask `distributed` cluster. Each task runs a back end on one thread."""

import uuid
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import dask
import distributed
from dask.base import tokenize

from .._allocator import plain_allocator
from .._core.options import Resources
from .._matrices.matrix import Matrix
from .._memory import MB, Budget
from .._progress import bar
from .._sources.arrays import as_matrix
from .backend import Backend, Found, Labels, Sendable, Settings

_DASK_BLOCK = 256 * MB
_SHARE_OF_WORKER = 0.5  # workers start to spill their own data at 0.6
_THREADS_TO_COME = 32  # assumed of a cluster that has no workers yet: an adaptive one grows with the tasks that wait


def _hold(parcel: "_Parcel") -> "_Parcel":
    return parcel


class _Parcel:
    """Hides a value from Dask, which would search a tuple for tasks and hash a matrix."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _score_block(block: Any, targets: _Parcel, work: _Parcel) -> _Parcel:
    scan, method, resources = work.content
    worker = distributed.get_worker()
    limit = resources.max_memory
    if limit is None and worker.memory_manager.memory_limit:
        limit = int(_SHARE_OF_WORKER * worker.memory_manager.memory_limit / worker.state.nthreads)
    budget = Budget(limit)
    budget.hold(sum(target.nbytes for target in targets.content), "receiving the labels")
    matrix = block.content if isinstance(block, _Parcel) else as_matrix(block, budget)
    # Dask already runs one task on each of a worker's threads.
    task_resources = Resources(resources.n_threads or 1, limit, progress=False)
    with plain_allocator(limit):
        return _Parcel(scan(matrix, targets.content, method, task_resources, budget))


class Cluster:
    def __init__(self, client: Any, resources: Resources, embeddings: int) -> None:
        self._client = client
        self._resources = resources
        self._blocks = -(-(sum(client.nthreads().values()) or _THREADS_TO_COME) // embeddings)
        self._sent: dict[str, Any] = {}

    def _send(self, targets: Sequence[Sendable]) -> Any:
        """As a task and not as scattered data, which would be lost with its worker."""
        token = tokenize([target.identity for target in targets])
        if token not in self._sent:
            self._sent[token] = self._client.submit(_hold, _Parcel(targets), key=f"dimscan-labels-{uuid.uuid4().hex}")
        return self._sent[token]

    def submit(
        self,
        backend: Backend[Labels, Settings, Found],
        matrix: Matrix,
        targets: Sequence[Labels],
        method: Settings,
        budget: Budget,
    ) -> Callable[[], Found]:
        Budget().room(backend.result_bytes(matrix, targets, method), "the result")  # max_memory is for each task
        dims = matrix.shape[1]
        count = self._blocks
        lazy = matrix.dask_array
        count = min(count if lazy is None else max(count, -(-matrix.values * matrix.key_size // _DASK_BLOCK)), dims)
        spans = [range(*span) for span in pairwise(dims * i // count for i in range(count + 1))]
        if lazy is None:
            blocks = [_Parcel(matrix.take(span).portable()) for span in spans]
        else:
            blocks = list(lazy.rechunk((-1, tuple(map(len, spans)))).to_delayed().ravel())
        labels = self._send(targets)
        score = dask.delayed(_score_block, pure=False)
        tasks = []
        for block, span in zip(blocks, spans, strict=True):
            tasks.append(score(block, labels, _Parcel((backend.scan, method.for_columns(span), self._resources))))
        futures = self._client.compute(tasks)
        firsts = [span.start * method.signs for span in spans]
        return lambda: backend.join(targets, self._gather(futures), firsts)

    def _gather(self, futures: list[Any]) -> list[Any]:
        blocks = []
        try:
            with bar("scoring", len(futures), self._resources.progress) as advance:
                for future in futures:
                    blocks.append(future.result().content)
                    advance(1)
        finally:
            self._client.cancel(futures)
        return blocks
