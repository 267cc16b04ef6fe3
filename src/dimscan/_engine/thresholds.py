"""BMMI's thresholds, from the two values beside each cut."""

import numpy as np

from dimscan_kernels.jit import Array

from .._inputs.precision import round_to, working_type

_EXACT_HALVES = 2**52


def thresholds(beside_cut: Array, precision: str, signs: int) -> Array:
    """A t for each cut such that `x > t` reproduces it: float64, or Python integers where that is too coarse."""
    values = beside_cut.view(working_type(precision))
    huge = values.dtype.kind != "f" and max(int(values.max()), -int(values.min())) >= _EXACT_HALVES
    values = values.astype(object if huge else np.float64)
    if signs == 2:
        values[:, 1::2] = 0 - values[:, 1::2]
    low, high = values
    if huge:
        middle = (low + high) // 2
    else:
        with np.errstate(over="ignore"):
            middle = (low + high) / 2
        middle = np.where(np.isfinite(middle), middle, low / 2 + high / 2)
        if "float" in precision:
            middle = round_to(middle, precision)
    return np.where(low == high, np.nan, np.where(middle < high, middle, low))
