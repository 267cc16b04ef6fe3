"""`dimscan.benchmark`, and the loop over runs that the commands share with it."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from ._atomic import PathLike
from ._core.options import Dimensions, Method, Resampling, Resources, Selection, embedding_keys
from ._engine.jobs import Failure, Job, Result
from ._engine.sweep import Sweep
from ._inputs.given import several_columns
from ._inputs.runs import Run, read_runs
from ._messages import InputError, cause_of, choose, warn
from ._out.exports import refuse_to_overwrite
from ._out.folder import OutFolder
from ._out.leaderboard import RESULT_COLUMNS, TABLES, Layout
from ._results.comparison import Comparison
from ._results.runs import run_names
from ._sources.opening import is_path
from ._sources.source import Source

_KEYWORDS = [
    *(option.name for group in (Method, Resampling, Dimensions, Selection, Resources) for option in group.options()),
    *("embedding", "embeddings", "client"),
]


@dataclass
class Batch:
    """Runs that are scored with the same options. One that fails is noted, and the others go on."""

    runs: Sequence[Run]
    options: Mapping[str, Any]
    out: OutFolder | None
    on_failure: Callable[[Sequence[str], str], None] = lambda where, cause: None
    on_skip: Callable[[Sequence[str]], None] = lambda where: None
    on_open: Callable[[Source], None] = lambda source: None
    unwritten: list[str] = field(default_factory=list)  # why results are not in `out`
    _outcomes: dict[tuple[Run, Hashable], Result | str] = field(default_factory=dict)

    def score(self) -> Comparison:
        if self.out:
            self.out.withdraw_edited(self.runs)
        alike: dict[Hashable, list[Run]] = {}
        for run in self.runs:
            alike.setdefault((run.metadata, *run.labels), []).append(run)
        for runs in alike.values():
            self._sweep(runs)
        names = run_names([run.description for run in self.runs])
        jobs = {(name, labels): run for name, run in zip(names, self.runs, strict=True) for labels in run.labels}
        outcomes = {key: self._outcomes[run, key[1]] for key, run in jobs.items()}
        results = {key: own for key, own in outcomes.items() if isinstance(own, Result)}
        return Comparison(
            {key: result.scores for key, result in results.items()},
            {key: result.cell_set for key, result in results.items()},
            {key: run.description for key, run in jobs.items()},
            {key: own for key, own in outcomes.items() if isinstance(own, str)},
        )

    def write_leaderboard(self, layout: Layout, comparison: Comparison) -> tuple[int, int]:
        """Returns how many results it has, and how many in the folder have other settings."""
        sweep = Sweep.of(self.runs[0].labels, self.options)
        return self.out.write_leaderboard(sweep, layout, comparison.failures) if self.out else (0, 0)

    def _sweep(self, runs: list[Run]) -> None:
        """Runs that have the same label columns and metadata."""
        metadata = runs[0].metadata or self.options.get("metadata")
        sweep = Sweep.of(runs[0].labels, {**self.options, "metadata": metadata})
        askers, embeddings = dict[Job, list[Run]](), dict[Hashable, dict[str | None, None]]()
        for run in runs:
            embeddings.setdefault(run.path, {})[run.embedding] = None
            for labels in run.labels:
                askers.setdefault(Job(run.path, run.embedding, labels), []).append(run)
        stored, within = set[tuple[Run, Hashable]](), defaultdict[Hashable, list[Job]](list)
        for job, scope in product(askers, range(len(Job._fields) + 1)):
            within[job[:scope]].append(job)

        def where(job: Job) -> list[str]:
            return [str(job.data), job.embedding or sweep.dimensions.layer or "X", str(job.labels)]

        def reuse(job: Job) -> Result | None:
            found = {run: own for run in askers[job] if self.out and (own := self.out.reusable(run, job.labels, sweep))}
            stored.update((run, job.labels) for run in found)
            if found:
                self.on_skip(where(job))
            return next(iter(found.values()), None)

        sweep.finished, sweep.on_open = reuse, self.on_open
        sweep.with_cell_sets = self.out is not None or len(self.runs) > 1
        for job, outcome in sweep.run({path: path for path in embeddings}, embeddings):
            if isinstance(outcome, Failure):
                self.on_failure(where(job)[: outcome.scope], cause := cause_of(outcome.error))
                for own in within[job[: outcome.scope]]:
                    self._fail(askers[own], own.labels, cause, sweep, replace=outcome.scope == len(job))
                continue
            for run in askers[job]:
                self._outcomes[run, job.labels] = outcome
                if self.out and (run, job.labels) not in stored:
                    try:
                        self.out.write(run, job.labels, sweep, outcome)
                    except OSError as error:
                        self.unwritten.append(str(error))
                        self.on_failure(where(job), str(error))

    def _fail(self, runs: list[Run], labels: Hashable, cause: str, sweep: Sweep, *, replace: bool) -> None:
        """A result that was reused stands, even if its file cannot be opened for another."""
        for run in (run for run in runs if replace or (run, labels) not in self._outcomes):
            self._outcomes[run, labels] = cause
            if self.out:
                self.out.withdraw_outdated(run, labels, sweep)


def planned(table: Any, labels: Any, out: PathLike | None, options: Mapping[str, Any]) -> Batch:
    """All that can be refused before any run is scored, is."""
    columns = {} if labels is None else several_columns(labels)
    runs = read_runs(table, columns, embedding_keys(options), Dimensions.of(options).layer, RESULT_COLUMNS)
    Sweep.of(columns, options)
    if out is None:
        return Batch(runs, options, None)
    given = [*columns.values(), *(options.get(name) for name in ("metadata", "cells", "groups"))]
    if not all(own is None or is_path(own) for own in given):
        raise InputError(
            "with out=, give labels, cells and groups as column names and metadata as a file: a rerun could not tell "
            "whether values in memory have changed"
        )
    folder, listed = Path(out).expanduser(), Path(table).expanduser() if is_path(table) else None
    inputs = [listed, options.get("metadata"), *(own for run in runs for own in (run.path, run.metadata))]
    refuse_to_overwrite(inputs, folder, TABLES)
    # By a relative path, the table stays the same when a project is moved.
    relative = os.path.relpath(listed.resolve(), folder.resolve()) if listed else None
    return Batch(runs, options, OutFolder(folder, relative))


def benchmark(runs: Any, labels: Any = None, *, out: PathLike | None = None, **keywords: Any) -> Comparison:
    """Score a table of runs, such as methods x data sets x seeds. A run that fails is reported, and the rest go on.

    Parameters
    ----------
    runs
        A data frame, or a CSV, TSV or Parquet file, with a row per run. It has the column `file`, and may have
        `embedding`, `labels` and `metadata`. Paths are relative to the table's folder. Every other column describes
        the run, and `dataset` keeps rankings apart.
    labels
        The label columns of the rows that name none.
    out
        A folder for each run's results, the leaderboard and the figures. A rerun skips what is finished.
    **keywords
        Those of `compare`, but `errors`.

    Returns
    -------
    Comparison
        Its runs are named by their describing values, as in "pbmc/scVI/0". `failures` has those that failed.

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> np.save("full.npy", X); np.save("part.npy", X[:, :2])
    >>> runs = pd.DataFrame({"file": ["full.npy", "part.npy"], "method": ["full", "part"]})
    >>> dimscan.benchmark(runs, labels).aggregate(summaries="LMS-SMI")["mean_rank"].tolist()
    [1.0, 2.0]
    """
    for keyword in keywords:
        if choose("keyword", keyword, _KEYWORDS) != keyword:
            raise InputError(f"the keyword {keyword!r} must be in lower case")
    batch = planned(runs, labels, out, keywords)
    comparison = batch.score()
    comparison._report_failures()
    batch.write_leaderboard(Layout(), comparison)
    if batch.out and batch.out.withdrawn:
        warn(f"earlier results that no longer hold have left the leaderboard: {batch.out.withdrawn:,}")
    if batch.unwritten:
        warn(f"{len(batch.unwritten):,} results are not in {out}: {batch.unwritten[0]}")
    return comparison
