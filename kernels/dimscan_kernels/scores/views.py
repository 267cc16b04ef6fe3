"""One label column's view of a column that was sorted once for several, or for both signs."""

import numpy as np

from ..arrays import Array
from ..intrinsics import wide
from ..jit import helper, inline
from .windows import shift_right


@inline
def _code_of(item: int, codes: Array, shift: int, mask: int) -> int:
    return int(wide(codes[item]) if len(codes) else wide(shift_right(item, shift)) & mask)


@helper
def select(keys: Array, items: Array, codes: Array, field: Array, flip: int, to_keys: Array, to_codes: Array) -> int:
    """Count the labelled cells and copy as many as there is room for; backwards and complemented if `flip` is -1."""
    size, kept, shift, mask = len(keys), 0, field[0], field[1]
    for step in range(size):
        i = np.uint64(size - 1 - step if flip else step)
        code = _code_of(items[i], codes, shift, mask)
        if kept < len(to_keys):
            to_keys[np.uint64(kept)], to_codes[np.uint64(kept)] = keys[i] ^ flip, code
        kept += code != mask
    return kept


@helper
def look_up(items: Array, codes: Array, field: Array, to_codes: Array) -> None:
    shift, mask = field[0], field[1]
    for i in range(len(items)):
        to_codes[i] = _code_of(items[i], codes, shift, mask)
