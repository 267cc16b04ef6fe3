"""An output folder that is being written: a subfolder for each result, which a rerun can skip, and their leaderboard.

Several processes may share it without a lock. Each moves its files in only when all are whole, and `done.json` holds a
digest of every one, so a result is reused only if all its files are those that one run wrote.
"""

import json
import re
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import __version__
from .._atomic import atomic_files, atomic_write, remove_abandoned_drafts
from .._core.metrics import METRICS
from .._engine.jobs import Result
from .._engine.sweep import Sweep
from .._inputs.runs import Run
from .._results.archive import encode
from .._results.boards import warn_of_unlike
from .._results.comparison import Comparison
from .._results.runs import ORIGIN, Description, described
from .._results.scores import Scores
from .._sources.opening import files_behind
from .exports import write_table
from .finished import DONE, SCORES, Finished, digest, finished_at, finished_in, joined
from .leaderboard import Layout, earlier_outputs, write_leaderboard

_TABLES = [f"{name}.csv" for name in (*METRICS, "thresholds", *(f"{metric}_se" for metric in METRICS))]


def _write_scores(scores: Scores, folder: Path) -> None:
    from .heatmap_image import write_heatmap  # a command without --out does without matplotlib

    scores.save(folder / SCORES)
    for metric in scores.metrics:
        write_table(scores[metric], folder / f"{metric}.csv", "dim")
        if scores.splits:
            write_table(scores.standard_errors(metric), folder / f"{metric}_se.csv", "dim")
    write_table(scores.estimates(), folder / "estimates.csv", "summary")
    if scores.cuts is not None:
        write_table(scores.thresholds, folder / "thresholds.csv", "dim")
    write_table(scores._all_matches(), folder / "matches.csv", "class")
    write_heatmap(scores, folder / "heatmap.png")


def _settings(sweep: Sweep) -> str:
    """Of the options that must agree for results to be ranked together."""
    return digest((sorted(sweep.method.metrics), {**sweep.method.values(), "metrics": None}, sweep.resampling.chance))


class OutFolder:
    def __init__(self, path: Path, table: str | None = None) -> None:
        """`table` tells the file that lists the runs, if there is one, from those of other jobs."""
        self.path, self._table, self.withdrawn = path, table, 0
        self._stamps: dict[str, str] = {}
        self._scores: dict[str, Scores] = {}  # by the digest of their file
        path.mkdir(parents=True, exist_ok=True)

    def _folder(self, run: Run, labels: Hashable) -> Path:
        file, embedding, about = run.resolved, run.description["embedding"], dict(run.description)
        del about["file"], about["embedding"]
        words = (re.sub(r"[^A-Za-z0-9_]+", "_", str(word))[:40] for word in (file.stem, embedding, labels))
        return self.path / "-".join([*words, digest((str(file), embedding, labels, *sorted(about.items())))[:8]])

    def _stamp(self, name: Any) -> str:
        """Changes whenever the file, or any that it leads to, is written. Hashing would cost more than scoring.

        A file is stamped when it is first asked about, which is before it is read.
        """
        if str(name) not in self._stamps:
            stats = [(str(file), file.stat()) for file in files_behind(name) if file.exists()]
            self._stamps[str(name)] = digest(
                [(file, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for file, own in stats]
            )
        return self._stamps[str(name)]

    def _key(self, run: Run, sweep: Sweep) -> str:
        """Of all that a result depends on."""
        selection = sweep.request.selection
        options = sweep.method.values() | sweep.resampling.values() | sweep.dimensions.values() | selection.values()
        options["metadata"] = selection.metadata and self._stamp(selection.metadata)
        # In a table, the columns that are not labels are the dimensions.
        tabular = not run.path.lower().rstrip("/").endswith((".h5ad", ".h5mu", ".zarr", ".zarr.zip", ".npy"))
        labels = tabular and sorted(map(str, sweep.request.columns))
        return digest((self._stamp(run.path), run.embedding, labels, sorted(options.items()), __version__))

    def _read(self, found: Finished) -> Scores:
        if (known := found.done["files"][SCORES]) not in self._scores:
            self._scores[known] = found.scores()
        return self._scores[known]

    def reusable(self, run: Run, labels: Hashable, sweep: Sweep) -> Result | None:
        folder, key = self._folder(run, labels), self._key(run, sweep)
        remove_abandoned_drafts(folder)
        if (found := finished_at(folder)) and (done := found.done)["key"] == key:
            with suppress(OSError, ValueError, LookupError, TypeError):
                if {name: digest((folder / name).read_bytes()) for name in done["files"]} == done["files"]:
                    return Result(self._read(found), done["cell_set"], done["order"], done["sequence"])
        return None

    def write(self, run: Run, labels: Hashable, sweep: Sweep, result: Result) -> None:
        folder = self._folder(run, labels)
        folder.mkdir(exist_ok=True)
        with atomic_files(folder, stale=_TABLES) as drafts:
            _write_scores(result.scores, drafts)
            files = {path.name: digest(path.read_bytes()) for path in sorted(drafts.iterdir())}
            about = dict(run.description)
            done = {"file": about.pop("file"), "embedding": about.pop("embedding"), "labels": labels}
            done |= {"path": str(run.resolved), "run": encode(list(about.items())), "table": self._table}
            done |= {"stamp": self._stamp(run.path)}
            done |= {"key": self._key(run, sweep), "settings": _settings(sweep), "cell_set": result.cell_set}
            done |= {"order": result.order, "sequence": result.sequence, "files": files}
            with atomic_write(drafts / DONE) as file:
                file.write(json.dumps(done, indent=1).encode())
        self._scores[files[SCORES]] = result.scores

    def _withdraw(self, folder: Path) -> None:
        """The result leaves the leaderboard. Its tables stay."""
        (folder / DONE).unlink(missing_ok=True)
        self.withdrawn += 1

    def withdraw_outdated(self, run: Run, labels: Hashable, sweep: Sweep) -> None:
        """After a failure. A result stands if the file has only gone, or if the failure came with other options."""
        if (found := finished_at(self._folder(run, labels))) and run.resolved.exists():
            with suppress(OSError, ValueError):
                if found.done.get("stamp") == self._stamp(run.path) and found.done["key"] != self._key(run, sweep):
                    return
            self._withdraw(found.folder)

    def _has_same_values(self, own: Finished, run: Run) -> bool:
        with suppress(OSError, ValueError):
            return bool(own.done.get("stamp") == self._stamp(run.path))
        return False

    def withdraw_edited(self, runs: Sequence[Run]) -> None:
        """A row of the table in which either the source or the description was edited must not count twice."""

        def source(description: Description, labels: Hashable) -> Hashable:
            return *map(description.get, ORIGIN), labels

        def name(description: Description, labels: Hashable) -> Hashable:
            return frozenset(described(description).items()) or source(description, labels), labels

        jobs = [(run, labels) for run in runs for labels in run.labels]
        current, names = {self._folder(*job) for job in jobs}, {name(run.description, labels) for run, labels in jobs}
        readers = {source(run.description, labels): run for run, labels in jobs}
        for own in finished_in(self.path) if self._table else ():
            if own.done.get("table") == self._table and own.folder not in current:
                row = own.description, own.done["labels"]
                # A file that was overwritten, as by the next seed, is another source.
                reader = readers.get(source(*row))
                if name(*row) in names or (reader and self._has_same_values(own, reader)):
                    self._withdraw(own.folder)

    def write_leaderboard(self, sweep: Sweep, layout: Layout, failures: dict[Any, str]) -> tuple[int, int]:
        """Of every finished result with the settings of `sweep`. Returns how many those are, and how many others.

        Whoever finds more results afterwards writes it again, so the last to be written is always complete.
        """
        written, results, comparison = None, list[tuple[Finished, Scores]](), Comparison({})
        settings = _settings(sweep)
        while written != (found := finished_in(self.path)):
            written, results = found, []
            for own in (own for own in found if own.done.get("settings") == settings):
                with suppress(OSError, ValueError):  # it is being replaced, by someone who will write the leaderboard
                    results.append((own, self._read(own)))
            if results:
                comparison, folders = joined(results)
                comparison.failures = failures
                write_leaderboard(comparison, self.path, layout, folders)
            elif self.withdrawn:
                for name in earlier_outputs(self.path):
                    (self.path / name).unlink(missing_ok=True)
        warn_of_unlike(comparison)
        return len(comparison), len(found) - len(results)
