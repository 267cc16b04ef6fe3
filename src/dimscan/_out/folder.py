"""An output folder that is being written: a subfolder for each result, which a rerun can skip, and their leaderboard.

Several processes may share it without a lock. Each moves its files in only when all are whole, and `done.json` holds a
digest of every one, so a result is reused only if all its files are those that one run wrote.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .. import __version__
from .._atomic import atomic_write, remove_abandoned_drafts
from .._core.options import Binning
from .._engine.jobs import Result
from .._messages import InputError
from .._ownership import foreign, refuse_in_the_way, remove_written, writing_to
from .._results.archive import encode
from .._results.identity import Entry, relative_to, superseded
from .._results.joining import comparison_of
from .._results.leaderboards import RowKey, warn_of_unlike
from .finished import DONE, Finished, digest, finished_at, finished_in, with_names
from .leaderboard import EVERY_OUTPUT, ReportOptions, is_up_to_date, refuse_leaderboard_in_the_way, write_leaderboard
from .outdated import Stored, after_moves, of_edited_rows, of_failed_runs, of_repeated_work, settings_of
from .stamps import Stamps, mark_of
from .subfolder import EVERY_FILE_NAME, file_names, write_scores
from .tasks import Task, is_subfolder_name


class Tally(NamedTuple):
    """Of the results in a folder, after a job."""

    ranked: int
    other_settings: int
    withdrawn: int
    damaged: list[str]  # the cause of each

    @property
    def notes(self) -> list[str]:
        notes = [f"left out of the leaderboard: {cause}" for cause in self.damaged]
        if self.withdrawn:
            notes.append(f"earlier results that no longer hold have left the leaderboard: {self.withdrawn:,}")
        return notes


class OutFolder:
    def __init__(self, path: Path, table: Path | None, inputs: Collection[Path]) -> None:
        """`table` is the file that lists the job's runs, if there is one."""
        refuse_in_the_way(path, (), inputs)
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._table = table and relative_to(table.resolve(), path)
        self._inputs = inputs
        self._stamps = Stamps()
        self._entries: dict[tuple[Path, str], Entry] = {}

    def _entry(self, finished: Finished) -> Entry:
        known = finished.folder, digest(finished.done)
        if known not in self._entries:
            self._entries[known] = finished.entry()
        return self._entries[known]

    def reusable(self, task: Task) -> Result | None:
        """A table that the user has edited since is left as it is."""
        folder = task.subfolder(self.path)
        key = task.key(self._stamps)
        remove_abandoned_drafts(folder)
        if (finished := finished_at(folder)) and (done := finished.done).get("key") == key:
            with suppress(OSError, ValueError, LookupError, TypeError):
                changed = [name for name, old in done["files"].items() if digest((folder / name).read_bytes()) != old]
                if len(foreign(folder, changed)) == len(changed):
                    return Result(self._entry(finished).scores, done["cell_set"], done["order"], done["sequence"])
        return None

    def refuse_in_the_way(self, tasks: Sequence[Task], report: ReportOptions) -> None:
        """Before any work: whatever the tasks and their leaderboard would overwrite."""
        results, _ = self._read(finished_in(self.path))
        descriptions = [*(task.run.description for task in tasks), *(entry.description for _, entry in results)]
        refuse_leaderboard_in_the_way(self.path, report, descriptions, self._inputs)
        for task in tasks:
            names = file_names(task.sweep.method, with_errors=bool(task.sweep.resampling.n_splits))
            try:
                refuse_in_the_way(task.subfolder(self.path), names)
            except InputError:
                if not self.reusable(task):
                    raise

    def write(self, task: Task, result: Result) -> None:
        folder = task.subfolder(self.path)
        folder.mkdir(exist_ok=True)
        with writing_to(folder, EVERY_FILE_NAME, self._inputs) as drafts:
            write_scores(result.scores, drafts)
            about = dict(task.run.description)
            done = {
                "file": about.pop("file"),
                "embedding": about.pop("embedding"),
                "labels": task.labels,
                "run": encode(list(about.items())),
                "origin": task.origin.pack(self.path),
                "table": self._table,
                "mark": mark_of(task.run.resolved),
                "version": task.version(self._stamps),
                "key": task.key(self._stamps),
                "cell_set": result.cell_set,
                "order": result.order,
                "sequence": result.sequence,
                "files": {path.name: digest(path.read_bytes()) for path in sorted(drafts.iterdir())},
            }
            with atomic_write(drafts / DONE) as file:
                file.write(json.dumps(done, indent=1).encode())

    def _read(self, found: Sequence[Finished]) -> tuple[list[Stored], list[str]]:
        """Those that are whole, and what is wrong with the others."""
        results = []
        damaged = []
        for finished in found:
            try:
                results.append(Stored(finished, self._entry(finished)))
            except (OSError, ValueError) as error:
                damaged.append(str(error))
        return results, damaged

    def _withdraw_outdated(self, tasks: Sequence[Task], failed: Sequence[Task]) -> set[Path]:
        """Such a result loses its `done.json`, and keeps its tables. Returns their subfolders."""
        results = after_moves(self._read(finished_in(self.path))[0], tasks)
        outdated = [*of_failed_runs(results, failed, self._stamps)]
        if self._table:
            outdated += of_edited_rows(results, tasks, self._table)
        folders = {result.finished.folder for result in outdated}
        outdated += of_repeated_work([result for result in results if result.finished.folder not in folders])
        for finished, _ in outdated:
            # A copy under another name is the user's, and another job may have written the result anew meanwhile.
            if is_subfolder_name(finished.folder.name) and finished_at(finished.folder) == finished:
                (finished.folder / DONE).unlink(missing_ok=True)
        return {result.finished.folder for result in outdated if is_subfolder_name(result.finished.folder.name)}

    def finish(
        self, tasks: Sequence[Task], failed: Sequence[Task], report: ReportOptions, failures: Mapping[RowKey, str]
    ) -> Tally:
        """Withdraw the results that no longer hold, and write the leaderboard of those with this job's settings.

        Whoever finds more results afterwards writes it again, so the last to be written is always complete.
        """
        settings = {
            (
                frozenset(sweep.method.metrics),
                Binning.of(sweep.method.values()),
                sweep.resampling.chance,
                sweep.factor_names,
            )
            for sweep in {task.sweep for task in tasks}
        }
        withdrawn = self._withdraw_outdated(tasks, failed)
        if withdrawn:  # a repeat of described work is no earlier result
            withdrawn -= {task.subfolder(self.path) for task in set(tasks).difference(failed)}
        while True:
            found = finished_in(self.path)
            results, damaged = self._read(found)
            alike = [entry for _, entry in results if settings_of(entry.scores) in settings]
            repeats = superseded(alike)
            ranked = with_names([entry for place, entry in enumerate(alike) if place not in repeats])
            comparison = comparison_of(ranked, failures)
            subfolders = [entry.source for entry in ranked]
            key = digest((found, subfolders, report, failures, __version__))
            if ranked and not is_up_to_date(self.path, key):
                write_leaderboard(comparison, self.path, report, subfolders, self._inputs, key)
            elif withdrawn and not ranked:
                remove_written(self.path, EVERY_OUTPUT, self._inputs)
            if finished_in(self.path) == found:
                warn_of_unlike(comparison)
                return Tally(len(ranked), len(results) - len(alike), len(withdrawn), damaged)
