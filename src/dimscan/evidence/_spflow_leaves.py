"""SPFlow's leaves, in the parameters of `dimscan_kernels.circuits.leaves`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from spflow.modules import leaves

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits import layout

from .._circuits.graph import GraphBuilder, normal_parameters

Description = tuple[Any, ...]  # the kind, then its parameters


def to_array(tensor: Any) -> Array:
    return np.asarray(tensor.double().numpy(force=True))


def log_softmax(logits: Array, axis: int | tuple[int, ...] = -1) -> Array:
    shifted = logits - logits.max(axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def _log_odds_split(logits: Array) -> tuple[Array, Array]:
    """log p and log(1 - p)."""
    return -np.logaddexp(0, -logits), -np.logaddexp(0, logits)


def _table(graph: GraphBuilder, log_probabilities: Array) -> Description:
    return layout.TABLE, log_probabilities.shape[-1], 0, graph.table(log_probabilities)


def _histogram(graph: GraphBuilder, leaf: Any, logits: Array) -> Description:
    edges = to_array(leaf.bin_edges)
    widths = np.diff(edges)
    densities = np.maximum(log_softmax(logits) - np.log(widths), np.log(leaf._min_prob) - np.log(widths.max()))
    return layout.HISTOGRAM, len(widths), graph.table(edges), graph.table(densities)


def _gamma(concentration: Array, rate: Array) -> Description:
    from scipy.special import gammaln

    return layout.GAMMA, concentration - 1, -rate, concentration * np.log(rate) - gammaln(concentration)


def _negative_binomial(failures: Array | float, success: Array, failure: Array) -> Description:
    return layout.NEGATIVE_BINOMIAL, failures, success, 0, failures * failure


# Each takes the graph and the leaf, then the leaf's `params()` by name.
_FAMILIES: dict[type, Callable[..., Description]] = {
    leaves.Normal: lambda *_, loc, scale: (layout.NORMAL, *normal_parameters(loc, np.log(scale))),
    leaves.LogNormal: lambda *_, loc, scale: (layout.LOG_NORMAL, *normal_parameters(loc, np.log(scale))),
    leaves.Laplace: lambda *_, loc, scale: (layout.LAPLACE, loc, -1 / scale, -np.log(2 * scale)),
    leaves.Uniform: lambda *_, low, high: (layout.UNIFORM, low, high, -np.log(high - low)),
    leaves.Exponential: lambda *_, rate: _gamma(np.ones_like(rate), rate),
    leaves.Gamma: lambda *_, concentration, rate: _gamma(concentration, rate),
    leaves.Histogram: _histogram,
    leaves.Categorical: lambda graph, _, logits: _table(graph, log_softmax(logits)),
    leaves.Bernoulli: lambda graph, _, logits: _table(graph, np.stack(_log_odds_split(-logits), axis=-1)),
    leaves.Poisson: lambda *_, rate: (layout.POISSON, 0, np.log(rate), 0, -rate),
    leaves.Binomial: lambda *_, total_count, logits: (layout.BINOMIAL, total_count, *_log_odds_split(logits)),
    leaves.NegativeBinomial: lambda *_, total_count, logits: _negative_binomial(total_count, *_log_odds_split(logits)),
    leaves.Geometric: lambda *_, logits: _negative_binomial(1.0, *_log_odds_split(-logits)),
    leaves.Hypergeometric: lambda *_, K, N, n: (layout.HYPERGEOMETRIC, K, N, n),
}
LEAF_TYPES = frozenset(_FAMILIES)


def _in_double(leaf: Any) -> Any:
    """A shallow twin, so that parameters such as exp(log_scale) are derived in float64."""
    twin = object.__new__(type(leaf))
    vars(twin).update(vars(leaf))
    vars(twin)["_parameters"] = {
        name: value if value is None else value.detach().double() for name, value in leaf._parameters.items()
    }
    return twin


def add_leaves(graph: GraphBuilder, leaf: Any) -> Array:
    """The leaf module's nodes, (features, channels, repetitions)."""
    given = {name: to_array(value) for name, value in _in_double(leaf).params().items()}
    if any(np.isnan(values).any() for values in given.values()):
        raise ValueError(f"the leaf {type(leaf).__name__} has parameters that are NaN")
    with np.errstate(divide="ignore", over="ignore"):
        kind, *parameters = _FAMILIES[type(leaf)](graph, leaf, **given)
    shape = leaf.out_shape.features, leaf.out_shape.channels, leaf.out_shape.repetitions
    return graph.leaves(kind, np.broadcast_to(np.array(leaf.scope.query)[:, None, None], shape), *parameters)
