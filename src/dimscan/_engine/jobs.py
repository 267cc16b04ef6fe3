"""A sweep's jobs and their outcomes, and what one job's outcome shows about another's."""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from .._messages import InputError
from .._results.scores import Scores


class Job(NamedTuple):
    data: Hashable  # its name
    embedding: str | None
    labels: Hashable


class Result(NamedTuple):
    scores: Scores
    cell_set: str  # a digest, equal where the same cells were scored
    order: Literal["kept", "reordered", "position"]  # how the labels came to be in the order of the cells
    sequence: Sequence[str] | None  # if by position: digests of the set and of the order of the cells' names


class Reach(IntEnum):
    """What a failure concerns. The value is the number of a job's fields that all affected jobs share."""

    DATA = 1
    EMBEDDING = 2
    LABELS = 3


class Failure(NamedTuple):
    error: Exception
    reach: Reach


Outcome = tuple[Job, Result | Failure]


class Orders:
    """Labels that are matched by position fit one order of the cells, and other data can show that it is another."""

    def __init__(self) -> None:
        self._reordered: dict[Hashable, Job] = {}  # by label column
        self._by_position: dict[Job, Sequence[str] | None] = {}
        self._seen: dict[tuple[Hashable, str], dict[str, Job]] = {}  # by label column and set of names, each order

    def add(self, job: Job, result: Result) -> dict[Job, InputError]:
        """The jobs, this one or earlier ones, that turn out not to be trustworthy."""
        if result.order == "reordered":
            self._reordered.setdefault(job.labels, job)
        elif result.order == "position":
            self._by_position[job] = result.sequence
            if result.sequence:
                self._seen.setdefault((job.labels, result.sequence[0]), {}).setdefault(result.sequence[1], job)
        if (
            job.labels not in self._reordered
            and len(self._seen.get((job.labels, (result.sequence or [""])[0]), ())) < 2
        ):
            return {}
        doubtful = {earlier: error for earlier in self._by_position if (error := self._doubt(earlier))}
        for dropped in doubtful:
            del self._by_position[dropped]
        return doubtful

    def _doubt(self, job: Job) -> InputError | None:
        names, order = self._by_position[job] or ("", "")
        rivals = [rival for other, rival in self._seen.get((job.labels, names), {}).items() if other != order]
        if (witness := self._reordered.get(job.labels, next(iter(rivals), None))) is None:
            return None
        return InputError(
            "the order of its cells is ambiguous. They could be matched to the labels only by position, but "
            f"{witness.embedding if witness.data == job.data else witness.data} has its cells in another order. "
            "Give both the cells and the labels names, or score it in a call of its own"
        )
