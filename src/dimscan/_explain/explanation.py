"""The result of `dimscan.explain`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

from .model import ClassModel


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation:
    """The evidence of each dimension for each cell's label, or for `target`. Cells that were left out have NaN."""

    values: Array  # cells x dimensions, nats: how much the log-odds fall when the dimension is left out
    log_odds: Array  # per cell
    labels: pd.Categorical
    stored_names: pd.Index  # of the cells, maybe in the compact form that they were read in
    dims: pd.Index
    target: Any  # None where each cell's own label is explained
    class_means: Array
    model: ClassModel

    @cached_property
    def cell_names(self) -> pd.Index:
        return self.stored_names.astype(str) if self.stored_names.dtype == "string" else self.stored_names

    @property
    def classes(self) -> pd.Index:
        return self.labels.categories

    def by_class(self) -> pd.DataFrame:
        """Dimensions x classes: the mean evidence among each class's cells."""
        return pd.DataFrame(self.class_means.T, self.dims, self.classes, copy=True)

    def to_frame(self) -> pd.DataFrame:
        """`values`, with the names of the cells and dimensions."""
        return pd.DataFrame(self.values, self.cell_names, self.dims, copy=True)

    def least_supported(self, n: int = 10) -> pd.DataFrame:
        """The `n` cells with the lowest log-odds, each with the dimension that speaks most against it."""
        rows = pd.Series(self.log_odds).dropna().nsmallest(n).index.to_numpy()
        values = self.values[rows]
        columns = {
            "label": self.labels[rows],
            "log_odds": self.log_odds[rows],
            "dim": self.dims[values.argmin(axis=1)],
            "evidence": np.min(values, axis=1),
        }
        return pd.DataFrame(columns, self.stored_names[rows].tolist())

    def to_spflow(self) -> Any:
        """The fitted circuit, in float64. The last variable is the label's position in `classes`."""
        return self.model.to_spflow()

    def __repr__(self) -> str:
        what = "each cell's label" if self.target is None else repr(self.target)
        return f"<Explanation of {what}: {len(self.values):,} cells x {len(self.dims):,} dimensions>"
