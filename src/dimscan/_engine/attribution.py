"""Which factor a dimension is about, where factors are nested or go together. `docs/definitions.md` has the rules."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._inputs.design import Design
from .._inputs.groups import cross_table
from .._results.claims import LEAST_EXPLAINED, NO_CLAIM, Described, has_marker, plain_claims
from .group_regression import GroupRegression, adjusted

_ROUNDING = 1e-12
_MARKER_LEAD = 0.7  # an AUROC of 0.85
_MARKER_ERRORS = 5  # a class of few cells reaches that lead by luck


class RankMeans(NamedTuple):
    """Of some dimensions. Their ranks are scaled to run from -1 to 1, so a gap between two means is 2 AUROC - 1."""

    by_level: Sequence[Array]  # dimensions x levels, for each of a design's `filled`
    variance: Array


class _Fit(NamedTuple):
    """What a factor says of some dimensions."""

    over: int  # the place of the factor whose levels it tells apart: itself, or its groups
    values: Array  # dimensions x those levels


def described(design: Design) -> list[Described]:
    return [
        Described(factor.name, factor.classes, factor.sizes, factor.n_missing, design.judged_by(place))
        for place, factor in enumerate(design.factors)
    ]


def furthest(leads: Array) -> tuple[Array, Array]:
    """Along the last axis, the class with the greatest lead to either side, and that lead. Of two, the higher wins."""
    highest = np.nanmax(leads, -1)
    lowest = np.nanmin(leads, -1)
    rising = highest >= -lowest - _ROUNDING
    return np.where(rising, np.nanargmax(leads, -1), np.nanargmin(leads, -1)), np.where(rising, highest, lowest)


class Attribution:
    """Of one design. Its cross tables are made when a dimension first needs them."""

    def __init__(self, design: Design) -> None:
        self._design = design
        self._described = described(design)
        self._cells = int(design.filled[0].sizes.sum())
        self._cross_table = cache(self._new_cross_table)
        self._regression = cache(self._new_regression)

    def _new_cross_table(self, first: int, second: int) -> Any:
        """Cells by the levels of both."""
        a = self._design.filled[first]
        b = self._design.filled[second]
        return cross_table(a.codes[a.known], b.codes[a.known], (len(a.sizes), len(b.sizes)))

    def _shared(self, first: _Fit, second: _Fit, dims: Any = slice(None)) -> Array:
        """The covariance of two fits over the cells."""
        if first.over == second.over:
            weighted = first.values[dims] * self._design.filled[first.over].sizes
        else:
            weighted = first.values[dims] @ self._cross_table(first.over, second.over)
        return np.asarray((weighted * second.values[dims]).sum(axis=1) / self._cells)

    def _fit(self, over: int, rows: Array, values: Array) -> _Fit:
        """Centred among the cells of these levels, and 0 in any other."""
        sizes = self._design.filled[over].sizes
        centred = np.zeros((len(values), len(sizes)))
        centred[:, rows] = values - values @ sizes[rows, None] / max(sizes[rows].sum(), 1)
        return _Fit(over, centred)

    def _new_regression(self, over: int) -> GroupRegression:
        """Of the properties that these groups judge, or of a quantity on its own levels."""
        design = self._design
        rows = design.filled[over].present
        if over not in design.groups:
            return GroupRegression({over: (design.filled[over], rows)})
        levels = {}
        for place in (place for place, within in design.properties.items() if within[0] == over):
            factor = design.filled[place]
            cells = self._cross_table(over, place)[rows][:, : factor.n_levels]
            levels[place] = factor, np.where(cells.sum(axis=1) > 0, np.ravel(cells.argmax(axis=1)), -1)
        return GroupRegression(levels)

    def _leads_within_groups(self, place: int, means: RankMeans, left_by_groups: Array) -> Array:
        """Dimensions x classes: about 2 AUROC - 1 once each group is centred; 0 where luck could give that."""
        factor = self._design.filled[place]
        finest = self._design.groups[-1]
        table = self._cross_table(finest, place)
        group_sizes = np.maximum(self._design.filled[finest].sizes, 1)
        # A class that fills a group cannot be compared with others there.
        comparable = (factor.sizes - (1 / group_sizes) @ table.power(2)).round(6)
        excess = means.by_level[place] * factor.sizes - means.by_level[finest] @ table
        scale = comparable * np.sqrt(left_by_groups)[:, None]
        leads = np.divide(excess, scale, np.zeros_like(excess), where=scale > 0).clip(-1, 1)
        return np.where(abs(leads) * np.sqrt(3 * comparable) >= _MARKER_ERRORS, leads, 0)[:, : factor.n_levels]

    def _confounded(self, claims: Array, fits: Sequence[_Fit], passes: Array) -> Array:
        """Marks for each dimension the factor that shares most with its own, if that is over half of what each says."""
        properties = self._design.properties
        winners = np.where(claims.max(axis=1) > NO_CLAIM, claims.argmax(axis=1), -1)
        variances = np.transpose([self._shared(fit, fit) for fit in fits])
        overlaps = np.zeros_like(claims)
        for winner in np.unique(winners[winners >= 0]).tolist():
            larger = np.maximum(variances, variances[:, [winner]])
            may_share = (winners == winner)[:, None] & (2 * np.minimum(variances, variances[:, [winner]]) > larger)
            may_share[:, [winner, *(place for place in properties.get(winner, ()) if place < len(fits))]] = False
            for rival in np.flatnonzero(may_share.any(axis=0)).tolist():
                # The F test has told a property that passes it from its groups.
                dims = may_share[:, rival] & ~(passes[:, rival] & (winner in properties.get(rival, ())))
                overlaps[dims, rival] = self._shared(fits[winner], fits[rival], dims) / larger[dims, rival]
        return np.asarray((overlaps > 0.5) & (np.arange(len(fits)) == overlaps.round(9).argmax(axis=1)[:, None]))

    def _between_groups(self, place: int, means: RankMeans) -> Array:
        """The share of each dimension's variance."""
        fit = self._class_means(place, means)
        return np.asarray(self._shared(fit, fit) / np.where(means.variance > 0, means.variance, np.inf))

    def _class_means(self, place: int, means: RankMeans) -> _Fit:
        present = self._design.filled[place].present
        return self._fit(place, present, means.by_level[place][:, present])

    def _judge_by_levels(self, claims: Array, is_marked: Array, means: RankMeans) -> tuple[list[_Fit], Array]:
        """Change the claims of quantities, properties and their groups. Returns all fits, and which pass their test."""
        design = self._design
        fits = [self._class_means(place, means) for place in range(len(design.factors))]
        passes = np.zeros(claims.shape, bool)
        taken = np.zeros((len(claims), len(design.filled)))  # from groups, by their properties
        for over in (*design.groups, *design.by_levels):
            groups = design.filled[over]
            tests, together = self._regression(over).test(means.by_level[over][:, groups.present])
            if over in design.by_levels:
                claims[(tests[over].share == 0) & ~is_marked[:, over], over] = NO_CLAIM
                continue
            whole = adjusted(self._between_groups(over, means), self._cells, groups.n_present)
            for place, (has_value, fitted, share) in tests.items():
                fits[place] = self._fit(over, groups.present[has_value], fitted)
                passes[:, place] = (share > 0) & (claims[:, place] > NO_CLAIM)
                claims[:, place] = np.where(passes[:, place], share * whole, NO_CLAIM)
                lost = np.where(passes[:, place], np.maximum(share, together) * whole, 0)
                within = design.properties[place]
                taken[:, within] = np.maximum(taken[:, within], lost[:, None])
        claims -= taken[:, : len(fits)]
        return fits, passes

    def _favour_markers(self, found: dict[str, Array], means: RankMeans) -> None:
        """A class that stands out within the groups beats those and their properties, however rare it is."""
        design = self._design
        claims = found["claim"]
        of_groups = np.array([place in design.groups or place in design.properties for place in range(claims.shape[1])])
        to_beat = np.nextafter(claims[:, of_groups].max(axis=1, initial=LEAST_EXPLAINED), np.inf)
        left = np.maximum(1 - self._between_groups(design.groups[-1], means), 0)
        for place, factor in enumerate(design.factors):
            if factor.classes is not None and not (of_groups[place] or factor.is_quantity):
                leads = self._leads_within_groups(place, means, left)
                wins = (abs(leads).max(axis=1) >= _MARKER_LEAD) & (claims[:, place] < to_beat)
                claims[wins, place] = to_beat[wins]
                found["top"][wins, place], found["lead"][wins, place] = furthest(leads[wins])

    def attribute(self, found: dict[str, Array], means: RankMeans) -> None:
        """Complete the dimensions x factors arrays of `PER_PAIR`. `is_trend` goes into `top` and `lead`."""
        is_marked = has_marker(self._described, found["top"], found["lead"])
        found["claim"] = plain_claims(self._described, found["explained"], is_marked)
        fits, passes = self._judge_by_levels(found["claim"], is_marked, means)
        if self._design.groups:
            self._favour_markers(found, means)
        found["confounded"] = self._confounded(found["claim"], fits, passes)
        is_quantity = np.array([factor.is_quantity for factor in self._design.factors])
        is_trend = found.pop("is_trend") | (is_quantity & ~is_marked & ~np.isnan(found["spearman"]))
        found["top"][is_trend] = -1
        found["lead"][is_trend] = found["spearman"][is_trend]
