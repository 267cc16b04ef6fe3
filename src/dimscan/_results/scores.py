"""The result of `dimscan.score`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.jit import Array

from .._atomic import PathLike
from .._messages import choose
from .aggregation import AGGREGATIONS, aggregate, best_matching, strength


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Scores:
    """Every dimension against every class. `scores["SMI"]` is a dimensions x classes data frame."""

    matrices: dict[str, Array]
    rising: Array  # whether a class has the higher values
    cuts: Array | None
    dims: pd.Index
    classes: pd.Index
    sizes: Array  # cells per class
    n_cells: int  # scored
    n_unlabelled: int  # left out for a missing or ignored label
    parameters: dict[str, Any]

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self.matrices)

    @property
    def n_dims(self) -> int:
        return len(self.dims)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def _frame(self, values: Array) -> pd.DataFrame:
        return pd.DataFrame(values, self.dims.copy(), self.classes.copy(), dtype=values.dtype, copy=True)

    def __getitem__(self, metric: str) -> pd.DataFrame:
        return self._frame(self.matrices[choose("metric", metric, self.metrics)])

    def __contains__(self, metric: object) -> bool:
        return metric in self.matrices

    @property
    def thresholds(self) -> pd.DataFrame:
        """BMMI's best cut for each dimension and class: `x > threshold` reproduces the split."""
        if self.cuts is None:
            raise ValueError("thresholds come from BMMI, which was not among the metrics")
        return self._frame(self.cuts)

    @property
    def directions(self) -> pd.DataFrame:
        """ "+" where a class has the higher values of a dimension (AUROC of 0.5 or more), else "-"."""
        return self._frame(np.where(self.rising, "+", "-").astype(object))

    @cached_property
    def _summary(self) -> dict[str, float]:
        return {
            f"{method}-{metric}": aggregate(method, metric, matrix)
            for metric, matrix in self.matrices.items()
            for method in AGGREGATIONS
        }

    def summary(self) -> pd.Series:
        """LMS, MSAS and MSGS of each metric."""
        return pd.Series(self._summary, dtype=float)

    def matches(self, metric: str | None = None, *, one_to_one: bool = False) -> pd.DataFrame:
        """Each class's best `dim`, with its `score` and `direction`, by the first metric unless one is named.

        With `one_to_one`, this is LMS's matching. A class that is unmatched or undefined has missing values.
        """
        metric = self.metrics[0] if metric is None else choose("metric", metric, self.metrics)
        values = self.matrices[metric]
        classes = np.flatnonzero(~np.isnan(values).all(axis=0))
        strengths = np.nan_to_num(strength(metric, values)[:, classes])
        dims, matched = best_matching(strengths) if one_to_one else (strengths.argmax(axis=0), np.arange(len(classes)))
        classes = classes[matched]
        found = {
            "dim": pd.Series(self.dims[dims].tolist(), classes, dtype=object),
            "score": pd.Series(values[dims, classes], classes),
            "direction": pd.Series(np.where(self.rising[dims, classes], "+", "-"), classes, dtype=object),
        }
        return pd.DataFrame(found).reindex(range(self.n_classes)).set_axis(self.classes)

    def save(self, path: PathLike) -> None:
        """Write a file that `dimscan.load` opens."""
        from .storage import save

        save(self, path)

    def __repr__(self) -> str:
        counts = f"{self.n_cells:,} cells, {self.n_unlabelled:,} unlabelled"
        return f"<Scores: {self.n_dims:,} dimensions x {self.n_classes:,} classes; {counts}; {', '.join(self.metrics)}>"
