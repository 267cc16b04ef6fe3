"""From a matrix and its targets to labelled scores."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import pandas as pd

from dimscan_kernels.jit import Array
from dimscan_kernels.scores.layout import AUROC, METRICS, Request, Targets

from .._inputs.containers import is_a
from .._inputs.matrix import Matrix
from .._inputs.request import name_dimensions
from .._inputs.target import Selection, Target
from .._results.scores import Scores
from .local import Raw, scan_matrix
from .options import Method, Resources
from .packing import pack, share_a_sort


class Runner(Protocol):
    def submit(self, matrix: Matrix, targets: Targets, request: Request, n_bins: Array) -> Callable[[], Raw]:
        """Start scoring, and return the function that waits for the result."""


class LocalRunner:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    def submit(self, matrix: Matrix, targets: Targets, request: Request, n_bins: Array) -> Callable[[], Raw]:
        raw = scan_matrix(matrix, targets, request, n_bins, self._resources)
        return lambda: raw


def runner_for(client: Any, resources: Resources, embeddings: int = 1) -> Runner:
    if client is None:
        return LocalRunner(resources)
    if not is_a(client, "distributed", "Client"):
        raise ValueError(f"client must be a distributed.Client, not {type(client).__name__}")
    from .cluster import ClusterRunner

    return ClusterRunner(client, resources, embeddings)


def start_scoring(
    matrix: Matrix, targets: Sequence[Target], method: Method, selection: Selection, dim_names: Any, runner: Runner
) -> Callable[[], list[Scores]]:
    """Returns the function that waits for one `Scores` per target."""
    names, n_bins = name_dimensions(matrix, dim_names), method.bins_per_column(matrix.shape[1])
    groups = share_a_sort(targets)
    pending = [runner.submit(matrix, pack([targets[i] for i in group]), method.request, n_bins) for group in groups]
    dims = pd.Index([f"{name}{sign}" for name in names for sign in "+-"]) if method.split_signs else names
    parameters = vars(method) | {"ignore_labels": tuple(selection.ignore_labels), "min_cells": selection.min_cells}

    def finish() -> list[Scores]:
        scores: dict[int, Scores] = {}
        for group, wait in zip(groups, pending, strict=True):
            raw = wait()
            if raw.not_finite:
                column, culprit = raw.not_finite
                matrix.refuse_not_finite(column, names.tolist()[column], targets[group[culprit]].scored)
            start = 0
            for i in group:
                target, own = targets[i], slice(start, start + len(targets[i].classes))
                scores[i] = Scores(
                    matrices={metric: raw.scores[METRICS.index(metric), :, own].copy() for metric in method.metrics},
                    rising=~(raw.scores[AUROC, :, own] < 0.5),
                    cuts=raw.thresholds[:, own].copy() if "BMMI" in method.metrics else None,
                    dims=dims,
                    classes=target.classes,
                    sizes=target.sizes[:-1],
                    n_cells=target.n_cells,
                    n_unlabelled=target.n_unlabelled,
                    parameters=dict(parameters),
                )
                start += len(target.sizes)
        return [scores[i] for i in range(len(targets))]

    return finish
