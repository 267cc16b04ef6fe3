"""The one loop behind `score`, `compare`, DRVI's interface and the command: data x embeddings x label columns."""

import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from .._allocator import plain_allocator
from .._core.options import Dimensions, Method, Resampling, Resources, Selection, embedding_keys
from .._inputs.dimensions import all_embeddings
from .._inputs.request import Lineup, Opened, Request, refuse_not_finite
from .._inputs.resampling import Draws
from .._inputs.target import Target
from .._matrices.matrix import Matrix, NotFinite
from .._progress import bar, compile_notice, wanted
from .._results.identity import Origin
from .._results.scores import Scores
from .._results.uncertainty import Chance, Splits
from .._sources.opening import is_path
from .._sources.source import Dataset, Source
from . import cpu
from .backend import Backend, Here, Runner, checked_client, client_for
from .jobs import Failure, Job, Orders, Outcome, Result
from .measured import Measured, join, result_bytes
from .plan import least_memory

# The same keys for all data, each one's own by its name, or None for all that it has.
Embeddings = Sequence[str | None] | Mapping[Hashable, Collection[str | None]] | None


class _Started(NamedTuple):
    """One embedding, being scored against each of its label columns."""

    dataset: Dataset
    lineup: Lineup
    targets: dict[Job, tuple[Target, Draws | None]]
    wait: Callable[[], list[Measured]]


def _all_targets(targets: Mapping[Job, tuple[Target, Draws | None]]) -> list[Target]:
    """Shuffles are label columns like any other, and so share the sort."""
    return [own for target, draws in targets.values() for own in (target, *(draws.targets if draws else ()))]


@dataclass
class Sweep:
    request: Request
    method: Method
    dimensions: Dimensions
    resources: Resources
    resampling: Resampling
    client: Any = None
    finished: Callable[[Job], Result | None] = lambda _: None  # a result that need not be computed again
    on_open: Callable[[Source], None] = lambda _: None
    with_cell_sets: bool = False
    _started: float = field(default_factory=time.time)
    _embeddings: int = 1  # in all
    _clusters: dict[Any, Runner] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Mapping[Hashable, Any], given: Mapping[str, Any]) -> "Sweep":
        """From a call's label columns, and its keywords by name."""
        method, resources, client = Method.of(given), Resources.of(given), checked_client(given.get("client"))
        resampling = Resampling.of(given)
        request = Request(columns, Selection.of(given), resources, groups=resampling.groups)
        return cls(request, method, Dimensions.of(given), resources, resampling, client)

    def options(self) -> dict[str, Any]:
        """All that a result may depend on."""
        return (
            self.method.values() | self.resampling.values() | self.dimensions.values() | self.request.selection.values()
        )

    @property
    def has_values_in_memory(self) -> bool:
        """Whether labels, metadata, a mask or groups were passed as values, and not by a name or a path."""
        selection = self.request.selection
        given = (*self.request.columns.values(), selection.metadata, selection.cells, self.resampling.groups)
        return not all(value is None or is_path(value) for value in given)

    def origin_of(self, data: Any, embedding: str | None) -> Origin | None:
        if not is_path(data) or self.has_values_in_memory:
            return None
        options = self.method.identity() | self.dimensions.identity() | self.request.selection.identity()
        if "metadata" in options:
            options["metadata"] = Path(options["metadata"]).expanduser().resolve()
        name = embedding or self.dimensions.layer or "X"
        return Origin(Path(data).expanduser().resolve(), name, options, self._started)

    def score_one(self, data: Any, embedding: str | None) -> Scores:
        ((_, outcome),) = self.run({None: data}, embedding_keys({"embedding": embedding}))
        if isinstance(outcome, Failure):
            raise outcome.error
        return outcome.scores

    def run(self, data: Mapping[Hashable, Any], embeddings: Embeddings) -> Iterator[Outcome]:
        """Each job with its result or failure.

        A job that was matched by position comes again, as a failure, if another shows that the order cannot be trusted.
        """
        self.with_cell_sets |= len(data) > 1
        orders = Orders()
        with compile_notice(wanted(self.resources.progress)), plain_allocator(self.resources.max_memory):
            for job, outcome in self._outcomes(data, embeddings):
                doubtful = orders.add(job, outcome) if isinstance(outcome, Result) else {}
                if job not in doubtful:
                    yield job, outcome
                yield from ((own, Failure(error, 3)) for own, error in doubtful.items())
        self.request.warn_of_likely_mistakes()

    def _outcomes(self, data: Mapping[Hashable, Any], embeddings: Embeddings) -> Iterator[Outcome]:
        """On a cluster everything is started before anything is awaited; here, one embedding is held at a time."""
        waiting, keys = [], embeddings if isinstance(embeddings, Mapping) else dict.fromkeys(data, embeddings)
        shown = (
            self.resources.progress
            if len(data) > 1 or any(own is None or len(own) > 1 for own in keys.values())
            else False
        )
        with bar("comparing", len(data), shown) as advance:
            for name, item in data.items():
                for step in self._steps(name, item, keys[name], len(data)):
                    if not isinstance(step, _Started):
                        yield step
                    elif self.client is None:
                        yield from self._finish(step)
                        advance(len(data) / self._embeddings)
                    else:
                        waiting.append(step)
                    del step
            for step in waiting:
                yield from self._finish(step)
                advance(len(data) / self._embeddings)

    def _steps(
        self, name: Hashable, item: Any, embeddings: Collection[str | None] | None, n_data: int
    ) -> Iterator[Outcome | _Started]:
        open_jobs: dict[str | None, list[Job]] = {}
        try:
            opened = item if isinstance(item, Opened) else None
            if embeddings is None:
                opened = opened or self.request.open(item)
                embeddings = all_embeddings(opened.source, opened.budget)
            self._embeddings = n_data * len(embeddings)
            for job in (Job(name, embedding, labels) for embedding in embeddings for labels in self.request.columns):
                if result := self.finished(job):
                    yield job, result
                else:
                    open_jobs.setdefault(job.embedding, []).append(job)
            if not open_jobs:
                return
            opened = opened or self.request.open(item)
            self.on_open(opened.source)
        except Exception as error:
            yield Job(name, None, None), Failure(error, 1)
            return
        for jobs in open_jobs.values():
            try:
                yield from self._start(opened, jobs)
            except Exception as error:
                yield jobs[0], Failure(error, 2)

    def _start(self, opened: Opened, jobs: list[Job]) -> Iterator[Outcome | _Started]:
        budget = opened.budget.part()
        dataset = opened.dataset(jobs[0].embedding, self.dimensions, budget)
        matrix, lineup, targets = dataset.matrix, opened.lineup(dataset), {}
        self.method.check_columns(matrix.shape[1])
        columns = len(jobs) * (1 + 2 * self.resampling.chance)
        least, margin = (0, 0) if self.client else least_memory(matrix, columns)  # a worker has its own budget
        with budget.preparing(least, margin, "scoring {:,} cells x {:,} dimensions".format(*matrix.shape)):
            for job in jobs:
                try:
                    targets[job] = lineup.resampled(job.labels, self.resampling)
                except Exception as error:
                    yield job, Failure(error, 3)
        if not targets:
            return
        own = _all_targets(targets)
        try:
            wait = self._runner(matrix).submit(Backend(cpu.scan, result_bytes, join), matrix, own, self.method, budget)
        except NotFinite:
            refuse_not_finite(dataset, [target.scored for target in own])
        if self.client is None:
            self.request.budget.hold(
                result_bytes(matrix, [lineup.target(job.labels) for job in targets], self.method) // 2,
                "keeping the results",
            )
        yield _Started(dataset, lineup, targets, wait)

    def _runner(self, matrix: Matrix) -> Runner:
        resources = self.resources if self._embeddings == 1 else replace(self.resources, progress=False)
        client = client_for(matrix, self.client)
        if client is None:
            return Here(resources)
        from .cluster import Cluster

        if client not in self._clusters:
            self._clusters[client] = Cluster(client, resources, self._embeddings)
        return self._clusters[client]

    def _finish(self, started: _Started) -> Iterator[Outcome]:
        dataset, lineup, targets, wait = started
        try:
            try:
                measured = iter(wait())
            except NotFinite:
                refuse_not_finite(dataset, [target.scored for target in _all_targets(targets)])
            results = [self._result(dataset, lineup, job, *own, measured) for job, own in targets.items()]
        except Exception as error:
            yield next(iter(targets)), Failure(error, 2)
            return
        yield from zip(targets, results, strict=True)

    def _parameters(self) -> dict[str, Any]:
        parameters = self.method.parameters() | self.request.selection.parameters()
        if self.resampling.chance or self.resampling.n_splits:
            groups = self.resampling.groups
            parameters |= self.resampling.parameters() | {
                "groups": groups if isinstance(groups, str | None) else "given"
            }
        return parameters

    def _result(
        self, dataset: Dataset, lineup: Lineup, job: Job, target: Target, draws: Draws | None, found: Iterator[Measured]
    ) -> Result:
        """`found` gives the results of the target, and then of its shuffles."""
        measured, pairing, chance = next(found), lineup.pairing(job.labels), None
        if draws:
            chance = Chance.of([own for _ in draws.targets if (own := next(found).leaders)], draws.owners)
        halves, auroc = target.halves, measured.auroc
        scores = Scores(
            matrices=measured.scores,
            rising=None if auroc is None else ~(auroc < 0.5),
            cuts=measured.thresholds,
            dims=dataset.signed_dims(self.method.split_signs),
            classes=target.classes,
            sizes=target.sizes[:-1],
            n_cells=target.n_cells,
            n_unlabelled=target.n_unlabelled,
            parameters=self._parameters(),
            labels=job.labels,
            auroc=auroc,
            n_collapsed=0 if measured.crowded is None else int(measured.crowded.sum()),
            chance=chance,
            splits=Splits.of(measured.halves, halves.freedom, halves.digest) if halves else None,
        )
        cell_set = lineup.cell_set(job.labels) if self.with_cell_sets else ""
        if pairing.by != "assumed position":
            return Result(scores, cell_set, "reordered" if pairing.reorders else "kept", None)
        several = self.with_cell_sets or dataset.cells.relatives
        return Result(scores, cell_set, "position", lineup.sequence if several else None)
