"""The three measures. Each takes the compiled route where it can, else the model's own likelihood."""

from typing import Any

import numpy as np

from dimscan_kernels.circuits.layout import UNCORRECTED

from .._circuits.graph import NotCompilable, NotFactorised
from .._foreign import is_tensor
from .._messages import warn
from ._query import Measure, Query, as_rows, check_correction, invalid
from ._snapshot import CompiledCircuit, CompiledRoute, check_model, compile_circuit


def _route(model: Any, query: Query, *evidence: Any) -> Any:
    route: Any = None
    gradient = any(map(_needs_gradient, evidence))
    if gradient and isinstance(model, CompiledCircuit):
        raise invalid("a compiled circuit has no gradient: pass the SPFlow model, or detach the evidence")
    if not gradient:
        try:
            route = CompiledRoute(compile_circuit(model), query)
        except NotFactorised as error:
            raise invalid(f"{error}. Such a circuit has no true marginals") from None
        except NotCompilable:
            pass
    if route is None:
        check_model(model)
        from ._own_likelihood import OwnLikelihoodRoute

        route = OwnLikelihoodRoute(model, query, gradient)
    if evidence[0].shape[1] < route.columns:
        raise invalid(f"the evidence has {evidence[0].shape[1]} columns, but the model needs {route.columns}")
    query.check_target(route.domains)
    return route


def _needs_gradient(evidence: Any) -> bool:
    if not (is_tensor(evidence) and evidence.requires_grad):
        return False
    import torch

    return bool(torch.is_grad_enabled())


def _deliver(result: Any, impossible: int, evidence: Any) -> Any:
    """The result in the evidence's type."""
    if impossible:
        warn(
            f"{impossible} of {len(result)} rows have evidence of probability zero; their results are NaN",
            RuntimeWarning,
        )
    if not is_tensor(evidence):
        return np.asarray(result, evidence.dtype if evidence.dtype.kind == "f" else np.float64)
    import torch

    return torch.as_tensor(result).to(
        evidence.device, evidence.dtype if evidence.is_floating_point() else torch.get_default_dtype()
    )


def conditional_probability(
    model: Any,
    *,
    y_index: int,
    y_value: Any,
    evidence: Any,
    channel_agg: str = "logmeanexp",
    repetition_agg: str = "logmeanexp",
) -> Any:
    """p(Y = y_value | evidence) for each row, whatever the row holds in Y's column.

    Parameters
    ----------
    model
        An SPFlow model of the features and the target together, or a `compile_circuit` snapshot of one.
    y_index, y_value
        The column of the discrete target, and one of its values, or one for each row.
    evidence
        Rows x variables, as a tensor or an array.
    channel_agg, repetition_agg
        How a root with several channels or repetitions is reduced: "logmeanexp", "logsumexp" or "first".

    Returns
    -------
    array or tensor
        One value for each row.

    Examples
    --------
    >>> model = dimscan.explain(*dimscan.datasets.simulate(n_dims=2)).to_spflow()
    >>> rows, query = np.zeros((5, 3)), {"y_index": 2, "y_value": 0}
    >>> dimscan.evidence.conditional_probability(model, evidence=rows, **query).shape
    (5,)
    """
    rows = as_rows("evidence", evidence)
    route = _route(model, Query.checked(rows.shape, y_index, y_value, channel_agg, repetition_agg), rows)
    probability, impossible = route.evaluate(rows, UNCORRECTED, Measure.PROBABILITY)
    return _deliver(probability, impossible, rows)


def weight_of_evidence(
    model: Any,
    *,
    y_index: int,
    y_value: Any,
    evidence_full: Any,
    evidence_reduced: Any,
    n: int,
    k: int | None = None,
    eps: float = 1e-6,
    channel_agg: str = "logmeanexp",
    repetition_agg: str = "logmeanexp",
) -> Any:
    """How much higher the log-odds of Y = y_value are given `evidence_full` than given `evidence_reduced`.

    Each probability p is first corrected to (p n + 1) / (n + k) and clamped to [eps, 1 - eps], where `n` is the size
    of the training set and `k`, inferred if None, is the number of values of Y. See `conditional_probability`.

    Returns
    -------
    array or tensor
        One value for each row.

    Examples
    --------
    >>> model = dimscan.explain(*dimscan.datasets.simulate(n_dims=2)).to_spflow()
    >>> rows, query = np.zeros((5, 3)), {"y_index": 2, "y_value": 0}
    >>> none = np.full((5, 3), np.nan)
    >>> dimscan.evidence.weight_of_evidence(model, evidence_full=rows, evidence_reduced=none, n=1000, **query).shape
    (5,)
    """
    full = as_rows("evidence_full", evidence_full)
    reduced = as_rows("evidence_reduced", evidence_reduced)
    if tuple(full.shape) != tuple(reduced.shape):
        raise invalid(f"evidence_full is {tuple(full.shape)} but evidence_reduced is {tuple(reduced.shape)}")
    route = _route(model, Query.checked(full.shape, y_index, y_value, channel_agg, repetition_agg), full, reduced)
    correction = check_correction(n, k, eps, route.domains)
    with_all, with_less = (route.evaluate(rows, correction, Measure.CORRECTED_LOG_ODDS)[0] for rows in (full, reduced))
    weight = with_all - with_less
    return _deliver(
        weight, int((weight != weight).sum()), reduced if _needs_gradient(reduced) and not is_tensor(full) else full
    )


def weight_of_evidence_leave_one_out(
    model: Any,
    *,
    y_index: int,
    y_value: Any,
    x_instance: Any,
    n: int,
    k: int | None = None,
    eps: float = 1e-6,
    channel_agg: str = "logmeanexp",
    repetition_agg: str = "logmeanexp",
) -> Any:
    """For each row and feature, the `weight_of_evidence` of the row against the row without that feature.

    The result has the shape of `x_instance`, with NaN in Y's column and wherever the feature is missing.

    Returns
    -------
    array or tensor

    Examples
    --------
    >>> model = dimscan.explain(*dimscan.datasets.simulate(n_dims=2)).to_spflow()
    >>> rows, query = np.zeros((5, 3)), {"y_index": 2, "y_value": 0}
    >>> dimscan.evidence.weight_of_evidence_leave_one_out(model, x_instance=rows, n=1000, **query).shape
    (5, 3)
    """
    rows = as_rows("x_instance", x_instance)
    route = _route(model, Query.checked(rows.shape, y_index, y_value, channel_agg, repetition_agg), rows)
    weights, impossible = route.evaluate(rows, check_correction(n, k, eps, route.domains), Measure.LEAVE_ONE_OUT)
    return _deliver(weights, impossible, rows)
