"""What turns a formula for one class into a stage for all of them."""

from collections.abc import Callable

from ..arrays import Array
from ..order.ranking import Ranking, Rankings, ranking_of
from ..runtime.compiler import inline
from ..runtime.stages import Task, stage
from ..tally.members import Classes, Lists, Members, is_own_class, members_of

Measure = stage[[Classes, Rankings, Lists, Array, int]]


def measure(formula: Callable[[Members, Ranking], float]) -> Measure:
    """`formula` is asked about each class that has both members and non-members. It is compiled once, for any input."""
    inline(formula)

    def score_classes(task: Task, classes: Classes, rankings: Rankings, lists: Lists, scores: Array, sign: int) -> None:
        ranking = ranking_of(rankings, task)
        for code in range(len(classes.sizes)):
            if is_own_class(task, classes, code) and 0 < classes.sizes[code] < ranking.cells:
                scores[task.column, sign, code] = formula(members_of(code, classes, lists, task.slot), ranking)

    score_classes.__module__, score_classes.__name__ = formula.__module__, formula.__name__
    return stage(score_classes)
