"""`dimscan score`."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from .._engine.batch import Batch
from .._engine.options import DEFAULT_METRICS, Method, Resources
from .._engine.run import Runner, runner_for
from .._inputs.request import LabelRequest
from .._messages import listing
from .._progress import Advance, bar
from .._results.comparison import Comparison, Key
from .._results.scores import Scores
from .exports import refuse_to_overwrite
from .out_folder import Job, OutFolder, file_stamp
from .report import print_leaderboard, print_scores
from .terminal import USER_ERRORS, note

_CONNECT_SECONDS = 10


class _Sweep:
    """Every file, embedding and label column. One that fails is reported, and the others go on."""

    def __init__(self, arguments: Namespace) -> None:
        self.arguments, self.failures = arguments, 0
        metrics = [name for word in arguments.metrics or DEFAULT_METRICS for name in word.split(",")]
        n_bins = arguments.n_bins[0] if len(arguments.n_bins) == 1 else arguments.n_bins
        self.method = Method.checked(metrics, n_bins, arguments.binning, arguments.split_signs)
        self.resources = Resources.checked(arguments.n_threads, arguments.max_memory, arguments.progress)
        self.files = list(dict.fromkeys(arguments.files))
        self.embeddings: dict[str, str | None] = {
            key or arguments.layer or "X": key for key in arguments.embedding or [None]
        }
        options = {name: getattr(arguments, name) for name in ("metadata", "cells", "ignore_labels", "min_cells")}
        self.request = LabelRequest(
            {key: key for key in arguments.labels}, **options, max_memory=self.resources.max_memory
        )
        self.jobs = [
            Job(file, name, key)
            for file in self.files
            for name in self.embeddings
            for key in dict.fromkeys(arguments.labels)
        ]
        self.out = None
        if arguments.out is not None:
            refuse_to_overwrite(
                [*self.files, arguments.metadata], Path(arguments.out).expanduser(), ["leaderboard.csv"]
            )
            options |= {"metadata": arguments.metadata and file_stamp(arguments.metadata), "layer": arguments.layer}
            self.out = OutFolder(arguments.out, asdict(self.method) | options | {"dim_names": arguments.dim_names})
        self.results: dict[Job, tuple[Scores, str]] = {}

    @contextmanager
    def _reporting(self, *where: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # libraries raise all sorts on a damaged file
            self.failures += 1
            cause = error if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
            note(
                f"error: {cause}"
                if len(where) == 1 and where[0] in str(cause)
                else f"error: {', '.join(where)}: {cause}"
            )

    def run(self, client: Any) -> None:
        total = len(self.files) * len(self.embeddings)
        runner = runner_for(
            client, replace(self.resources, progress=self.resources.progress if total == 1 else False), total
        )
        waiting = []
        with bar("files", total, self.resources.progress if total > 1 else False) as advance:
            for file in self.files:
                with self._reporting(file):
                    for finish in self._start_file(file, runner, advance):
                        waiting.append(finish)
                        if client is None:
                            waiting.pop()()
            for finish in waiting:
                finish()

    def _start_file(self, file: str, runner: Runner, advance: Advance) -> Iterator[Callable[[], None]]:
        stamp, batch = self._stamp(file), None
        for name, embedding in self.embeddings.items():
            jobs = [job for job in self.jobs if job[:2] == (file, name) and not self._reuse(job, stamp)]
            if not jobs:
                advance(1)
                continue
            if batch is None:
                source = self.request.open(file)
                batch = Batch(source, self.request, self.method, self.resources, runner)
                if embedding is None and self.arguments.layer is None and (others := source.embeddings()) != [None]:
                    note(f"{file}: scoring X; --embedding picks one of {listing(others)}")
            finish = None
            with self._reporting(file, name):
                finish = self._start(batch, embedding, jobs, stamp, advance)
            if finish:
                yield finish

    def _stamp(self, file: str) -> str:
        if self.out is None:
            return ""
        # In a table, the columns that are not labels are the dimensions.
        tabular = not file.lower().rstrip("/").endswith((".h5ad", ".zarr", ".npy"))
        return file_stamp(file) + (repr(sorted(self.arguments.labels)) if tabular else "")

    def _reuse(self, job: Job, stamp: str) -> bool:
        if found := self.out and self.out.finished(job, stamp):
            self.results[job] = found
            note(f"{', '.join(job)}: already finished, skipped")
        return bool(found)

    def _start(
        self, batch: Batch, embedding: str | None, jobs: list[Job], stamp: str, advance: Advance
    ) -> Callable[[], None] | None:
        matrix, ready = self.request.matrix(batch.source, embedding, self.arguments.layer), []
        for job in jobs:
            with self._reporting(*job):
                batch.target(job.labels, matrix)
                ready.append(job)
        if not ready:
            return None
        wait = batch.start(matrix, [job.labels for job in ready], self.arguments.dim_names)

        def finish() -> None:
            with self._reporting(*ready[0][:2]):
                for job, scores in zip(ready, wait(), strict=True):
                    cell_set = batch.cell_set(job.labels) if self.out or len(self.files) > 1 else ""
                    self.results[job] = scores, cell_set
                    if self.out:
                        with self._reporting(*job):
                            self.out.write(job, stamp, scores, cell_set)
            advance(1)

        return finish

    def key(self, job: Job) -> Key:
        name = job.file if len(self.embeddings) == 1 else f"{job.file}:{job.embedding}"
        return job.embedding if len(self.files) == 1 else name, job.labels


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: install dimscan's extra, as in pip install '.[dask]'") from None
    return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)


def run(arguments: Namespace) -> int:
    sweep = _Sweep(arguments)
    with ExitStack() as stack:
        sweep.run(stack.enter_context(_connect(arguments.scheduler)) if arguments.scheduler else None)
    done = [job for job in sweep.jobs if job in sweep.results]
    sweep.request.warn_of_likely_mistakes()
    comparison = Comparison(*({sweep.key(job): sweep.results[job][part] for job in done} for part in (0, 1)))  # type: ignore[arg-type]
    records = dict(zip(done, comparison.records().values(), strict=True))
    if arguments.json:
        rows = [
            job._asdict() | {name: value if value == value else None for name, value in record.items()}
            for job, record in records.items()
        ]
        print(json.dumps(rows, indent=1, allow_nan=False))
    elif len(done) == 1:
        print_scores(f"{done[0].file}: {done[0].embedding} against {done[0].labels}", sweep.results[done[0]][0])
    elif done:
        print_leaderboard(comparison)
    if sweep.out and done:
        sweep.out.write_leaderboard(comparison, records)
        note(f"tables and figures are in {sweep.out.path}")
    return 1 if sweep.failures else 0
