"""Diagonal Gaussians that each belong to a class, as a circuit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import NORMAL

from .._circuits.classifier import Classifier
from .._circuits.graph import GraphBuilder, normal_parameters

_IMPOSSIBLE = -1e30  # SPFlow takes finite logits only


@dataclass(frozen=True)
class ClassModel:
    """One row per Gaussian."""

    classes: Array  # the code of its class; they ascend
    log_weights: Array
    means: Array
    scales: Array
    octaves: Array  # per dimension: the means and scales are of its values times 2 to this power

    def magnified(self, rows: Array) -> Array:
        """Rows as the circuit takes them."""
        return np.ldexp(rows, self.octaves, dtype=float) if self.octaves.any() else rows

    def classifier(self) -> Classifier:
        graph = GraphBuilder()
        dims = self.means.shape[1]
        features = graph.leaves(NORMAL, np.arange(dims), *normal_parameters(self.means, np.log(self.scales)))
        return Classifier.of(graph, features, self.classes, self.log_weights, dims, tabled=False)

    @cached_property
    def _polynomial(self) -> tuple[Array, Array, Array, Array]:
        """The log-densities about the first mean: (constant, slopes, dimensions whose scales differ, curvatures)."""
        offsets = (self.means - self.means[0]) / self.scales
        curved = np.ptp(self.scales, axis=0) > 0
        constant = self.log_weights - (offsets**2 / 2 + np.log(self.scales)).sum(axis=1)
        return constant, (offsets / self.scales).T, curved, -0.5 / self.scales[:, curved].T ** 2

    def logits(self, rows: Array) -> Array:
        """Magnified rows x classes. One product of matrices, where the circuit would take a pass for each class."""
        constant, slopes, curved, curvatures = self._polynomial
        centred = rows - self.means[0]
        logits = centred @ slopes
        logits += constant
        if curved.any():
            logits += centred[:, curved] ** 2 @ curvatures
        firsts = np.flatnonzero(np.diff(self.classes, prepend=-1))
        return np.asarray(logits if len(firsts) == len(constant) else np.logaddexp.reduceat(logits, firsts, axis=1))

    def to_spflow(self) -> Any:
        from ..evidence._snapshot import require_spflow

        require_spflow("to_spflow")
        import torch
        from spflow.meta import Scope
        from spflow.modules.leaves import Categorical, Normal
        from spflow.modules.products import Product
        from spflow.modules.sums import Sum

        count, dims = self.means.shape
        k = int(self.classes.max()) + 1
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
        model.logits.data = torch.tensor(self.log_weights).reshape(1, count, 1, 1)
        return model
