"""The one loop behind `score`, `compare`, DRVI's interface and the command: data x embeddings x label columns."""

import time
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from .._allocator import plain_allocator
from .._core.options import Dimensions, FactorMethod, Method, Options, Resampling, Resources, Selection, embedding_keys
from .._inputs.aligned import AlignedLabels
from .._inputs.dimensions import all_embeddings
from .._inputs.factors import named_factors
from .._inputs.needs import MemoryForWork
from .._inputs.not_finite import refuse_not_finite
from .._inputs.prepare import OpenData, Prepared, prepare
from .._inputs.request import Request
from .._inputs.shuffling import Draws
from .._inputs.target import Target
from .._matrices.matrix import Matrix, NotFinite
from .._progress import bar, compile_notice, wanted
from .._results.chance import Chance, Shuffling
from .._results.identity import Origin
from .._results.scores import Scores
from .._results.uncertainty import Splits
from .._sources.opening import is_path
from .._sources.source import Source
from . import cpu
from .backend import Backend, Runner, checked_client
from .factor_scores import FactorScoring
from .jobs import Failure, Job, Orders, Outcome, Reach, Result
from .measured import Measured, join, result_bytes
from .runners import Runners, scoring_work

# The same keys for all data, each one's own by its name, or None for all that it has.
Embeddings = Sequence[str | None] | Mapping[Hashable, Collection[str | None] | None] | None
_Resampled = Mapping[Job, tuple[Target, Draws | None]]


class Hooks(NamedTuple):
    finished: Callable[[Job], Result | None] = lambda job: None  # a result that need not be computed again
    on_open: Callable[[Source], None] = lambda source: None


class _Started(NamedTuple):
    """One embedding, being scored against each of its label columns."""

    prepared: Prepared
    targets: _Resampled
    wait: Callable[[], list[Measured]]
    share: float  # of its data's embeddings
    factor_summaries: dict[str, float]


def _all_targets(targets: _Resampled) -> list[Target]:
    """Shuffles are label columns like any other, and so share the sort."""
    return [column for target, draws in targets.values() for column in (target, *(draws.targets if draws else ()))]


@dataclass(frozen=True, eq=False)
class Sweep:
    request: Request
    method: Method
    dimensions: Dimensions
    resources: Resources
    resampling: Resampling
    client: Any = None
    factors: FactorScoring | None = None
    started: float = field(default_factory=time.time)

    @classmethod
    def of(cls, columns: Mapping[Hashable, Any], given: Mapping[str, Any]) -> "Sweep":
        """From a call's label columns, and its keywords by name."""
        method = Method.of(given)
        resources = Resources.of(given)
        resampling = Resampling.of(given)
        selection = Selection.of(given)
        factors = {} if given.get("factors") is None else named_factors(given["factors"])
        request = Request(columns, selection, resources, groups=resampling.groups, other_columns=factors.values())
        scoring = None
        if factors:
            factor_request = Request(factors, selection, resources, groups=False, other_columns=request.keys)
            scoring = FactorScoring(
                factor_request, FactorMethod(binning=method.binning, split_signs=method.split_signs)
            )
        client = checked_client(given.get("client"))
        return cls(request, method, Dimensions.of(given), resources, resampling, client, scoring)

    @property
    def _factor_columns(self) -> Mapping[Hashable, Any]:
        return self.factors.request.columns if self.factors else {}

    @property
    def factor_names(self) -> tuple[str, ...]:
        return tuple(sorted(map(str, self._factor_columns)))

    @property
    def _groups(self) -> tuple[Options, ...]:
        return self.method, self.dimensions, self.request.selection, self.resampling

    def options(self) -> dict[str, Any]:
        """All that a result may depend on."""
        options = {name: value for group in self._groups for name, value in group.values().items()}
        return options | {"factors": list(self._factor_columns.values())}

    @property
    def has_values_in_memory(self) -> bool:
        """Whether labels, factors, metadata, a mask or groups were passed as values, and not by a name or a path."""
        selection = self.request.selection
        columns = *self.request.columns.values(), *self._factor_columns.values()
        given = *columns, selection.metadata, selection.cells, self.resampling.groups
        return not all(value is None or value is False or is_path(value) for value in given)

    def origin_of(self, data: Any, embedding: str | None) -> Origin | None:
        if not is_path(data) or self.has_values_in_memory:
            return None
        options = {name: value for group in self._groups for name, value in group.identity().items()}
        if "metadata" in options:
            options["metadata"] = Path(options["metadata"]).expanduser().resolve()
        name = embedding or self.dimensions.layer or "X"
        path = Path(data).expanduser().absolute()
        file = path.resolve()
        return Origin(file, name, options, self.started, None if path == file else path)

    def score_one(self, data: Any, embedding: str | None) -> Scores:
        ((_, outcome),) = self.run({None: data}, embedding_keys({"embedding": embedding}), with_cell_sets=False)
        if isinstance(outcome, Failure):
            raise outcome.error
        return outcome.scores

    def run(
        self, data: Mapping[Hashable, Any], embeddings: Embeddings, *, with_cell_sets: bool, hooks: Hooks = Hooks()
    ) -> Iterator[Outcome]:
        """Each job with its result or failure.

        A job that was matched by position comes again, as a failure, if another shows that the order cannot be trusted.
        """
        keys = embeddings if isinstance(embeddings, Mapping) else dict.fromkeys(data, embeddings)
        orders = Orders()
        with compile_notice(wanted(self.resources.progress)), plain_allocator(self.resources.max_memory):
            for job, outcome in self._outcomes(data, keys, with_cell_sets, hooks):
                doubtful = orders.add(job, outcome) if isinstance(outcome, Result) else {}
                if job not in doubtful:
                    yield job, outcome
                yield from ((other, Failure(error, Reach.LABELS)) for other, error in doubtful.items())
        self.request.warn_of_likely_mistakes()
        if self.factors:
            self.factors.request.warn_of_likely_mistakes()

    def _outcomes(
        self,
        data: Mapping[Hashable, Any],
        keys: Mapping[Hashable, Collection[str | None] | None],
        with_cell_sets: bool,
        hooks: Hooks,
    ) -> Iterator[Outcome]:
        """On a cluster everything is started before anything is awaited; here, one embedding is held at a time."""
        are_several = len(data) > 1 or any(chosen is None or len(chosen) > 1 for chosen in keys.values())
        runners = Runners(self.client, replace(self.resources, progress=False) if are_several else self.resources)
        waiting = []
        with bar("comparing", len(data), self.resources.progress if are_several else False) as advance:
            for name in data:
                for step in self._steps(data, name, keys[name], runners, hooks):
                    if not isinstance(step, _Started):
                        yield step
                    elif self.client is None:
                        yield from self._finish(step, with_cell_sets)
                        advance(step.share)
                    else:
                        waiting.append(step)
                    del step  # before the next embedding is read
            for step in waiting:
                yield from self._finish(step, with_cell_sets)
                advance(step.share)

    def _steps(
        self,
        data: Mapping[Hashable, Any],
        name: Hashable,
        embeddings: Collection[str | None] | None,
        runners: Runners,
        hooks: Hooks,
    ) -> Iterator[Outcome | _Started]:
        """Of one container or file, which is opened only if some of its work is still to do."""
        unfinished: dict[str | None, list[Job]] = {}
        try:
            opened = data[name] if isinstance(data[name], OpenData) else None
            if embeddings is None:
                opened = opened or OpenData(data[name], self.request)
                embeddings = all_embeddings(opened.source, opened.budget)
            for job in (Job(name, embedding, labels) for embedding in embeddings for labels in self.request.columns):
                if result := hooks.finished(job):
                    yield job, result
                else:
                    unfinished.setdefault(job.embedding, []).append(job)
            if not unfinished:
                return
            opened = opened or OpenData(data[name], self.request)
            hooks.on_open(opened.source)
        except Exception as error:
            yield Job(name, None, None), Failure(error, Reach.DATA)
            return
        for jobs in unfinished.values():
            try:
                yield from self._start(opened, jobs, runners, len(embeddings), len(data))
            except Exception as error:
                yield jobs[0], Failure(error, Reach.EMBEDDING)

    def _start(
        self, data: OpenData, jobs: list[Job], runners: Runners, n_embeddings: int, n_data: int
    ) -> Iterator[Outcome | _Started]:
        def work(matrix: Matrix) -> MemoryForWork:
            return scoring_work(matrix, len(jobs) * (1 + 2 * self.resampling.chance), self.client)

        targets = {}
        with prepare(data, jobs[0].embedding, self.dimensions, work) as prepared:
            matrix = prepared.dataset.matrix
            method = self.method.for_kept(prepared.dataset.reaches, matrix.shape[1])
            for job in jobs:
                try:
                    targets[job] = prepared.labels.resampled(job.labels, self.resampling, method.metrics)
                except Exception as error:
                    yield job, Failure(error, Reach.LABELS)
        if not targets:
            return
        columns = _all_targets(targets)
        runner = runners.for_matrix(matrix, n_embeddings * n_data)
        others = self._factor_summaries(prepared, runner)
        try:
            wait = runner.submit(Backend(cpu.scan, result_bytes, join), matrix, columns, method, prepared.budget)
        except NotFinite:
            refuse_not_finite(prepared.dataset, [target.scored for target, _ in targets.values()])
        if self.client is None:
            plain_targets = [prepared.labels.target(job.labels) for job in targets]
            self.request.budget.hold(result_bytes(matrix, plain_targets, self.method) // 2, "keeping the results")
        yield _Started(prepared, targets, wait, 1 / n_embeddings, others)

    def _factor_summaries(self, prepared: Prepared, runner: Runner) -> dict[str, float]:
        if self.factors is None:
            return {}
        budget = prepared.budget.part()
        dataset = prepared.dataset
        prepared = Prepared(dataset, AlignedLabels(self.factors.request, dataset.cells, budget), budget)
        return dict(self.factors.score(prepared, self.factors.design(prepared), runner).summary().to_dict())

    def _finish(self, started: _Started, with_cell_sets: bool) -> Iterator[Outcome]:
        prepared, targets, wait, _, others = started
        results = []
        try:
            try:
                measured = iter(wait())
            except NotFinite:
                refuse_not_finite(prepared.dataset, [target.scored for target, _ in targets.values()])
            for job, (target, draws) in targets.items():
                scores = self._scores(prepared, job, target, draws, measured)
                scores = replace(scores, others=others) if others else scores
                results.append(_result(prepared, job, scores, with_cell_sets))
        except Exception as error:
            yield next(iter(targets)), Failure(error, Reach.EMBEDDING)
            return
        yield from zip(targets, results, strict=True)

    def _scores(
        self, prepared: Prepared, job: Job, target: Target, draws: Draws | None, found: Iterator[Measured]
    ) -> Scores:
        """`found` gives the results of the target, and then of its shuffles."""
        measured = next(found).only(prepared.dataset.kept(self.method.split_signs))
        chance = None
        if draws:
            parts = [top for _ in draws.targets if (top := next(found).top_dims)]
            chance = Chance.of(
                parts, self.method.metrics, draws.owners, draws.mirrored, draws.n_draws, _shuffling(draws)
            )
        splits = None
        if halves := target.halves:
            splits = Splits.of(measured.scores, measured.halves, halves.n_units, halves.freedom, halves.digest)
        parameters = {name: value for group in self._groups for name, value in group.parameters().items()}
        if self.factors:
            parameters["factors"] = self.factor_names
        if "groups" in parameters and self.resampling.groups is None and (donors := prepared.labels.groups(job.labels)):
            parameters["groups"] = donors.name
        return Scores(
            matrices=measured.scores,
            rising=None if measured.auroc is None else ~(measured.auroc < 0.5),
            cuts=measured.thresholds,
            dims=prepared.dataset.signed_dims(self.method.split_signs),
            classes=target.classes,
            sizes=target.sizes[:-1],
            n_cells=target.n_cells,
            n_unlabelled=target.n_unlabelled,
            parameters=parameters,
            labels=job.labels,
            auroc=measured.auroc,
            n_collapsed=0 if measured.crowded is None else int(measured.crowded.sum()),
            chance=chance,
            splits=splits,
        )


def _shuffling(draws: Draws) -> Shuffling:
    if draws.groups is None:
        return Shuffling()
    return Shuffling("between" if draws.are_between_groups else "within", draws.groups.count, draws.groups.name)


def _result(prepared: Prepared, job: Job, scores: Scores, with_cell_sets: bool) -> Result:
    labels = prepared.labels
    pairing = labels.pairing(job.labels)
    cell_set = labels.cell_set(job.labels) if with_cell_sets else ""
    if pairing.by != "assumed position":
        return Result(scores, cell_set, "reordered" if pairing.reorders else "kept", None)
    has_rivals = with_cell_sets or prepared.dataset.cells.relatives
    return Result(scores, cell_set, "position", labels.sequence if has_rivals else None)
