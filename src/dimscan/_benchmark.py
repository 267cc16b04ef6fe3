"""`dimscan.benchmark`, and the loop over runs that the commands share with it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ._atomic import PathLike
from ._core.options import Dimensions, embedding_keys
from ._engine.jobs import Failure, Job, Reach, Result
from ._engine.sweep import Hooks, Sweep
from ._inputs.given import several_columns
from ._inputs.run_options import KEYWORDS
from ._inputs.runs import Run, read_runs
from ._messages import InputError, cause_of, choose, warn
from ._out.folder import OutFolder, Tally
from ._out.leaderboard import ReportOptions
from ._out.tasks import Task
from ._results.comparison import Comparison
from ._results.factors import FACTOR_SUMMARIES
from ._results.identity import Entry
from ._results.joining import comparison_of, each_once
from ._results.leaderboards import RESULT_COLUMNS, RowKey
from ._results.runs import run_names
from ._sources.opening import input_paths, is_path
from ._sources.source import Source


class Listeners(NamedTuple):
    """What a command reports while it works. `where` is the file and, if they matter, the embedding and labels."""

    on_failure: Callable[[Sequence[str], str], None] = lambda where, cause: None
    on_skip: Callable[[Sequence[str]], None] = lambda where: None
    on_open: Callable[[Source], None] = lambda source: None


class Scored(NamedTuple):
    comparison: Comparison
    failed: list[Task]
    unwritten: list[str]  # why results are not in the output folder


@dataclass(frozen=True)
class RunBatch:
    """Runs that are scored together. One that fails is noted, and the others go on."""

    runs: Sequence[Run]
    tasks: Sequence[Task]  # one for each run and label column
    out: OutFolder | None
    report: ReportOptions

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        options: Mapping[str, Any],
        out: PathLike | None,
        table: Path | None,
        report: ReportOptions,
    ) -> "RunBatch":
        """All that can be refused before any run is scored, is."""
        sweeps: dict[Hashable, Sweep] = {}  # runs with the same metadata, label columns and options read those once
        tasks = []
        for run in runs:
            shared = run.metadata, *run.labels, run.options_key
            if shared not in sweeps:
                metadata = run.metadata or options.get("metadata")
                sweeps[shared] = Sweep.of(run.labels, {**options, **run.options, "metadata": metadata})
            tasks += [Task(run, labels, sweeps[shared]) for labels in run.labels]
        if out is None:
            return cls(runs, tasks, None, report)
        if any(task.sweep.has_values_in_memory or task.run.data is not None for task in tasks):
            raise InputError(
                "with out=, give labels, factors, cells and groups as column names, and data and metadata as files: a "
                "rerun could not tell whether values in memory have changed"
            )
        inputs = input_paths(
            [table, options.get("metadata"), *(path for run in runs for path in (run.path, run.metadata))]
        )
        folder = OutFolder(Path(out).expanduser(), table, inputs)
        folder.refuse_in_the_way(tasks, report)
        return cls(runs, tasks, folder, report)

    def score(self, listeners: Listeners) -> Scored:
        by_sweep = defaultdict[Sweep, dict[Job, Task]](dict)
        for task in self.tasks:
            by_sweep[task.sweep][Job(task.run.path, task.run.embedding, task.labels)] = task
        outcomes: dict[Task, Result | str] = {}
        unwritten: list[str] = []
        for tasks in by_sweep.values():
            outcomes.update(self._sweep(tasks, listeners, unwritten))
        names = dict(
            zip(self.runs, run_names([{"file": run.path} | run.description for run in self.runs]), strict=True)
        )
        entries = []
        failures: dict[RowKey, str] = {}
        for task in self.tasks:
            run = task.run
            if isinstance(outcome := outcomes[task], str):
                failures[names[run], task.labels] = outcome
            else:
                origin = task.sweep.origin_of(run.source, run.embedding)
                entries.append(
                    Entry(names[run], task.labels, outcome.scores, outcome.cell_set, run.description, origin)
                )
        failed = [task for task in self.tasks if isinstance(outcomes[task], str)]
        return Scored(comparison_of(each_once(entries), failures), failed, unwritten)

    def finish(self, scored: Scored) -> Tally:
        """Write the output folder's leaderboard."""
        if self.out is None:
            return Tally(0, 0, 0, [])
        return self.out.finish(self.tasks, scored.failed, self.report, scored.comparison.failures)

    def _sweep(
        self, tasks: Mapping[Job, Task], listeners: Listeners, unwritten: list[str]
    ) -> Iterator[tuple[Task, Result | str]]:
        """Of tasks that share a sweep, each with its result or why it failed. A later outcome overrules an earlier."""
        sweep = next(iter(tasks.values())).sweep
        embeddings = defaultdict[Hashable, dict[str | None, None]](dict)
        affected = defaultdict[Hashable, list[Job]](list)  # by a failure of a file, an embedding or a label column
        for job in tasks:
            embeddings[job.data][job.embedding] = None
            for reach in Reach:
                affected[job[:reach]].append(job)
        reused = set[Job]()

        def where(job: Job) -> list[str]:
            return [str(job.data), job.embedding or sweep.dimensions.layer or "X", str(job.labels)]

        def reuse(job: Job) -> Result | None:
            if result := self.out.reusable(tasks[job]) if self.out else None:
                reused.add(job)
                listeners.on_skip(where(job))
            return result

        sources = {job.data: task.run.source for job, task in tasks.items()}
        with_cell_sets = self.out is not None or len(self.runs) > 1
        hooks = Hooks(reuse, listeners.on_open)
        for job, outcome in sweep.run(sources, embeddings, with_cell_sets=with_cell_sets, hooks=hooks):
            if isinstance(outcome, Failure):
                listeners.on_failure(where(job)[: outcome.reach], cause := cause_of(outcome.error))
                # A result that was reused stands, even if its file cannot be opened for another.
                lost = affected[job[: outcome.reach]]
                lost = lost if outcome.reach is Reach.LABELS else [other for other in lost if other not in reused]
                yield from ((tasks[other], cause) for other in lost)
                continue
            yield tasks[job], outcome
            if self.out and job not in reused:
                try:
                    self.out.write(tasks[job], outcome)
                except (OSError, InputError) as error:
                    unwritten.append(str(error))
                    listeners.on_failure(where(job), str(error))


def listed_runs(table: Any, labels: Any, options: Mapping[str, Any]) -> list[Run]:
    columns = {} if labels is None else several_columns(labels)
    reserved = RESULT_COLUMNS.union(() if options.get("factors") is None else FACTOR_SUMMARIES)
    return read_runs(table, columns, embedding_keys(options), Dimensions.of(options).layer, reserved)


def benchmark(runs: Any, labels: Any = None, *, out: PathLike | None = None, **keywords: Any) -> Comparison:
    """Score a table of runs, such as methods x data sets x seeds. A run that fails is reported, and the rest go on.

    Parameters
    ----------
    runs
        A data frame, or a CSV, TSV or Parquet file, with a row per run. It has the column `file` or, in a data frame,
        arrays or AnnData in `data`. It may have `embedding`, `labels` and `metadata`. Paths are relative to the table's
        folder. Every other column describes the run, and `dataset` keeps rankings apart. The columns `dims`,
        `split_signs`, `binning`, `n_bins`, `min_cells`, `ignore_labels`, `cells`, `layer` and `min_abs` also set that
        keyword for their run. One whole number in `dims` takes so many of the first dimensions.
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
        if choose("keyword", keyword, KEYWORDS) != keyword:
            raise InputError(f"the keyword {keyword!r} must be in lower case")
    table = Path(runs).expanduser() if is_path(runs) else None
    batch = RunBatch.of(listed_runs(runs, labels, keywords), keywords, out, table, ReportOptions())
    scored = batch.score(Listeners())
    tally = batch.finish(scored)
    scored.comparison._report_failures()
    for message in tally.notes:
        warn(message)
    if scored.unwritten:
        warn(f"{len(scored.unwritten):,} results are not in {out}: {scored.unwritten[0]}")
    return scored.comparison
