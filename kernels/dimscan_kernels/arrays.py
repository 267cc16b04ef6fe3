"""What both packages need of arrays, without Numba.

Numba compiles a function anew for an array that is strided, unaligned or read-only. These two give each argument of a
kernel one form, whatever the user passed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def read_only(array: Array, dtype: Any = None) -> Array:
    """A contiguous, aligned view that cannot be written to. It is a copy only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    view = array.view() if array.flags.aligned else array.copy()
    view.flags.writeable = False
    return view


def plain(array: Array, dtype: Any = None) -> Array:
    """Contiguous, aligned, writable and of no subclass. It is a copy only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.behaved else array.copy()
