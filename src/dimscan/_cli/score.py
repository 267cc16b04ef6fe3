"""`dimscan score`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .._engine.jobs import Failure, Job, Result
from .._engine.sweep import Sweep
from .._messages import listing
from .._results.comparison import Comparison, Row, RowKey
from .._results.scores import Scores
from .._sources.source import Source
from .arguments import keywords
from .exports import refuse_to_overwrite
from .out_folder import Entry, OutFolder
from .report import print_leaderboard, print_scores
from .scheduler import connected
from .terminal import USER_ERRORS, note, print_json


def _report(error: Exception, where: tuple[str, ...]) -> None:
    cause = str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
    note(f"error: {cause}" if len(where) == 1 and where[0] in cause else f"error: {', '.join(where)}: {cause}")


class _Command:
    """Every file, embedding and label column. One that fails is reported, and the others go on."""

    def __init__(self, arguments: Namespace, client: Any) -> None:
        options = keywords(arguments)
        self.files = list(dict.fromkeys(arguments.files))
        self.embeddings = list(dict.fromkeys(arguments.embedding or [None]))
        self.sweep = Sweep.of({key: key for key in arguments.labels}, options | {"client": client})
        self.results: dict[Job, Result] = {}
        self.failed, self.out, self._skipped = False, None, set[Job]()
        if self.embeddings == [None] and "layer" not in options:
            self.sweep.on_open = _point_to_embeddings
        if arguments.out is not None:
            folder = Path(arguments.out).expanduser()
            refuse_to_overwrite([*self.files, options.get("metadata")], folder, ["leaderboard.csv"])
            self.out = OutFolder(folder, self.sweep)
            self.sweep.finished, self.sweep.with_cell_sets = self._reuse, True

    def entry(self, job: Job) -> Entry:
        return Entry(str(job.data), job.embedding or self.sweep.dimensions.layer or "X", str(job.labels))

    def key(self, job: Job) -> RowKey:
        file, embedding, labels = self.entry(job)
        if len(self.files) == 1:
            return embedding, labels
        return file if len(self.embeddings) == 1 else f"{file}:{embedding}", labels

    def _reuse(self, job: Job) -> Result | None:
        found = self.out.finished(self.entry(job), job.embedding) if self.out else None
        if found:
            self._skipped.add(job)
            note(f"{', '.join(self.entry(job))}: already finished, skipped")
        return found

    def run(self) -> None:
        for job, outcome in self.sweep.run({file: file for file in self.files}, self.embeddings):
            if isinstance(outcome, Failure):
                self.failed = True
                self.results.pop(job, None)
                _report(outcome.error, self.entry(job)[: outcome.scope])
                continue
            self.results[job] = outcome
            if self.out and job not in self._skipped:
                try:
                    self.out.write(self.entry(job), job.embedding, outcome)
                except USER_ERRORS as error:
                    self.failed = True
                    _report(error, self.entry(job))

    def done(self) -> list[Job]:
        """In the order of the command line."""
        labels = self.sweep.request.columns
        jobs = (Job(file, embedding, key) for file in self.files for embedding in self.embeddings for key in labels)
        return [job for job in jobs if job in self.results]


def _point_to_embeddings(source: Source) -> None:
    if source.main is not None and source.embeddings:
        note(f"{source.cells.title}: scoring X; --embedding picks one of {listing(source.embeddings)}")


def _json_row(entry: Entry, record: dict[str, Any], scores: Scores) -> dict[str, Any]:
    row = entry._asdict() | record
    if scores.splits:
        row["estimates"] = scores.estimates().to_dict("index")
    return row


def _ranked_row(row: Row) -> dict[str, Any]:
    _, value, chance, margin, leads = row.standing
    interval = {"mean_lms": value, "chance": chance, "low": value - margin, "high": value + margin}
    return row.record | (interval | {"ties_with_best": leads} if margin >= 0 else {})


def run(arguments: Namespace) -> int:
    with connected(arguments.scheduler) as client:
        command = _Command(arguments, client)
        command.run()
    results = {job: command.results[job] for job in command.done()}
    comparison = Comparison(
        {command.key(job): result.scores for job, result in results.items()},
        {command.key(job): result.cell_set for job, result in results.items()},
    )
    if arguments.json:
        records = comparison.records()
        rows = [_json_row(command.entry(job), records[command.key(job)], own.scores) for job, own in results.items()]
        print_json(rows)
    elif len(results) == 1:
        ((job, result),) = results.items()
        print_scores("{}: {} against {}".format(*command.entry(job)), result.scores)
    elif results:
        print_leaderboard(comparison)
    if command.out and results:
        entries = {command.key(job): command.entry(job) for job in results}
        ranked = comparison.ranked().items()
        best_first = {entries[row.embedding, labels]: _ranked_row(row) for labels, rows in ranked for row in rows}
        command.out.write_leaderboard(comparison, best_first)
        note(f"tables and figures are in {command.out.path}")
    return int(command.failed)
