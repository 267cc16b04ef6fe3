"""The one computation behind all evidence: log p(x, Y = y) - log p(x, Y != y), with and without some variables."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array
from dimscan_kernels.circuits.layout import Correction, Program
from dimscan_kernels.circuits.rows import Evaluator

from .._foreign import from_tensor, is_tensor

_BATCH_VALUES = 1 << 21
_BATCH_LEAVES = 1 << 28  # a fraction of a second, so that Ctrl-C is heard


class RowOdds(NamedTuple):
    place: slice
    rows: Array
    log_odds: Array
    corrected: Array
    suspect: bool  # the rows may hold infinity, which makes the odds void


def evidence_type(rows: Any) -> type:
    return np.float32 if str(rows.dtype).endswith("float32") else np.float64


class Contrast:
    """`left_out` is True for each column in turn, a list of groups of columns, or False for the odds alone."""

    def __init__(
        self, program: Program, correction: Correction, workers: int, left_out: bool | Sequence[Array]
    ) -> None:
        self._evaluator = Evaluator(program, correction, workers, leave_one_out=left_out is True)
        self._groups = () if isinstance(left_out, bool) else left_out
        self._batch = max(min(_BATCH_VALUES // len(program.centres), _BATCH_LEAVES // len(program.kinds)), 64)

    def batches(self, evidence: Any, y: Array, weights: Array | None) -> Iterator[RowOdds]:
        """Each has filled in its rows of `weights`: how far the odds fall without each column or group."""
        for start in range(0, len(y), self._batch):
            span = slice(start, start + self._batch)
            dtype = evidence_type(evidence)
            rows: Array = np.asarray(from_tensor(evidence[span]) if is_tensor(evidence) else evidence[span], dtype)
            single = None if weights is None or self._groups else weights[span]
            batch = RowOdds(span, rows, *self._evaluator.run(rows, y[span], single))
            for place, group in enumerate(self._groups):
                assert weights is not None
                reduced = rows.copy()
                reduced[:, group] = np.nan
                weights[span, place] = batch.log_odds - self._evaluator.run(reduced, y[span], None)[0]
            yield batch

    def log_odds(self, rows: Array, y: Array, weights: Array | None = None) -> Array:
        """Of finite rows."""
        return np.concatenate([np.zeros(0), *(batch.log_odds for batch in self.batches(rows, y, weights))])
