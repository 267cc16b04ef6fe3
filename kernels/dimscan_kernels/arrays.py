"""What both packages need of arrays, without Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def plain(array: Array, dtype: Any = None) -> Array:
    """As a stage takes it: contiguous, aligned and of no subclass. It is copied only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()
