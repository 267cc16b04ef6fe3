"""Readable summaries of scores."""

from collections.abc import Collection, Hashable
from typing import Any

from .._messages import printable
from .._out.leaderboard import ReportOptions
from .._results.comparison import Comparison
from .._results.estimates import EMS, LESS_CHANCE, OVERALL
from .._results.leaderboards import (
    COUNTS,
    MARKS,
    Row,
    headline_summaries,
    ranked,
    records_of,
    shared_summaries,
    shuffles_of,
)
from .._results.methods import averages_of
from .._results.ranking_score import before_chance, title_of
from .._results.scores import Scores
from .legend import print_legend
from .terminal import print_json, print_table

_NO_DIRECTION = 0.1  # an AUROC this close to one half says that the class lies in the middle, or on both sides


def _interval(low: float, high: float) -> str:
    return f"{low:.3f} to {high:.3f}" if low == low else "n/a"


def _print_estimates(scores: Scores) -> None:
    estimates = scores.estimates()
    columns = {"": estimates.index, "value": map("{:.6f}".format, estimates["value"])}
    if scores.chance:
        columns |= {"chance": estimates["chance"], "above chance": estimates["above_chance"]}
    if estimates["p_value"].notna().any():
        columns["p-value"] = estimates["p_value"]
    if scores.splits:
        columns |= {
            "95% interval": map(_interval, estimates["low"], estimates["high"]),
            "held out": estimates["held_out"],
        }
    print_table(list(columns), zip(*columns.values(), strict=True))


def _print_matches(scores: Scores) -> None:
    matches = scores.matches()
    columns = {
        "class": map(str, scores.classes),
        "cells": scores.sizes.tolist(),
        "best dimension": map(str, matches["dim"]),
        "direction": matches["direction"].where(abs(matches["auroc"] - 0.5) >= _NO_DIRECTION, ""),
        scores.metrics[0]: matches["score"],
        **{name: matches[name] for name in ("chance", "se", "stability") if name in matches},
    }
    columns.setdefault("AUROC", matches["auroc"])
    print_table(list(columns), zip(*columns.values(), strict=True))


def _print_shuffles(results: Collection[Scores]) -> None:
    if shuffled := shuffles_of(results):
        print(printable(f"chance: the mean score with {shuffled}"))
    if any(scores.chance and scores.chance.by_shuffle is not None for scores in results):
        print("p-value: the share of those shuffles that score as high, counting the real labels")


def print_scores(title: str, scores: Scores) -> None:
    print(printable(title))
    counts = f"{scores.n_cells:,} cells, {scores.n_unlabelled:,} unlabelled"
    print(f"{counts}, {scores.n_dims:,} dimensions, {scores.n_classes:,} classes\n")
    _print_matches(scores)
    print()
    _print_estimates(scores)
    print()
    print_legend([*scores.summaries, "AUROC", EMS, OVERALL])
    _print_shuffles([scores])
    if scores.n_dims < scores.n_classes:
        print(f"LMS is capped: {MARKS['lms_capped'][1]}")
    if scores.n_collapsed:
        print(f"{MARKS['smi_collapsed'][1]} ({scores.n_collapsed:,} of {scores.n_dims:,}); try --binning quantile")


def _columns(row: Row, rank_by: str, summaries: list[str]) -> dict[str, Any]:
    ranking_score = row.ranking_score
    columns: dict[str, Any] = {"embedding": f"{row.title} {row.signs}".strip()}
    if rank_by in LESS_CHANCE and ranking_score.chance >= 0:
        columns[title_of(before_chance(rank_by))] = ranking_score.value
        columns["chance"] = ranking_score.chance
    merit = columns[rank_by.replace("_", " ") if rank_by in LESS_CHANCE else title_of(rank_by)] = ranking_score.merit
    columns["p-value"] = ranking_score.p_value if ranking_score.p_value > 0 else "n/a"
    columns["95% interval"] = _interval(merit - ranking_score.merit_margin, merit + ranking_score.merit_margin)
    columns["ties with best"] = ("yes" if ranking_score.leads else "no") if ranking_score.margin >= 0 else "n/a"
    columns |= {name: row.record[name] for name in summaries}
    columns["dims per class"] = row.record["dims_per_class"]
    return columns | {title: row.record[key] for key, title in COUNTS.items()}


def _print_leaderboards(comparison: Comparison, rank_by: str) -> None:
    groups = ranked(comparison, rank_by)
    summaries = shared_summaries(comparison)
    headlines = [name for name in headline_summaries(comparison) if name in summaries]
    headers = [before_chance(rank_by)]
    for group, rows in groups.items():
        lines = [_columns(row, rank_by, headlines) for row in rows]
        shown = [name for name in max(lines, key=len) if any(line.get(name, "n/a") != "n/a" for line in lines)]
        metrics = ", ".join(name.partition("-")[2] for name in rows[0].ranking_score.summaries)
        what = rank_by if rank_by in summaries else f"the {title_of(rank_by)} of {metrics}"
        print(f"{printable(group)}, ranked by {what}")
        print_table(shown, [[line.get(name, "n/a") for name in shown] for line in lines])
        print()
        headers += shown
    print_legend(headers)
    _print_shuffles(comparison.values())
    print()
    records = [row.record for rows in groups.values() for row in rows]
    if notes := [
        f"{sign} {meaning}\n" for mark, (sign, meaning) in MARKS.items() if any(record[mark] for record in records)
    ]:
        print("".join(notes))


def _print_methods(comparison: Comparison, rank_by: str, by: str, relative_to: Hashable | None) -> None:
    averages = averages_of(comparison, by, None, [rank_by])
    table = averages.table(by).droplevel("summary").sort_values("mean", ascending=False, kind="stable")
    table = table.drop(columns=["low", "high"]) if table["low"].isna().all() else table
    gaps = averages.gaps
    if relative_to is not None:
        gains = averages_of(comparison, by, relative_to, [rank_by])
        table[f"gain over {relative_to}"] = gains.table(by)["mean"].droplevel("summary")
        gaps += gains.gaps[: len(gains.runs) < len(comparison)]
    print(f"By {printable(by)}: {title_of(rank_by)}, averaged over runs and then over data sets")
    marks = table["n_datasets"].lt(len(averages.runs.index.unique("dataset"))).map({True: " !", False: ""})
    print_table([by, *table.columns], [[f"{name}{marks[name]}", *values] for name, *values in table.itertuples()])
    for gap in gaps:
        print(printable(f"! {gap}"))


def _json_rows(comparison: Comparison) -> list[dict[str, Any]]:
    rows = []
    for key, record in records_of(comparison).items():
        scores = comparison[key]
        row = {**comparison.descriptions[key], "labels": key[1], **record, "shuffled": shuffles_of([scores]) or None}
        rows.append(row | ({"estimates": scores.estimates().to_dict("index")} if scores.splits else {}))
    return rows


def print_comparison(comparison: Comparison, report: ReportOptions, *, as_json: bool, in_detail: bool = True) -> None:
    """With `in_detail`, a single result is shown class by class."""
    if as_json:
        print_json(_json_rows(comparison))
    elif len(comparison) == 1 and in_detail:
        ((key, scores),) = comparison.items()
        print_scores("{0[file]}: {0[embedding]} against {1}".format(comparison.descriptions[key], key[1]), scores)
    elif comparison:
        rank_by, by, relative_to = report.settled(comparison)
        assert rank_by is not None
        _print_leaderboards(comparison, rank_by)
        if by is not None:
            _print_methods(comparison, rank_by, by, relative_to)
