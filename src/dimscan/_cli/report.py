"""Readable summaries of scores."""

from .._results.aggregation import AGGREGATIONS
from .._results.comparison import Comparison
from .._results.scores import Scores
from .terminal import print_table, printable

_CAPPED = "fewer dimensions than classes, so LMS cannot exceed their ratio"


def print_scores(title: str, scores: Scores) -> None:
    print(printable(title))
    counts = f"{scores.n_cells:,} cells, {scores.n_unlabelled:,} unlabelled"
    print(f"{counts}, {scores.n_dims:,} dimensions, {scores.n_classes:,} classes\n")
    summary = scores.summary()
    rows = [[method, *(summary[f"{method}-{metric}"] for metric in scores.metrics)] for method in AGGREGATIONS]
    print_table(["", *scores.metrics], rows, digits=6)
    if scores.n_dims < scores.n_classes:
        print(f"LMS is capped: {_CAPPED}")
    print()
    matches = scores.matches().fillna({"direction": ""})
    columns = (map(str, scores.classes), scores.sizes.tolist(), map(str, matches["dim"]), matches["direction"], matches["score"])
    print_table(["class", "cells", "best dimension", "direction", scores.metrics[0]], zip(*columns, strict=True))


def print_leaderboard(comparison: Comparison) -> None:
    records, metrics = comparison.records(), next(iter(comparison.values())).metrics
    shown = [f"{method}-{metric}" for method in ("LMS", "MSAS") for metric in metrics]
    counts = {"n_cells": "cells", "n_unlabelled": "unlabelled", "n_dims": "dims", "n_classes": "classes"}
    marks = {"lms_capped": ("*", _CAPPED), "different_cells": ("!", "not scored on the same cells as the others")}
    for labels in dict.fromkeys(labels for _, labels in records):
        own = {name: record for (name, key), record in records.items() if key == labels}
        print(f"{printable(labels)}, ranked by {shown[0]}")
        rows = []
        for name, record in sorted(own.items(), key=lambda item: -item[1][shown[0]]):
            signs = "".join(sign for key, (sign, _) in marks.items() if record[key])
            rows.append([f"{name} {signs}".strip(), *(record[key] for key in (*shown, *counts))])
        print_table(["embedding", *shown, *counts.values()], rows)
        print()
    for key, (sign, meaning) in marks.items():
        if any(record[key] for record in records.values()):
            print(sign, meaning)
