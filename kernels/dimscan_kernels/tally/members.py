"""Member lists: for each class, where each of its listed cells lies in the sorted column. The measures read these.

An entry is twice the position at which the cell's tie group starts, plus one if the group has other cells. So lists
ascend, and cells of one group have equal entries. A list that is made from a table is *condensed*: it has each of its
entries once, with the number of members before it.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array, plain
from ..batches import Task
from ..compiling import inline
from ..order.keys import count_below
from ..order.ranking import Ranking, group_around
from ..simd.scalars import borrowed, wide

# Of one class in one column. Its list lies from `start` to `end`; `Members` explains the others.
TOTALS = np.dtype(
    [(name, np.int64) for name in ("start", "end", "size", "unlisted", "before_unlisted", "rank_excess", "cut")]
    + [("entropy", np.float64), ("tied_pairs", np.float64)],
    align=True,
)


class Classes(NamedTuple):
    """Those of one label column."""

    sizes: Array
    entropies: Array  # of being a member, times the number of cells
    measured: Array  # the codes of those that have both members and non-members

    @classmethod
    def of(cls, sizes: Array, cells: int) -> "Classes":
        fewer = np.minimum(sizes, cells - sizes)
        shares = np.maximum(fewer, 0.5) / max(cells, 1)
        entropies = (fewer - cells) * np.log1p(-shares) - fewer * np.log(shares)
        return cls(plain(sizes, np.int64), entropies, np.flatnonzero(fewer))


class Lists(NamedTuple):
    """Those of a batch."""

    entries: Array  # the member lists, end to end
    earlier: Array  # beside each entry of condensed lists; empty for any others
    totals: Array  # per column and class
    measured: Array  # see `Classes`


class Members(NamedTuple):
    """What one class has in one column."""

    entries: Array
    earlier: Array  # empty unless the list is condensed; read it through `listed_before`
    size: int  # the listed members, and the unlisted
    entropy: float
    unlisted: int  # members in the ranking's unlisted group
    before_unlisted: int  # entries
    tied_pairs: float  # the expected neighbouring pairs of members of which one or both are tied; see `ties.py`
    rank_excess: int  # 2 R - n (N + 1), where R is the sum of the members' average ranks


@inline
def classes_of(lists: Lists, task: Task) -> Array:
    """The codes of the classes that this task is to measure."""
    return borrowed(lists.measured)[task.part :: task.parts]  # type: ignore[no-any-return]


@inline
def members_of(lists: Lists, task: Task, code: int) -> Members:
    totals = lists.totals[task.slot, code]
    return Members(
        borrowed(lists.entries)[totals.start : totals.end],
        borrowed(lists.earlier)[totals.start : totals.end + 1],
        totals.size,
        totals.entropy,
        totals.unlisted,
        totals.before_unlisted,
        totals.tied_pairs,
        totals.rank_excess,
    )


@inline
def note_cut(lists: Lists, task: Task, code: int, cut: int) -> None:
    """For a measure with thresholds: so many cells lie below the class's best cut."""
    lists.totals[task.slot, code].cut = cut


@inline
def start_of(entry: int) -> int:
    return np.int64(entry) >> 1  # type: ignore[return-value]


@inline
def end_of(entry: int, ranking: Ranking) -> int:
    return group_around(start_of(entry), ranking)[1] if entry & 1 else start_of(entry) + 1


@inline
def listed_before(index: int, members: Members) -> int:
    """The members that the entries before this one stand for."""
    return wide(members.earlier[np.uint64(index)]) if len(members.earlier) else index


@inline
def members_below(position: int, members: Members, ranking: Ranking) -> int:
    """For a position between two tie groups."""
    listed = listed_before(count_below(members.entries, 2 * position), members)
    return listed + (members.unlisted if position > ranking.unlisted_start else 0)
