"""All that the summaries of shuffled labels depend on: each draw's strongest dimensions.

The scores of all draws on every gene would take many times the memory of the result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .aggregation import POWER, best_matching, credit

_LEAST_KEPT = 128  # most embeddings are then kept whole, which is quicker to match


def n_top_dims(classes: int) -> int:
    """A best matching never needs a class to go past as many of its dimensions as there are classes."""
    return max(classes, _LEAST_KEPT)


class TopDims(NamedTuple):
    strengths: Array  # metrics x draws x dimensions that are kept; NaN where a draw has no score
    dims: Array  # likewise
    powers: Array  # metrics x draws: the sum that EMS needs, over all dimensions

    @classmethod
    def of(cls, strengths: Array, dims: Array) -> "TopDims":
        """With all these dimensions kept."""
        return cls(strengths, np.broadcast_to(dims, strengths.shape), (strengths**POWER).sum(axis=2))

    @classmethod
    def among(cls, parts: Sequence["TopDims"], kept: int) -> "TopDims":
        """Of several sets of dimensions."""
        strengths = np.concatenate([part.strengths for part in parts], axis=2)
        dims = np.concatenate([part.dims for part in parts], axis=2)
        powers = np.sum([part.powers for part in parts], axis=0)
        if strengths.shape[2] <= kept:
            return cls(strengths, dims, powers)
        best = np.argpartition(strengths, -kept, axis=2)[..., -kept:]
        return cls(np.take_along_axis(strengths, best, 2), np.take_along_axis(dims, best, 2), powers)

    def as_credits(self) -> "TopDims":
        """Their LMS is EMS. A class's credits are in the order of its scores, so the same dimensions are kept."""
        return self._replace(strengths=credit(self.strengths, self.powers[..., None]))

    def matched(self, metric: int, shuffles: Array) -> Array:
        """The LMS of each of shuffles x classes, which are draws."""
        strengths = self.strengths[metric]
        dims = self.dims[metric]
        whole = (dims == dims[0]).all()
        has_scores = ~np.isnan(strengths[:, 0])
        found = []
        for draws in shuffles:
            draws = draws[has_scores[draws]]
            matrix = strengths[draws]
            if not whole:
                kept, places = np.unique(dims[draws], return_inverse=True)
                matrix = np.zeros((len(draws), len(kept)))
                matrix[np.arange(len(draws))[:, None], places] = strengths[draws]
            found.append(matrix[best_matching(matrix)].sum() / len(draws) if len(draws) else np.nan)
        return np.array(found)
