"""From the two roots to the odds."""

from ..compiling import inline
from ..simd.lanes import Lanes, maximum, minimum, multiply_add, where_less
from ..simd.vector_math import LOWEST, exp, log_ratio
from .layout import Correction


@inline
def corrected(yes: Lanes, no: Lanes, correction: Correction) -> Lanes:
    """The corrected and clamped log-odds, from numbers in proportion to p and 1 - p."""
    total = yes + no
    top = multiply_add(yes, correction.n, total)
    bottom = multiply_add(no, correction.n, total * (correction.k - 1.0))
    return log_ratio(maximum(top, bottom * correction.least_odds), maximum(bottom, top * correction.least_odds))


@inline
def shares(yes: Lanes, no: Lanes) -> tuple[Lanes, Lanes]:
    """Numbers in proportion to the two exponentials, of which the greater is 1; both 0 if both are -inf."""
    top = maximum(maximum(yes, no), LOWEST)
    lesser = exp(minimum(yes, no) - top)
    greater = where_less(LOWEST, top, 1.0, 0.0)
    return where_less(yes, no, lesser, greater), where_less(yes, no, greater, lesser)
