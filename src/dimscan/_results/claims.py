"""A factor's claim on a dimension: the share that it explains, if that counts. The highest claim wins."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan_kernels.arrays import Array

LEAST_EXPLAINED = 0.1  # below this share, a dimension is about none of the factors
LEAST_NAMED = 5  # a class of fewer cells reaches an extreme AUROC by luck
NO_CLAIM = -np.inf
_MARKER_LEAD = 0.9  # a rare class explains little of the ranks, however far it stands out
_LUCK = 1e-4


class Described(NamedTuple):
    """A factor."""

    name: Hashable
    classes: pd.Index | None  # None if it is continuous
    sizes: Array  # cells per class or bin
    n_missing: int
    judged_by: Hashable = "cells"  # or "levels", or the name of the groups within which it is constant

    @property
    def entropy(self) -> float:
        shares = self.sizes[self.sizes > 0] / self.sizes.sum()
        return float(-(shares * np.log(shares)).sum())

    def p_values(self, explained: Array) -> Array:
        """Of an analysis of variance of the ranks, between its classes or bins."""
        from scipy.special import betainc

        levels = np.count_nonzero(self.sizes)
        cells = self.sizes.sum()
        unexplained = (1 - explained) * (cells - levels) / (cells - 1)
        return np.asarray(betainc((cells - levels) / 2, (levels - 1) / 2, unexplained.clip(0, 1)))

    @property
    def by_luck(self) -> float:
        """The share that it explains in one of 10,000 dimensions of noise. R² then has a beta distribution."""
        from scipy.special import betaincinv

        levels = np.count_nonzero(self.sizes)
        cells = self.sizes.sum()
        if cells == levels:
            return 1.0
        return float(1 - betaincinv((cells - levels) / 2, (levels - 1) / 2, _LUCK) * (cells - 1) / (cells - levels))


def has_marker(described: Sequence[Described], top: Array, lead: Array) -> Array:
    """Dimensions x factors: whether a class stands apart from all other cells."""
    sizes = np.transpose([factor.sizes[codes] for factor, codes in zip(described, top.T, strict=True)])
    return np.asarray((top >= 0) & (abs(lead) >= _MARKER_LEAD) & (sizes >= LEAST_NAMED))


def plain_claims(described: Sequence[Described], explained: Array, is_marked: Array) -> Array:
    """Dimensions x factors, with each factor taken alone and every cell as independent."""
    least = np.maximum([factor.by_luck for factor in described], LEAST_EXPLAINED)
    claims = np.where(explained >= least, explained, NO_CLAIM)
    return np.where(is_marked, np.maximum(claims, LEAST_EXPLAINED), claims)
