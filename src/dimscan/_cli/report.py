"""Readable summaries of scores."""

from typing import Any

from .._results.aggregation import AGGREGATIONS
from .._results.comparison import COUNTS, MARKS, Comparison, Row
from .._results.scores import Scores
from .terminal import print_table, printable

_NO_DIRECTION = 0.1  # an AUROC this close to one half says that the class lies in the middle, or on both sides


def _interval(low: float, high: float) -> str:
    return f"{low:.3f} to {high:.3f}" if low == low else "n/a"


def _print_estimates(scores: Scores) -> None:
    estimates = scores.estimates()
    columns = {"": estimates.index, "value": estimates["value"]}
    if scores.chance:
        columns |= {"chance": estimates["chance"], "above chance": estimates["above_chance"]}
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


def print_scores(title: str, scores: Scores) -> None:
    print(printable(title))
    counts = f"{scores.n_cells:,} cells, {scores.n_unlabelled:,} unlabelled"
    print(f"{counts}, {scores.n_dims:,} dimensions, {scores.n_classes:,} classes\n")
    summary = scores.summary()
    rows = [[method, *(summary[f"{method}-{metric}"] for metric in scores.metrics)] for method in AGGREGATIONS]
    print_table(["", *scores.metrics], rows, digits=6)
    if scores.n_dims < scores.n_classes:
        print(f"LMS is capped: {MARKS['lms_capped'][1]}")
    if scores.n_collapsed:
        print(f"{MARKS['smi_collapsed'][1]} ({scores.n_collapsed:,} of {scores.n_dims:,}); try --binning quantile")
    if scores.chance or scores.splits:
        print()
        _print_estimates(scores)
    print()
    _print_matches(scores)


def _columns(row: Row, scores: Scores) -> dict[str, Any]:
    standing = row.standing
    columns: dict[str, Any] = {"embedding": f"{row.embedding} {row.signs}".strip()}
    if scores.chance:
        columns |= {"above chance": standing.above_chance, "chance": standing.chance}
    columns["mean LMS"] = standing.value
    if scores.splits:
        columns["95% interval"] = _interval(standing.value - standing.margin, standing.value + standing.margin)
        columns["ties with best"] = "yes" if standing.leads else "no"
    columns |= {f"LMS-{metric}": row.record[f"LMS-{metric}"] for metric in scores.metrics}
    return columns | {title: row.record[key] for key, title in COUNTS.items()}


def print_leaderboard(comparison: Comparison) -> None:
    for labels, rows in comparison.ranked().items():
        lines = [_columns(row, comparison[row.embedding, labels]) for row in rows]
        adjusted = " above chance" if "chance" in lines[0] else ""
        print(f"{printable(labels)}, ranked by the mean LMS{adjusted} of {', '.join(rows[0].standing.metrics)}")
        print_table(list(lines[0]), [list(line.values()) for line in lines])
        print()
    records = comparison.records().values()
    for mark, (sign, meaning) in MARKS.items():
        if any(record[mark] for record in records):
            print(sign, meaning)
