"""The seam between the sweep and whatever computes the scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from dimscan_kernels.arrays import Array

from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.matrix import MAX_DIMS, Matrix
from .._memory import Budget
from .._results.leaders import Leaders, leaders_for

_DRAWN_SCORES = 2**20  # that are held before all but the leaders are dropped


class Measured(NamedTuple):
    """One target's results. The first axis of each is the dimension, two to a column where signs are split."""

    scores: dict[str, Array]  # x classes
    halves: dict[str, Array]  # x splits x 2 x classes, if the target has any
    auroc: Array | None  # x classes, if the method asks for directions
    thresholds: Array | None  # x classes
    crowded: Array | None  # whether one bin of equal width holds nearly all cells
    leaders: Leaders | None = None  # all that a shuffle gives


# A back end. It raises `NotFinite` for NaN or infinity in a scored cell.
Scan = Callable[[Matrix, Sequence[Target], Method, Resources, Budget], list[Measured]]


class Runner(Protocol):
    """Where a back end runs."""

    def submit(
        self, matrix: Matrix, targets: Sequence[Target], method: Method, budget: Budget
    ) -> Callable[[], list[Measured]]:
        """Start scoring, and return the function that waits for the result."""


class Here(NamedTuple):
    scan: Scan
    resources: Resources

    def submit(
        self, matrix: Matrix, targets: Sequence[Target], method: Method, budget: Budget
    ) -> Callable[[], list[Measured]]:
        measured = self.scan(matrix, targets, method, self.resources, budget)
        return lambda: measured


def columns_at_once(targets: Sequence[Target], method: Method) -> int:
    """Few enough for the scores of all shuffles to stay small."""
    draws = sum(len(target.sizes) for target in targets if target.shuffled_classes)
    return max(_DRAWN_SCORES // (draws * len(method.metrics) * method.signs), 1) if draws else MAX_DIMS


def result_bytes(matrix: Matrix, targets: Sequence[Target], method: Method) -> int:
    """The scores, AUROC and thresholds, and as much again while they are made and labelled."""
    values, dims, metrics = 0, matrix.shape[1] * method.signs, len(method.metrics)
    for target in targets:
        if target.shuffled_classes:
            held = 2 * leaders_for(target.shuffled_classes) + columns_at_once(targets, method) * method.signs
            values += 2 * len(target.sizes) * metrics * min(dims, held)
        else:
            populations = 1 + (target.halves.n_cells.size if target.halves else 0)
            values += len(target.sizes) * (populations * metrics + 2) * dims
    return 2 * 8 * values
