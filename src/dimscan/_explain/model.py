"""Class priors and a diagonal Gaussian mixture per class, as a circuit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import EQUALS, NORMAL, Program

from .._circuits.graph import GraphBuilder, normal_parameters
from .._circuits.program import build_program

_IMPOSSIBLE = -1e30  # SPFlow takes finite logits only


@dataclass(frozen=True)
class ClassModel:
    """One row per Gaussian."""

    classes: Array  # the code of its class
    weights: Array  # they add up to 1
    means: Array
    scales: Array
    octaves: Array  # per dimension: the means and scales are of its values times 2 to this power

    def magnified(self, rows: Array) -> Array:
        """Rows as the program takes them."""
        rows = rows if rows.dtype == np.float32 else np.asarray(rows, float)
        return np.ldexp(rows, self.octaves) if self.octaves.any() else rows

    def program(self) -> Program:
        graph, dims = GraphBuilder(), self.means.shape[1]
        features = graph.leaves(NORMAL, np.arange(dims), *normal_parameters(self.means, np.log(self.scales)))
        label = graph.leaves(EQUALS, np.array(dims), self.classes)
        components = graph.products(np.column_stack([features, label]), "a class")
        root = graph.sums(components[None], None, np.log(self.weights)[None, None], "the mixture")
        return build_program(graph.finish(root), dims, dims, root)

    def to_spflow(self) -> Any:
        from ..evidence._snapshot import require_spflow

        require_spflow("to_spflow")
        import torch
        from spflow.meta import Scope
        from spflow.modules.leaves import Categorical, Normal
        from spflow.modules.products import Product
        from spflow.modules.sums import Sum

        (count, dims), k = self.means.shape, int(self.classes.max()) + 1
        # SPFlow draws random starting values even for parameters that it is given.
        with torch.random.fork_rng(devices=[]):
            loc, scale = (
                torch.tensor(np.ldexp(values, -self.octaves).T[..., None]) for values in (self.means, self.scales)
            )
            features = Normal(Scope(list(range(dims))), loc=loc, scale=scale)
            logits = torch.tensor(np.where(self.classes[:, None] == np.arange(k), 0.0, _IMPOSSIBLE))
            label = Categorical(Scope([dims]), K=k, logits=logits.reshape(1, count, 1, k))
            model = Sum(
                Product([features, label]), weights=torch.full((1, count, 1, 1), 1 / count, dtype=torch.float64)
            ).double()
        model.logits.data = torch.tensor(np.log(self.weights)).reshape(1, count, 1, 1)
        return model
