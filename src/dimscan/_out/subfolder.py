"""The files of one result."""

from pathlib import Path

from .._core.metrics import METRICS
from .._core.options import Method
from .._results.scores import Scores
from .exports import write_table
from .finished import DONE, SCORES


def file_names(method: Method, *, with_errors: bool) -> list[str]:
    tables = ["estimates", "matches", *method.metrics]
    if with_errors:
        tables += [f"{metric}_se" for metric in method.metrics]
    if method.directions and any(METRICS[metric].has_thresholds for metric in method.metrics):
        tables.append("thresholds")
    return [DONE, SCORES, "heatmap.png", *(f"{table}.csv" for table in tables)]


EVERY_FILE_NAME = file_names(Method(metrics=tuple(METRICS)), with_errors=True)


def write_scores(scores: Scores, folder: Path) -> None:
    from .heatmap_image import write_heatmap  # a command without --out does without matplotlib

    scores.save(folder / SCORES)
    for metric in scores.metrics:
        write_table(scores[metric], folder / f"{metric}.csv", "dim")
        if scores.splits:
            write_table(scores.standard_errors(metric), folder / f"{metric}_se.csv", "dim")
    write_table(scores.estimates(), folder / "estimates.csv", "summary")
    if scores.cuts is not None:
        write_table(scores.thresholds, folder / "thresholds.csv", "dim")
    write_table(scores._all_matches(), folder / "matches.csv", "class")
    write_heatmap(scores, folder / "heatmap.png")
