"""The entropy of membership that is left within a set of cells, shared by SMI and BMMI."""

from ..intrinsics import greatest, least
from ..jit import Array, helper, inline
from ..vector_math import log_ratio


@helper
def mixing(members: Array, others: Array) -> None:
    """Replace each count of members by (members + others) times the entropy of membership among them, in nats."""
    for i in range(len(members)):
        inside, outside = members[i], others[i]
        total = greatest(inside + outside, 1.0)
        members[i] = inside * log_ratio(total, greatest(inside, 1.0)) + outside * log_ratio(
            total, greatest(outside, 1.0)
        )


@inline
def explained(left: float, whole: float) -> float:
    """The share of the `whole` entropy that is gone when only `left` remains."""
    return float(least(greatest(1.0 - left / whole, 0.0), 1.0))
