"""A summary with all that is known of it, and the summaries that combine several metrics."""

from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .chance import Chance
from .uncertainty import margin, standard_error

EMS = "EMS"
OVERALL = "overall"
MEAN_LMS = "mean_lms"
ABOVE_CHANCE = "above_chance"
MEANS: dict[str, str] = {EMS: "EMS", MEAN_LMS: "LMS"}  # each is the mean of that over the metrics that rank
LESS_CHANCE: dict[str, str] = {OVERALL: EMS, ABOVE_CHANCE: MEAN_LMS}  # each is that mean less its chance level


class Estimate(NamedTuple):
    """What was not computed is NaN."""

    summaries: tuple[str, ...]  # those of single metrics that it is the mean of
    value: float
    chance: float
    p_value: float
    held_out: float
    by_split: Array  # the first half's value less the second's; empty without splits
    freedom: float  # the degrees of freedom of its error

    @property
    def error(self) -> float:
        return float(standard_error(self.by_split)) if len(self.by_split) else np.nan

    @property
    def margin(self) -> float:
        """Half the width of its 95% interval."""
        return float(margin(self.error, self.freedom)) if len(self.by_split) else np.nan

    def less_chance(self, chance: Chance | None) -> "Estimate":
        """A shuffle's score varies no more than the value does, which bounds the error of the chance level itself."""
        return self._replace(
            value=self.value - self.chance,
            chance=0 * self.chance,
            held_out=self.held_out - self.chance,
            by_split=self.by_split * np.sqrt(1 + 1 / chance.n_draws if chance else np.nan),
        )
