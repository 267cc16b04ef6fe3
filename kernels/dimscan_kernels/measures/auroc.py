"""AUROC: how often a member outranks another cell, with a tie counting half."""

from ..order.ranking import Ranking
from ..tally.members import Members
from .measure import measure


@measure
def auroc(members: Members, ranking: Ranking) -> float:
    return 0.5 + 0.5 * members.rank_excess / (members.size * (ranking.cells - members.size))
