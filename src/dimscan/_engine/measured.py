"""What scoring a matrix gives for one label column, how large that is, and how the results of blocks are joined."""

from collections.abc import Sequence
from typing import NamedTuple

from dimscan_kernels.arrays import Array

from .._core.options import Method
from .._inputs.target import Target
from .._matrices.matrix import MAX_DIMS, Matrix
from .._results.top_dims import TopDims, n_top_dims
from .backend import along_dimensions

_DRAWN_SCORES = 2**20  # that are held before all but the strongest dimensions are dropped


class Measured(NamedTuple):
    """One target's results. The first axis of each is the dimension, two to a column where signs are split."""

    scores: dict[str, Array]  # x classes
    halves: dict[str, Array]  # x splits x 2 x classes, if the target has any
    auroc: Array | None  # x classes, if the method asks for directions
    thresholds: Array | None  # x classes
    crowded: Array | None  # whether one bin of equal width holds nearly all cells
    top_dims: TopDims | None = None  # all that a shuffle gives

    def only(self, dims: Array | slice) -> "Measured":
        scores, halves = (
            {metric: values[dims] for metric, values in found.items()} for found in (self.scores, self.halves)
        )
        auroc, thresholds, crowded = (
            None if values is None else values[dims] for values in (self.auroc, self.thresholds, self.crowded)
        )
        return Measured(scores, halves, auroc, thresholds, crowded)


def columns_at_once(targets: Sequence[Target], method: Method) -> int:
    """Few enough for the scores of all shuffles to stay small."""
    draws = sum(len(target.sizes) for target in targets if target.shuffled_classes)
    return max(_DRAWN_SCORES // (draws * len(method.metrics) * method.signs), 1) if draws else MAX_DIMS


def result_bytes(matrix: Matrix, targets: Sequence[Target], method: Method) -> int:
    """The scores, AUROC and thresholds, and as much again while they are made and labelled."""
    values = 0
    dims = matrix.shape[1] * method.signs
    metrics = len(method.metrics)
    for target in targets:
        if target.shuffled_classes:
            held = 2 * n_top_dims(target.shuffled_classes) + columns_at_once(targets, method) * method.signs
            values += 2 * len(target.sizes) * metrics * min(dims, held)
        else:
            populations = 1 + (target.halves.n_cells.size if target.halves else 0)
            values += len(target.sizes) * (populations * metrics + 2) * dims
    return 2 * 8 * values


def _whole(target: Target, parts: Sequence[Measured], firsts: Sequence[int]) -> Measured:
    if not target.shuffled_classes:
        return Measured(*map(along_dimensions, zip(*parts, strict=True)))
    found = zip((part.top_dims for part in parts), firsts, strict=True)
    top_dims = [kept._replace(dims=kept.dims + first) for kept, first in found if kept]
    return parts[0]._replace(top_dims=TopDims.among(top_dims, n_top_dims(target.shuffled_classes)))


def join(targets: Sequence[Target], blocks: Sequence[list[Measured]], firsts: Sequence[int]) -> list[Measured]:
    return [_whole(target, parts, firsts) for target, *parts in zip(targets, *blocks, strict=True)]
