"""The seam between the sweep and whatever computes the scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from dimscan_kernels.arrays import Array

from .._core.metrics import METRICS
from .._core.options import Method, Resources
from .._inputs.target import Target
from .._matrices.matrix import Matrix
from .._memory import Budget

# Per pair of dimension and class: the scores and threshold, and as much again while they are made and labelled.
_RESULT_BYTES = 2 * 8 * (len(METRICS) + 1)


class Measured(NamedTuple):
    """One target's results. Each is dimensions x classes, with two dimensions to a column where signs are split."""

    scores: dict[str, Array]
    rising: Array  # whether a class has the higher values; meaningless unless the method asks for directions
    thresholds: Array | None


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
    return _RESULT_BYTES * matrix.shape[1] * method.signs * sum(len(target.sizes) for target in targets)
