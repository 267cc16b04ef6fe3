"""ASC: the absolute Spearman correlation of the values with membership."""

import math

from ..arrays import Array
from ..compiling import inline, kernel, prange
from ..order.ranking import Ranking, Rankings, ranking_of
from ..simd.scalars import least
from ..tally.members import Lists, Members, classes_of, members_of


@kernel
def rank_correlation(tasks: Array, rankings: Rankings, lists: Lists, scores: Array) -> None:
    for index in prange(len(tasks)):
        task = tasks[index]
        for code in classes_of(lists, task):
            scores[task.column, code] = _correlation(members_of(lists, task, code), ranking_of(rankings, task))


@inline
def _correlation(members: Members, ranking: Ranking) -> float:
    if ranking.spread == 0:
        return 0.0
    pairs = members.size * (ranking.cells - members.size)
    return least(abs(members.rank_excess) / math.sqrt(pairs / ranking.cells * ranking.spread / 3.0), 1.0)  # type: ignore[no-any-return]
