"""All that the summaries of shuffled labels depend on: each draw's strongest dimensions.

Few cells need thousands of draws, and their scores on every gene would not fit in memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .aggregation import best_matching

_LEAST_KEPT = 128  # most embeddings are then kept whole, which is quicker to match


def n_top_dims(classes: int) -> int:
    """A best matching never needs a class to go past as many of its dimensions as there are classes."""
    return max(classes, _LEAST_KEPT)


class TopDims(NamedTuple):
    """Both are metrics x draws x dimensions that are kept."""

    strengths: Array  # NaN where a draw has no score
    dims: Array

    @classmethod
    def among(cls, parts: Sequence["TopDims"], kept: int) -> "TopDims":
        """Of several sets of dimensions."""
        strengths, dims = (np.concatenate(arrays, axis=2) for arrays in zip(*parts, strict=True))
        if strengths.shape[2] <= kept:
            return cls(strengths, dims)
        best = np.argpartition(strengths, -kept, axis=2)[..., -kept:]
        return cls(np.take_along_axis(strengths, best, 2), np.take_along_axis(dims, best, 2))

    def matched(self, metric: int, shuffles: Array) -> float:
        """The mean LMS of shuffles x classes, which are draws."""
        strengths = self.strengths[metric]
        dims = self.dims[metric]
        total = 0.0
        whole = (dims == dims[0]).all()
        classes = np.arange(shuffles.shape[1])[:, None]
        for draws in shuffles:
            matrix = strengths[draws]
            if not whole:
                found, places = np.unique(dims[draws], return_inverse=True)
                matrix = np.zeros((len(draws), len(found)))
                matrix[classes, places] = strengths[draws]
            total += matrix[best_matching(matrix)].sum()
        return total / shuffles.size if shuffles.size else np.nan
