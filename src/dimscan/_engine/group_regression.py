"""Which properties of donors explain how those differ, with one observation for each donor."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from dimscan_kernels.arrays import Array

from .._inputs.factors import Factor
from .._inputs.groups import cross_table

_SIGNIFICANT = 0.01
_ROWS_PER_DEGREE = 6
_HIGHEST_DEGREE = 3
_MOST_JOINT_LEVELS = 100  # a property with more, such as the donor of a sample, is only fitted alone


def adjusted(share: Array, rows: int, parameters: int) -> Array:
    """Less what so many parameters, the mean among them, explain by luck."""
    return np.asarray(1 - (1 - share) * ((rows - 1) / (rows - parameters) if rows > parameters else np.nan))


class Test(NamedTuple):
    """Of one property."""

    has_value: Array  # which rows
    fitted: Array  # dimensions x those rows, by this property alone
    share: Array  # of the variance between the rows; 0 where that may be luck


class _Model(NamedTuple):
    fitted: Array
    parameters: int


def _added_share(means: Array, larger: _Model, smaller: _Model | None = None) -> Array:
    """How much higher the larger model's adjusted R² is, if its F test is significant. None stands for the mean."""
    from scipy.special import betainc

    rows = means.shape[1]
    before, fewer = (means, 1) if smaller is None else (means - smaller.fitted, smaller.parameters)
    if not rows > larger.parameters > fewer:
        return np.zeros(len(means))
    total = np.where(np.ptp(means, axis=1) > 0, means.var(axis=1), np.inf)
    left_before, left = (np.maximum(rest.var(axis=1) / total, 1e-20) for rest in (before, means - larger.fitted))
    p_values = betainc(
        (rows - larger.parameters) / 2, (larger.parameters - fewer) / 2, np.minimum(left / left_before, 1)
    )
    gain = adjusted(1 - left, rows, larger.parameters) - adjusted(1 - left_before, rows, fewer)
    return np.where(p_values < _SIGNIFICANT, gain, 0)


def _columns(factor: Factor, levels: Array) -> Array:
    """Rows x parameters: one for each class, or a smooth curve for a quantity. Rows without a value are zeros."""
    has_value = levels >= 0
    order = levels[has_value] if factor.positions is None else factor.positions[levels[has_value]]
    distinct, steps = np.unique(order, return_inverse=True)
    if factor.is_quantity:
        degree = min(max(len(steps) // _ROWS_PER_DEGREE, 1), _HIGHEST_DEGREE, len(distinct) - 1)
        values = np.vander(steps / max(len(distinct), 1), degree + 1)
    else:
        values = np.eye(len(distinct))[steps]
    columns = np.zeros((len(levels), values.shape[1]))
    columns[has_value] = values
    return columns


def _basis(columns: Iterable[Array]) -> Array:
    from scipy.linalg import orth

    return np.asarray(orth(np.column_stack(list(columns))))


def _projected(means: Array, basis: Array) -> _Model:
    return _Model(means @ basis @ basis.T, basis.shape[1])


class GroupRegression:
    """A property counts if it passes alone, as one of two that are confounded does, or beside all the others."""

    def __init__(self, levels: Mapping[int, tuple[Factor, Array]]) -> None:
        """By place, each property with its level in each row, or -1."""
        self._levels = {place: found for place, found in levels.items() if (found[1] >= 0).any()}
        columns = {
            place: _columns(factor, rows)
            for place, (factor, rows) in self._levels.items()
            if factor.is_quantity or factor.n_present <= _MOST_JOINT_LEVELS
        }
        # That a value is missing is allowed for, but is credited to no property.
        always = [mask for place in columns for mask in (self._levels[place][1] < 0, self._levels[place][1] >= 0)]
        self._alone = {place: _basis([of_one[self._levels[place][1] >= 0]]) for place, of_one in columns.items()}
        self._without = {}
        if len(columns) > 1:
            self._none = _basis(1.0 * mask for mask in always)
            self._all = _basis([self._none, *columns.values()])
            for place in columns:
                self._without[place] = _basis([self._none, *(columns[other] for other in columns if other != place)])

    def _fit_alone(self, place: int, means: Array) -> _Model:
        """To the rows that have a value."""
        if place in self._alone:
            return _projected(means, self._alone[place])
        levels = self._levels[place][1]
        _, classes, sizes = np.unique(levels[levels >= 0], return_inverse=True, return_counts=True)
        members = cross_table(np.arange(len(classes)), classes, (len(classes), len(sizes)))
        return _Model((means @ members / sizes)[:, classes], len(sizes))

    def test(self, means: Array) -> tuple[dict[int, Test], Array]:
        """For dimensions x rows: each property's test, and the share that all explain together."""
        tests = {}
        for place, (_, levels) in self._levels.items():
            known = means[:, levels >= 0]
            alone = self._fit_alone(place, known)
            tests[place] = Test(levels >= 0, alone.fitted, _added_share(known, alone))
        if not self._without:
            return tests, np.zeros(len(means))
        joint = _projected(means, self._all)
        for place, others in self._without.items():
            added = _added_share(means, joint, _projected(means, others))
            tests[place] = tests[place]._replace(share=np.maximum(tests[place].share, added))
        return tests, _added_share(means, joint, _projected(means, self._none))
