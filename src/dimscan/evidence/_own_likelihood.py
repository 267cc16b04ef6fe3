"""The route for what cannot be compiled: the model's own `log_likelihood`, in float64 and in batches."""

import copy
import math
from itertools import chain
from typing import Any

import torch
from spflow.exceptions import UnsupportedOperationError
from spflow.modules import leaves
from spflow.modules.leaves.leaf import LeafModule

from dimscan_kernels.circuits.layout import Correction

from .._foreign import is_tensor
from .._progress import bar
from ._query import Domain, Measure, Query, refuse_infinite

_BATCH_ROWS = 256
_SQUARED = {"SOCS", "ExpSOCS", "SOSModel", "ExpSOSModel", "SignedSum", "SignedCategorical"}
_CONTINUOUS = (
    *(leaves.Normal, leaves.LogNormal, leaves.Laplace, leaves.Uniform, leaves.Gamma, leaves.Exponential),
    *(leaves.Histogram, leaves.PiecewiseLinear),
)


def _domain(leaf: Any) -> Domain:
    if isinstance(leaf, leaves.Categorical | leaves.CLTree):
        return Domain(True, int(leaf.K))
    if isinstance(leaf, leaves.Bernoulli):
        return Domain(True, 2)
    if isinstance(leaf, leaves.Binomial):
        return Domain(True, int(leaf.total_count.max()) + 1)
    if isinstance(leaf, leaves.Hypergeometric):
        return Domain(True, int(torch.minimum(leaf.K, leaf.n).max()) + 1)
    support = getattr(leaf._torch_distribution_class, "support", None)
    declared = support is not None and not torch.distributions.constraints.is_dependent(support)
    continuous = isinstance(leaf, _CONTINUOUS) or (declared and not getattr(support, "is_discrete", True))
    return Domain(not continuous, None)


class OwnLikelihoodRoute:
    def __init__(self, model: Any, query: Query, gradient: bool) -> None:
        for module in model.modules():
            if any(kind.__name__ in _SQUARED and kind.__module__.startswith("spflow") for kind in type(module).__mro__):
                raise UnsupportedOperationError(
                    f"{type(module).__name__} is a squared circuit, in which NaN does not marginalise a variable, "
                    "so it has no weight of evidence"
                )
        all_leaves = [module for module in model.modules() if isinstance(module, LeafModule)]
        self._conditional = [leaf for leaf in all_leaves if leaf.is_conditional]
        self.columns = max((*model.scope.query, *model.scope.evidence)) + 1
        self.domains = {_domain(leaf) for leaf in all_leaves if query.y_index in leaf.scope.query}
        if query.y_index in model.scope.query and not self.domains:
            self.domains = {Domain(True, None)}  # a user's module without leaves
        # The copy's tensors are casts of the model's, so a gradient still reaches its parameters.
        tensors = [tensor for tensor in chain(model.parameters(), model.buffers()) if tensor.is_floating_point()]
        self._model = copy.deepcopy(model, {id(tensor): tensor.double() for tensor in tensors})
        self._device = tensors[0].device if tensors else None
        self._query = query
        self._gradient = gradient

    def _log_likelihood(self, rows: Any, y: Any) -> Any:
        rows = rows.clone()
        rows[:, self._query.y_index] = y
        for leaf in self._conditional:
            if rows[:, list(leaf.scope.evidence)].isnan().any():
                raise UnsupportedOperationError(
                    f"the conditional leaf {type(leaf).__name__} depends on variables {list(leaf.scope.evidence)}, "
                    "and cannot be evaluated with one of them marginalised"
                )
        values = self._model.log_likelihood(rows)
        values = values.reshape(*values.shape, *[1] * (4 - values.ndim)).sum(dim=1)
        # A mean and a sum differ by a constant, which cancels in a conditional probability.
        for method in (self._query.repetition_agg, self._query.channel_agg):
            values = values[..., 0] if method == "first" else values.logsumexp(dim=-1)
        return values

    def _log_probability(self, rows: Any, y: Any) -> Any:
        return self._log_likelihood(rows, y) - self._log_likelihood(rows, math.nan)

    def evaluate(self, evidence: Any, correction: Correction, measure: Measure) -> tuple[Any, int]:
        """The measure for each row, and the number of rows whose evidence has probability zero."""

        def corrected(log_p: Any) -> Any:
            n, k, least = correction
            odds = (log_p.exp() * n + 1) / (-log_p.expm1().clamp(max=0) * n + (k - 1))
            return odds.clamp(least, 1 / least).log()

        count, columns = evidence.shape
        y_index = self._query.y_index
        log_p = torch.empty(count, dtype=torch.float64)
        weights = torch.full((count, columns if measure is Measure.LEAVE_ONE_OUT else 0), math.nan, dtype=torch.float64)
        with torch.set_grad_enabled(self._gradient), bar("weighing", count, None) as advance:
            for start in range(0, count, _BATCH_ROWS):
                span = slice(start, start + _BATCH_ROWS)
                rows = evidence[span] if is_tensor(evidence) else torch.from_numpy(evidence[span].astype(float))
                rows, y = (
                    part.to(self._device, torch.float64)
                    for part in (rows, torch.from_numpy(self._query.y[span].astype(float)))
                )
                refuse_infinite(rows.numpy(force=True), start, y_index)
                log_p[span] = full = self._log_probability(rows, y)
                for j in range(weights.shape[1]):
                    if j != y_index and (present := ~rows[:, j].isnan()).any():
                        reduced = rows[present]
                        reduced[:, j] = math.nan
                        weight = corrected(full[present]) - corrected(self._log_probability(reduced, y[present]))
                        weights[start + present.nonzero()[:, 0].cpu(), j] = weight.cpu()
                advance(len(rows))
            result = {Measure.PROBABILITY: log_p.exp(), Measure.CORRECTED_LOG_ODDS: corrected(log_p)}.get(
                measure, weights
            )
        return result if self._gradient else result.numpy(), int(log_p.isnan().sum())
