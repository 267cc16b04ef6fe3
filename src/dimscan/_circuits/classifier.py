"""A circuit whose root mixes parts that each belong to one class, with the label as its last variable."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import EQUALS, TABLE, Program

from .graph import Graph, GraphBuilder, Sums
from .program import build_program

_MOST_TABLED = 1000


class Classifier(NamedTuple):
    graph: Graph
    classes: Array  # of each input of the root

    @classmethod
    def of(
        cls, builder: GraphBuilder, factors: Array, classes: Array, log_priors: Array, dims: int, *, tabled: bool = True
    ) -> "Classifier":
        """`factors` has a row of nodes for each part."""
        count = int(classes.max()) + 1
        # A table also says how many values the label has, but its size grows with the square of their number.
        if tabled and count <= _MOST_TABLED:
            tables = builder.table(np.where(classes[:, None] == np.arange(count), 0.0, -np.inf))
            label = builder.leaves(TABLE, np.array(dims), count, 0.0, tables)
        else:
            label = builder.leaves(EQUALS, np.array(dims), classes)
        parts = builder.products(np.column_stack([factors, label]), "a class")
        return cls(builder.finish(builder.sums(parts[None], None, log_priors[None, None], "the root")), classes)

    @property
    def dims(self) -> int:
        return int(self.graph.variables.max())

    def program(self, among: Array | None = None) -> Program:
        """It sets a class against the others, or against the others `among` these."""
        *below, root = self.graph.operations
        assert isinstance(root, Sums)
        if among is not None:
            kept = np.isin(self.classes, among)
            root = root._replace(left=tuple(np.array(root.left)[kept].tolist()), log_weights=root.log_weights[:, kept])
        return build_program(replace(self.graph, operations=[*below, root]), self.dims, self.dims, self.graph.root)
