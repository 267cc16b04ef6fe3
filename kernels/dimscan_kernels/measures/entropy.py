"""The entropy of membership that is left within a set of cells, shared by SMI and BMMI."""

from ..arrays import Array
from ..compiling import helper, inline
from ..simd.lanes import WIDTH, load, maximum, store
from ..simd.scalars import greatest, least
from ..simd.vector_math import log_ratio


@helper
def mixing(members: Array, others: Array, count: int) -> None:
    """Replace `count` numbers of members by (members + others) times the entropy of membership among them, in nats.

    The arrays' lengths are multiples of `WIDTH`.
    """
    rows = (count + WIDTH - 1) // WIDTH
    for i in range(count, rows * WIDTH):
        members[i] = others[i] = 0.0
    for row in range(rows):
        inside = load(members, row)
        outside = load(others, row)
        total = maximum(inside + outside, 1.0)
        left = inside * log_ratio(total, maximum(inside, 1.0)) + outside * log_ratio(total, maximum(outside, 1.0))
        store(members, row, left)


@inline
def explained(left: float, whole: float) -> float:
    """The share of the `whole` entropy that is gone when only `left` remains."""
    return least(greatest(1.0 - left / whole, 0.0), 1.0)  # type: ignore[no-any-return]
