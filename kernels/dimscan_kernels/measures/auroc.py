"""AUROC: how often a member outranks another cell, with a tie counting half."""

from ..arrays import Array
from ..compiling import inline, kernel, prange
from ..order.ranking import Ranking, Rankings, ranking_of
from ..tally.members import Lists, Members, classes_of, members_of


@kernel
def auroc(tasks: Array, rankings: Rankings, lists: Lists, scores: Array) -> None:
    for index in prange(len(tasks)):
        task = tasks[index]
        for code in classes_of(lists, task):
            scores[task.column, code] = _area(members_of(lists, task, code), ranking_of(rankings, task))


@inline
def _area(members: Members, ranking: Ranking) -> float:
    return 0.5 + 0.5 * members.rank_excess / (members.size * (ranking.cells - members.size))
