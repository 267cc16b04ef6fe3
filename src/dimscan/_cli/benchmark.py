"""`dimscan benchmark`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from .._benchmark import RunBatch, listed_runs
from .._core.options import Method, Resampling
from .._inputs.runs import Run
from .._messages import InputError, choose
from .._out.leaderboard import ReportOptions
from .._results.aggregation import summary_names
from .._results.estimates import ABOVE_CHANCE, MEANS, OVERALL
from .._results.factors import FACTOR_SUMMARIES
from .arguments import keywords
from .batches import run_batch
from .scheduler import connected


def _check(report: ReportOptions, listed: list[Run], options: dict[str, Any]) -> None:
    """Now, and not after hours of scoring."""
    runs = [{"run": "", **run.description, "labels": labels} for run in listed for labels in run.labels]
    columns = dict.fromkeys(column for run in runs for column in run)
    by = choose("column", report.by or ("method" if "method" in columns else "embedding"), columns)
    if any(by not in run for run in runs):
        raise InputError(f"some runs have no {by!r} to be averaged by")
    if report.relative_to is not None and by != "run":
        methods = dict.fromkeys(run[by] for run in runs)
        if not any(str(report.relative_to).startswith(f"{method} (") for method in methods):  # with its setting
            choose("method", report.relative_to, methods)
    if report.rank_by is not None:
        of_factors = FACTOR_SUMMARIES if "factors" in options else ()
        combined = [OVERALL, *MEANS] + [ABOVE_CHANCE] * Resampling.of(options).chance
        choose("summary", report.rank_by, [*combined, *summary_names(Method.of(options).metrics), *of_factors])


def run(arguments: Namespace) -> int:
    report = ReportOptions(arguments.rank_by, arguments.by, arguments.relative_to)
    with connected(arguments.scheduler) as client:
        options = keywords(arguments) | {"embeddings": arguments.embedding, "client": client}
        labels = arguments.labels and {key: key for key in arguments.labels}
        runs = listed_runs(arguments.runs, labels, options)
        _check(report, runs, options)
        batch = RunBatch.of(runs, options, arguments.out, Path(arguments.runs).expanduser(), report)
        return run_batch(batch, as_json=arguments.json)
