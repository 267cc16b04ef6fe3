"""Readable summaries of scores."""

from .._results.aggregation import AGGREGATIONS
from .._results.comparison import COUNTS, MARKS, Comparison
from .._results.scores import Scores
from .terminal import print_table, printable


def print_scores(title: str, scores: Scores) -> None:
    print(printable(title))
    counts = f"{scores.n_cells:,} cells, {scores.n_unlabelled:,} unlabelled"
    print(f"{counts}, {scores.n_dims:,} dimensions, {scores.n_classes:,} classes\n")
    summary = scores.summary()
    rows = [[method, *(summary[f"{method}-{metric}"] for metric in scores.metrics)] for method in AGGREGATIONS]
    print_table(["", *scores.metrics], rows, digits=6)
    if scores.n_dims < scores.n_classes:
        print(f"LMS is capped: {MARKS['lms_capped'][1]}")
    print()
    matches = scores.matches().fillna({"direction": ""})
    columns = (
        map(str, scores.classes),
        scores.sizes.tolist(),
        map(str, matches["dim"]),
        matches["direction"],
        matches["score"],
    )
    print_table(["class", "cells", "best dimension", "direction", scores.metrics[0]], zip(*columns, strict=True))


def print_leaderboard(comparison: Comparison) -> None:
    metrics = next(iter(comparison.values())).metrics
    shown = [f"{method}-{metric}" for method in ("LMS", "MSAS") for metric in metrics]
    for labels, rows in comparison.ranked(shown[0]).items():
        print(f"{printable(labels)}, ranked by {shown[0]}")
        lines = [
            [f"{name} {signs}".strip(), *(record[key] for key in (*shown, *COUNTS))] for name, signs, record in rows
        ]
        print_table(["embedding", *shown, *COUNTS.values()], lines)
        print()
    for mark, (sign, meaning) in MARKS.items():
        if any(record[mark] for record in comparison.records().values()):
            print(sign, meaning)
