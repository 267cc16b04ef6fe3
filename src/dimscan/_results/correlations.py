"""The result of `dimscan.correlate`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .._core.options import whole_number
from .aggregation import best_matching
from .display import Displayed


def mean_correlation(values: Array) -> float:
    """The mean absolute value over the best one-to-one pairing of rows and columns."""
    strengths = abs(values)
    return float(strengths[best_matching(strengths)].mean())


def strongest(values: Array, count: int) -> Array:
    """For each row, the places of so many of its largest absolute values, the largest first."""
    return np.array([np.argsort(-abs(row), kind="stable")[:count].tolist() for row in values])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Correlations(Displayed):
    """The correlation r of every dimension of one matrix with every dimension, or gene, of another.

    Attributes
    ----------
    dims, other_dims : pandas.Index
    method : str
        "pearson" or "spearman".
    n_cells : int

    Examples
    --------
    >>> X, _ = dimscan.datasets.simulate()
    >>> dimscan.correlate(X, X[:, :3]).table.shape
    (16, 3)
    """

    values: Array
    dims: pd.Index
    other_dims: pd.Index
    method: str
    n_cells: int
    sides: tuple[str, str]  # what a figure calls the two matrices

    @property
    def table(self) -> pd.DataFrame:
        """A row for each dimension of `data`, and a column for each of `other`. A constant one has r = 0."""
        return pd.DataFrame(self.values, self.dims.copy(), self.other_dims.copy(), copy=True)

    @cached_property
    def mcc(self) -> float:
        """The mean correlation coefficient (MCC): the mean absolute r of the pairs in `matches`."""
        return mean_correlation(self.values)

    def _pairs(self, rows: Array, columns: Array) -> pd.DataFrame:
        found = {"other": self.other_dims[columns], "r": self.values[rows, columns]}
        return pd.DataFrame(found, self.dims[rows].rename("dim"))

    def matches(self) -> pd.DataFrame:
        """The one-to-one pairing of the dimensions with the greatest sum of absolute r.

        Returns
        -------
        pandas.DataFrame
            A row per pair, by the dimension of `data`, with its partner in `other` and their `r`. There are as many
            pairs as the narrower matrix has dimensions.
        """
        return self._pairs(*best_matching(abs(self.values)))

    def top(self, n: int = 10) -> pd.DataFrame:
        """For each dimension of `data`, the `n` genes or dimensions of `other` with the greatest absolute r.

        Returns
        -------
        pandas.DataFrame
            The columns `other` and `r`, with its sign, by dimension and rank. `top().loc["dim_3"]` is one dimension's.
        """
        columns = strongest(self.values, whole_number("n", n))
        rows, ranks = np.indices(columns.shape)
        return self._pairs(rows.ravel(), columns.ravel()).set_index(
            pd.Index(ranks.ravel() + 1, name="rank"), append=True
        )

    def _display(self) -> tuple[str, list[pd.DataFrame]]:
        size = f"{len(self.dims):,} x {len(self.other_dims):,} dimensions, {self.n_cells:,} cells"
        return f"Correlations: {size}, {self.method.title()}, MCC {self.mcc:.3f}", [self.matches()]
