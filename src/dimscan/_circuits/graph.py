"""A circuit as flat arrays of leaves and a list of operations, children before parents."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import LEAF_PARAMETERS


class Product(NamedTuple):
    out: int
    children: tuple[int, ...]
    origin: str


class Sums(NamedTuple):
    """Nodes out, out + 1, ...: weighted sums over `left`, or over all products of one of `left` and one of `right`."""

    out: int
    left: tuple[int, ...]
    right: tuple[int, ...]
    log_weights: Array  # (sums, left, right or 1)
    origin: str


class NotCompilable(ValueError):
    """A model that the one-pass method cannot take."""


class NotFactorised(NotCompilable):
    """A circuit that is not smooth or not decomposable."""


@dataclass(frozen=True)
class Graph:
    """Leaf i is node ~i, which is negative; the other nodes count from 0."""

    variables: Array
    kinds: Array
    parameters: Array
    tables: Array
    operations: list[Product | Sums]
    root: Array  # nodes, (channels, repetitions)

    def scopes(self) -> dict[int, int]:
        """Each node's variables, as bits. Refuses a circuit that is not smooth and decomposable."""
        bits = [1 << variable for variable in range(self.variables.max() + 1)]
        scopes = {~leaf: bits[variable] for leaf, variable in enumerate(self.variables.tolist())}

        def shared(nodes: tuple[int, ...], origin: str) -> int:
            scope = scopes[nodes[0]] if nodes else 0
            if any(scopes[node] != scope for node in nodes):
                raise NotFactorised(f"{origin} adds up children over different variables, so the circuit is not smooth")
            return scope

        for operation in self.operations:
            if isinstance(operation, Product):
                parts = [scopes[child] for child in operation.children]
                count = 1
            else:
                parts = [shared(side, operation.origin) for side in (operation.left, operation.right)]
                count = len(operation.log_weights)
            scope = 0
            for part in parts:
                if scope & part:
                    raise NotFactorised(
                        f"{operation.origin} multiplies children that share a variable, so it is not decomposable"
                    )
                scope |= part
            for node in range(operation.out, operation.out + count):
                scopes[node] = scope
        shared(tuple(self.root.ravel().tolist()), "the root")
        return scopes


class GraphBuilder:
    """Adds nodes an array at a time, and returns their numbers in the same shape."""

    def __init__(self) -> None:
        self._leaves: list[tuple[Array, Array, Array]] = []
        self._tables = [np.zeros(0)]
        self._operations: list[Product | Sums] = []
        self._n_leaves = self._n_nodes = self._n_table = 0

    def table(self, values: Array) -> Array:
        """Store values, and return where each run along the last axis begins."""
        starts = self._n_table + np.arange(0, values.size, values.shape[-1]).reshape(values.shape[:-1])
        self._tables.append(values.ravel())
        self._n_table += values.size
        return starts

    def leaves(self, kind: int, variables: Array, *parameters: Array | float) -> Array:
        """The arguments are broadcast together."""
        shape = np.broadcast(variables, *parameters).shape
        packed = np.zeros((*shape, LEAF_PARAMETERS + 1))
        for i, values in enumerate((variables, *parameters)):
            packed[..., i] = values
        packed = packed.reshape(-1, LEAF_PARAMETERS + 1)
        self._leaves.append((packed[:, 0].astype(np.int64), np.full(len(packed), kind, np.int64), packed[:, 1:]))
        self._n_leaves += len(packed)
        return ~np.arange(self._n_leaves - len(packed), self._n_leaves).reshape(shape)

    def products(self, children: Array, origin: str) -> Array:
        """One product over the last axis."""
        shape = children.shape[:-1]
        if children.shape[-1] == 1:
            return children.reshape(shape)
        first = self._n_nodes
        for row in children.reshape(int(np.prod(shape)), -1).tolist():
            self._operations.append(Product(self._n_nodes, tuple(row), origin))
            self._n_nodes += 1
        return np.arange(first, self._n_nodes).reshape(shape)

    def sums(self, left: Array, right: Array | None, log_weights: Array, origin: str) -> Array:
        """Children are (..., inputs) and weights (..., sums, all inputs); the result is (..., sums)."""
        if not (log_weights < np.inf).all():
            raise ValueError(f"{origin} has weights that are NaN or infinite")
        shape = left.shape[:-1]
        count = log_weights.shape[-2]
        first = self._n_nodes
        lefts = left.reshape(-1, left.shape[-1]).tolist()
        rights = [()] * len(lefts) if right is None else right.reshape(len(lefts), -1).tolist()
        weights = np.broadcast_to(log_weights, (*shape, *log_weights.shape[-2:])).reshape(
            len(lefts), count, left.shape[-1], -1
        )
        for i, (own_left, own_right) in enumerate(zip(lefts, rights, strict=True)):
            self._operations.append(Sums(self._n_nodes, tuple(own_left), tuple(own_right), weights[i], origin))
            self._n_nodes += count
        return np.arange(first, self._n_nodes).reshape(*shape, count)

    def finish(self, root: Array) -> Graph:
        variables, kinds, parameters = (np.concatenate(part) for part in zip(*self._leaves, strict=True))
        return Graph(variables, kinds, parameters, np.concatenate(self._tables), self._operations, root)


def normal_parameters(mean: Array, log_scale: Array) -> tuple[Array, Array, Array]:
    """As the kernels take them: the mean, and the log-density's curvature and peak."""
    return mean, -0.5 * np.exp(-2 * log_scale), -log_scale - 0.5 * np.log(2 * np.pi)
