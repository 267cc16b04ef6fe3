"""The tables and figures of a whole comparison."""

from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .. import pl
from .._messages import listing, named, warn
from .._ownership import claim, refuse_in_the_way, writing_to
from .._results.comparison import Comparison
from .._results.identity import Description
from .._results.leaderboards import Row, metric_of, ranked, ranking_column, shared_summaries, shuffles_of
from .._results.methods import averages_of, method_column, places_of
from .._results.ranking_score import before_chance
from .exports import write_figure, write_table
from .finished import COMPARISON, digest, leaderboard_header

_ALWAYS = (COMPARISON, "estimates.csv", "leaderboard.csv", "leaderboard.png", "leaderboard.pdf")
_WITH_MEANS = ("methods.csv", "methods.png", "methods.pdf", "classes.png", "classes.pdf")
_WITH_BASELINE = ("gain.csv", "gain.png", "gain.pdf")
EVERY_OUTPUT = (*_ALWAYS, *_WITH_MEANS, *_WITH_BASELINE)
_SECONDS_TO_DRAW = 600
_SECONDS_TO_COPY = 10
_USUAL_BASELINE = "PCA"


class ReportOptions(NamedTuple):
    """How a comparison is summed up. None is the default."""

    rank_by: str | None = None
    by: str | None = None
    relative_to: Hashable | None = None

    def settled(self, comparison: Comparison) -> "ReportOptions":
        """`by` stays None where the runs are not to be averaged."""
        rank_by = ranking_column(comparison, self.rank_by)
        has_methods = any("method" in description for description in comparison.descriptions.values())
        if not (self.by or self.relative_to is not None or has_methods):
            return ReportOptions(rank_by)
        by = method_column(comparison, self.by)
        methods = places_of(comparison, by).unique("method").tolist()
        baseline = named(methods, _USUAL_BASELINE if self.relative_to is None else self.relative_to)
        if self.relative_to is not None and not baseline:
            warn(f"there are no gains, since the baseline {self.relative_to!r} is not among {listing(methods)}")
        return ReportOptions(rank_by, by, baseline[0] if baseline and len(methods) > 1 else None)


def _ranked_row(comparison: Comparison, row: Row, rank_by: str) -> dict[str, Any]:
    about = comparison.descriptions[row.key]
    score = row.ranking_score
    origin = {"file": about.get("file"), "embedding": about.get("embedding", row.key[0]), "labels": row.key[1]}
    plain = {before_chance(rank_by): score.value}
    interval = {"chance": score.chance, "low": score.value - score.margin, "high": score.value + score.margin}
    interval["ties_with_best"] = score.leads
    record = row.record | plain | {"shuffled": shuffles_of([comparison[row.key]])}
    return origin | {"run": row.key[0]} | about | record | (interval if score.margin >= 0 else {})


def _claim_files_of_release_0_2_0(path: Path) -> None:
    """It left no receipts. Its files are those that its comparison lists, and that were written along with that."""
    header = leaderboard_header(path)
    if header.get("written_by") != "0.2.0":
        return
    written = (path / COMPARISON).stat().st_mtime

    def is_unchanged(file: Path) -> bool:
        in_time = file.is_file() and -_SECONDS_TO_DRAW < file.stat().st_mtime - written < _SECONDS_TO_COPY
        return in_time and (file.suffix != ".csv" or file.read_bytes().startswith(b'"'))

    listed = (path / name for name in EVERY_OUTPUT if name in (COMPARISON, *header["beside"]))
    claim(path, list(filter(is_unchanged, listed)))


def refuse_leaderboard_in_the_way(
    path: Path, report: ReportOptions, descriptions: Sequence[Description], inputs: Collection[Path]
) -> None:
    """Before the work, so by the runs' descriptions alone."""
    _claim_files_of_release_0_2_0(path)
    names = list(_ALWAYS)
    if report.by or report.relative_to is not None or any("method" in description for description in descriptions):
        names += _WITH_MEANS
        by = report.by or "method"
        methods = {description[column] for description in descriptions for column in named(description, by)}
        if report.relative_to is not None or (len(methods) > 1 and named(methods, _USUAL_BASELINE)):
            names += _WITH_BASELINE
    refuse_in_the_way(path, names, inputs)


def is_up_to_date(path: Path, key: str) -> bool:
    """Whether the folder's leaderboard was written with this key, and all its files are still as they were then."""
    header = leaderboard_header(path)
    with suppress(OSError):
        written = header.get("digests", {}).items()
        return header.get("key") == key and all(digest((path / name).read_bytes()) == old for name, old in written)
    return False


def write_leaderboard(
    comparison: Comparison,
    path: Path,
    report: ReportOptions,
    subfolders: Sequence[Hashable],
    inputs: Collection[Path],
    key: str = "",
) -> None:
    """`subfolders` has one for each result, or is empty. `key` is for `is_up_to_date`."""
    folders = dict(zip(comparison, subfolders, strict=False))
    rank_by, by, relative_to = report.settled(comparison)
    assert rank_by is not None
    rows = [
        _ranked_row(comparison, row, rank_by) | ({"folder": folders[row.key]} if folders else {})
        for rows in ranked(comparison, rank_by).values()
        for row in rows
    ]
    figures: dict[str, Callable[[], Any]] = {"leaderboard": partial(pl.leaderboard, comparison, rank_by=rank_by)}
    with writing_to(path, EVERY_OUTPUT, inputs) as drafts:
        write_table(pd.DataFrame(rows), drafts / "leaderboard.csv")
        write_table(comparison.to_frame(), drafts / "estimates.csv")
        if by is not None:
            summaries = list(dict.fromkeys([rank_by, *shared_summaries(comparison)]))
            for name, baseline in {"methods": None, **({} if relative_to is None else {"gain": relative_to})}.items():
                table = averages_of(comparison, by, baseline, summaries).table(by)
                write_table(table.reset_index(), drafts / f"{name}.csv")
            metric = metric_of(rank_by)
            figures["methods"] = partial(pl.methods, comparison, rank_by, by=by)
            figures["classes"] = partial(pl.classes, comparison, metric, by=by)
        if relative_to is not None:
            figures["gain"] = partial(pl.gain, comparison, relative_to, rank_by, by=by)
        for name, draw in figures.items():
            write_figure(draw, drafts / f"{name}.png", drafts / f"{name}.pdf")
        digests = {file.name: digest(file.read_bytes()) for file in sorted(drafts.iterdir())}
        comparison._save(drafts / COMPARISON, path, beside=list(digests), digests=digests, key=key)
