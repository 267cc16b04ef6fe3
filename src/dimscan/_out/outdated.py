"""Which of a folder's results no longer hold after a job."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._core.options import Binning
from .._results.identity import Description, Entry, described, have_same_scores, is_same_run, superseded
from .._results.scores import Scores
from .finished import Finished
from .stamps import Stamps, mark_of, moved_folder
from .tasks import Task


class Stored(NamedTuple):
    finished: Finished
    entry: Entry


def settings_of(scores: Scores) -> Hashable:
    """Results are ranked together only if they agree in these."""
    factors = scores.parameters.get("factors", ())
    return frozenset(scores.metrics), Binning.of(scores.parameters), scores.chance is not None, factors


def after_moves(results: Sequence[Stored], tasks: Sequence[Task]) -> list[Stored]:
    """If a file that is gone turns up among the job's, its folder has moved, and its neighbours with it."""
    files = {mark: file for file in {task.run.resolved for task in tasks} if (mark := mark_of(file))}
    gone = {
        place: entry.origin
        for place, (_, entry) in enumerate(results)
        if entry.origin and mark_of(entry.origin.file) is None
    }
    marks = {origin.file: results[place].finished.done.get("mark") for place, origin in gone.items()}
    followed = list(results)
    for old, new in {moved_folder(file, files[mark]) for file, mark in marks.items() if mark in files}:
        for place, origin in gone.items():
            if origin.file.is_relative_to(old):
                finished, entry = results[place]
                followed[place] = Stored(finished, entry._replace(origin=origin.moved(old, new)))
    return followed


def of_edited_rows(results: Sequence[Stored], tasks: Sequence[Task], table: str) -> Iterator[Stored]:
    """Those of rows of this table that now have another file, embedding or metadata."""
    rows = defaultdict[Hashable, list[Description]](list)
    for task in tasks:
        if name := frozenset(described(task.run.row).items()):
            rows[name, task.labels].append(task.run.row | {"file": task.run.resolved})
    for result in results:
        entry = result.entry
        listed = rows.get((frozenset(described(entry.description).items()), entry.labels))
        if listed and entry.origin and result.finished.done.get("table") == table:
            recorded = {**entry.description, "file": entry.origin.file}
            if not any(row.items() <= recorded.items() for row in listed):
                yield result


def of_failed_runs(results: Sequence[Stored], failed: Sequence[Task], stamps: Stamps) -> Iterator[Stored]:
    """A result goes if its files have changed, or if the very same job now fails. A mistyped option costs none."""

    def is_outdated(task: Task, finished: Finished) -> bool:
        if "version" not in finished.done:  # release 0.2.0 recorded none
            return False
        with suppress(OSError, ValueError):
            return bool(finished.done["version"] != task.version(stamps) or finished.done["key"] == task.key(stamps))
        return True

    by_file = defaultdict[Hashable, list[Task]](list)
    for task in failed:
        if all(file.exists() for file in task.files):
            by_file[task.run.resolved, task.labels].append(task)
    for result in results:
        if (origin := result.entry.origin) is None:
            continue
        for task in by_file[origin.file, result.entry.labels]:
            is_its_run = is_same_run(task.origin, task.run.description, origin, result.entry.description)
            if is_its_run and is_outdated(task, result.finished):
                yield result


def of_repeated_work(results: Sequence[Stored]) -> Iterator[Stored]:
    """The same work with other metrics stays, for the leaderboard of those."""
    for older, newer in superseded([result.entry for result in results]).items():
        old_scores = results[older].entry.scores
        new_scores = results[newer].entry.scores
        if settings_of(old_scores) == settings_of(new_scores) or not have_same_scores(old_scores, new_scores):
            yield results[older]
