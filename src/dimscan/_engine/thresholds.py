"""BMMI's thresholds, from the two values beside each cut."""

import numpy as np

from dimscan_kernels.arrays import Array

from .._matrices.precision import round_to, working_type

_EXACT_HALVES = 2**52


def thresholds(beside_cut: Array, precision: str) -> Array:
    """A t for each cut such that `x > t` reproduces it: float64, or Python integers where that is too coarse."""
    values = beside_cut.view(working_type(precision))
    exact = (
        values.astype(object) if values.dtype.kind != "f" and abs(values.astype(float)).max() >= _EXACT_HALVES else None
    )
    low, high = _signed(values.astype(np.float64))
    middle = _middle(low, high) if precision == "float64" else (low + high) / 2
    middle = round_to(middle, precision) if "float" in precision else middle
    middle = np.where(middle < high, middle, low)
    middle[low == high] = np.nan
    if exact is None:
        return middle
    return np.where(np.maximum(abs(low), abs(high)) < _EXACT_HALVES, middle, _signed(exact).sum(axis=0) // 2)


def _middle(low: Array, high: Array) -> Array:
    with np.errstate(over="ignore"):
        middle = (low + high) / 2
    return np.where(np.isfinite(middle), middle, low / 2 + high / 2)


def _signed(values: Array) -> Array:
    """With split signs, the second of a column's two dimensions stands for its negation."""
    if values.shape[-2] == 2:
        values[..., 1, :] = 0 - values[..., 1, :]
    return values
