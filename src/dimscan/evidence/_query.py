"""The validated arguments of a call, the same for every route."""

import sys
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import Correction

from .._foreign import from_tensor, is_tensor
from .._messages import listing

_AGGREGATIONS = ("logmeanexp", "logsumexp", "first")
_MOST_COUNT = 1e30  # of n and k; it keeps their products with probabilities in range
_LEAST_ODDS = 1e-250


def invalid(message: str) -> ValueError:
    """SPFlow's own parameter error where SPFlow is in use, so that existing handlers keep working."""
    exceptions = sys.modules.get("spflow.exceptions")
    error: ValueError = (exceptions.InvalidParameterError if exceptions else ValueError)(message)
    return error


class Measure(Enum):
    PROBABILITY = auto()
    CORRECTED_LOG_ODDS = auto()
    LEAVE_ONE_OUT = auto()


class Domain(NamedTuple):
    """What one leaf says about a variable."""

    discrete: bool
    size: int | None  # its values are 0 to size - 1; None if they are unbounded or unknown


def as_rows(name: str, evidence: Any) -> Any:
    """A tensor as it is, anything else as an array."""
    rows: Any = evidence if is_tensor(evidence) else np.asarray(evidence)
    if rows.ndim != 2:
        raise invalid(f"{name} must be 2-D, rows x variables, but its shape is {tuple(rows.shape)}")
    if rows.is_complex() if is_tensor(rows) else rows.dtype.kind not in "fiub":
        raise invalid(f"{name} must hold real numbers, not {rows.dtype}")
    return rows


def _number(name: str, value: Any) -> float:
    try:
        return float(value if not isinstance(value, str) else None)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise invalid(f"{name} must be a number, not {value!r}") from None


@dataclass(frozen=True)
class Query:
    y_index: int
    y: Array  # one value per row
    channel_agg: str
    repetition_agg: str

    @classmethod
    def checked(
        cls, shape: tuple[int, int], y_index: Any, y_value: Any, channel_agg: str, repetition_agg: str
    ) -> "Query":
        rows, columns = shape
        for name, method in (("channel_agg", channel_agg), ("repetition_agg", repetition_agg)):
            if method not in _AGGREGATIONS:
                raise invalid(f"unknown {name} {method!r}; available: {listing(_AGGREGATIONS)}")
        if not hasattr(y_index, "__index__") or not -columns <= y_index < columns:
            raise invalid(f"y_index must be one of the evidence's {columns} columns, not {y_index!r}")
        y = np.asarray(from_tensor(y_value) if is_tensor(y_value) else y_value)
        if y.shape not in ((), (1,), (rows,), (rows, 1)):
            raise invalid(f"y_value must be one value or one for each of the {rows} rows, but its shape is {y.shape}")
        if y.dtype.kind not in "fiub" or not (np.isfinite(y).all() and (y >= 0).all() and (np.floor(y) == y).all()):
            raise invalid("y_value must hold values of the discrete target: whole numbers from 0, and not NaN")
        return cls(int(y_index) % columns, np.broadcast_to(y.reshape(-1), rows), channel_agg, repetition_agg)

    def check_target(self, domains: set[Domain]) -> None:
        if not domains:
            raise invalid(
                f"variable {self.y_index} is outside the model's scope, so the model says nothing about it. "
                "A classifier whose class is a root channel has no such variable until compile_classifier adds it"
            )
        if not all(domain.discrete for domain in domains):
            raise invalid(f"variable {self.y_index} is continuous in this model; the target must be discrete")
        size = count_values(domains)
        if size is not None and len(self.y) and self.y.max() >= size:
            raise invalid(f"y_value {self.y.max()} is not a value of the target, which has {size}: 0 to {size - 1}")


def count_values(domains: set[Domain]) -> int | None:
    return None if any(domain.size is None for domain in domains) else max(domain.size or 0 for domain in domains)


def check_correction(n: Any, k: Any, eps: Any, domains: set[Domain]) -> Correction:
    k = count_values(domains) if k is None else k
    if k is None:
        raise invalid("k cannot be inferred, since the target's leaves have no fixed number of values: pass k")
    n = _number("n", n)
    k = _number("k", k)
    eps = _number("eps", eps)
    for name, value in (("n", n), ("k", k)):
        if not 1 <= value <= _MOST_COUNT:
            raise invalid(f"{name} must be at least 1, and at most {_MOST_COUNT:g}, not {value:g}")
    if not 0 <= eps < 0.5:
        raise invalid(f"eps must be in [0, 0.5), not {eps:g}")
    return Correction(n, k, max(eps / (1 - eps), _LEAST_ODDS))


def refuse_infinite(rows: Array, first_row: int, y_index: int) -> None:
    infinite = np.isinf(rows)
    infinite[:, y_index] = False
    if infinite.any():
        row, column = np.argwhere(infinite)[0]
        raise invalid(
            f"the evidence is infinite in row {first_row + row}, column {column}; NaN marginalises a variable"
        )
