"""The seam between the sweep and whatever computes the scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from dimscan_kernels.arrays import Array

from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.matrix import Matrix
from .._memory import Budget


class Measured(NamedTuple):
    """One target's results. The first axis of each is the dimension, two to a column where signs are split."""

    scores: dict[str, Array]  # x classes
    halves: dict[str, Array]  # x splits x 2 x classes, if the target has any
    auroc: Array | None  # x classes, if the method asks for directions
    thresholds: Array | None  # x classes
    crowded: Array  # whether one bin of equal width holds nearly all cells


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


def result_bytes(matrix: Matrix, targets: Sequence[Target], method: Method) -> int:
    """The scores, AUROC and thresholds, and as much again while they are made and labelled."""
    values = 0
    for target in targets:
        populations = 1 + (target.halves.n_cells.size if target.halves else 0)
        values += len(target.sizes) * (populations * len(method.metrics) + 2)
    return 2 * 8 * values * matrix.shape[1] * method.signs
