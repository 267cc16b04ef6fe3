"""ASC: the absolute Spearman correlation of the values with membership."""

import math

from ..order.ranking import Ranking
from ..runtime.intrinsics import least
from ..tally.members import Members
from .measure import measure


@measure
def asc(members: Members, ranking: Ranking) -> float:
    if ranking.spread == 0:
        return 0.0
    pairs = members.size * (ranking.cells - members.size)
    return least(abs(members.rank_excess) / math.sqrt(pairs / ranking.cells * ranking.spread / 3.0), 1.0)  # type: ignore[no-any-return]
