"""Whether a matrix is scored in this process or on a Dask cluster."""

from typing import Any

from .._core.options import Resources
from .._inputs.needs import MemoryForWork
from .._matrices.matrix import Matrix
from .backend import Here, Runner, client_for
from .plan import least_memory


def scoring_work(matrix: Matrix, label_columns: int, client: Any) -> MemoryForWork:
    """A cluster's workers have budgets of their own."""
    least, margin = (0, 0) if client_for(matrix, client) else least_memory(matrix, label_columns)
    return MemoryForWork(least, margin, "scoring {:,} cells x {:,} dimensions".format(*matrix.shape))


class Runners:
    """Of one call. Its embeddings share a cluster's runner, so that their labels are sent only once."""

    def __init__(self, client: Any, resources: Resources) -> None:
        self._client = client
        self._resources = resources
        self._clusters: dict[Any, Runner] = {}

    def for_matrix(self, matrix: Matrix, n_embeddings: int = 1) -> Runner:
        if (client := client_for(matrix, self._client)) is None:
            return Here(self._resources)
        from .cluster import Cluster

        if client not in self._clusters:
            self._clusters[client] = Cluster(client, self._resources, n_embeddings)
        return self._clusters[client]
