"""Array functions: a float64 matrix of dimensions x categories, with NaN for an unused category."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dimscan_kernels.arrays import Array

from .._core.options import Dimensions, Method, Resampling, Resources, Selection
from .._engine.sweep import Sweep
from .._inputs.prepare import OpenData, prepare
from .._inputs.request import DrviLabels, Request
from .._messages import InputError
from .._progress import compile_notice, wanted

_ALL_COLUMNS = ""  # DRVI's argument is the matrix itself, so no column of a data frame is set aside
_NO_RESAMPLING = Resampling(chance=False)


class Problem:
    """A matrix and its targets as DRVI's interface takes them, checked at once."""

    def __init__(self, data: Any, labels: Any, one_hot: Any, names: str = "gt_cat_series and gt_one_hot") -> None:
        if (labels is None) == (one_hot is None):
            raise InputError(f"give exactly one of {names}")
        given = one_hot if labels is None else labels
        if isinstance(given, str):
            raise InputError(f"{names} take the labels themselves, not the name of a column")
        request = Request({"labels": given}, Selection(), Resources(), DrviLabels(one_hot=labels is None))
        self._data = OpenData(data, request)
        with compile_notice(wanted(None)), prepare(self._data, _ALL_COLUMNS, Dimensions()) as prepared:
            self.dataset = prepared.dataset
            self.target = prepared.labels.target("labels")

    def score(self, metrics: Sequence[str], dim_names: Any = None, **options: Any) -> dict[str, Array]:
        method = replace(Method.of(options | {"metrics": metrics}), directions=False)
        dimensions = Dimensions.of({"dim_names": dim_names})
        sweep = Sweep(self._data.request, method, dimensions, Resources(), _NO_RESAMPLING)
        return sweep.score_one(self._data, _ALL_COLUMNS).matrices


def nn_alignment_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """SPN: how often a member's neighbour in sorted order is a member too, beyond chance.

    Returns
    -------
    numpy.ndarray
        Dimensions x classes.

    Examples
    --------
    >>> dimscan.metrics.nn_alignment_score(*dimscan.datasets.simulate()).shape
    (16, 8)
    """
    return Problem(all_vars_continues, gt_cat_series, gt_one_hot).score(["SPN"])["SPN"]


def spearman_correlation_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """ASC: the absolute Spearman correlation of each dimension with membership.

    Returns
    -------
    numpy.ndarray
        Dimensions x classes.

    Examples
    --------
    >>> dimscan.metrics.spearman_correlation_score(*dimscan.datasets.simulate()).shape
    (16, 8)
    """
    return Problem(all_vars_continues, gt_cat_series, gt_one_hot).score(["ASC"])["ASC"]


def binary_maximum_mutual_information_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None
) -> Array:
    """BMMI: the share of a class's entropy that the best single threshold removes.

    Returns
    -------
    numpy.ndarray
        Dimensions x classes.

    Examples
    --------
    >>> dimscan.metrics.binary_maximum_mutual_information_score(*dimscan.datasets.simulate()).shape
    (16, 8)
    """
    return Problem(all_vars_continues, gt_cat_series, gt_one_hot).score(["BMMI"])["BMMI"]


def discrete_scaled_mutual_info_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None, n_bins: Any = Method.n_bins
) -> Array:
    """SMI: the share of a class's entropy that `n_bins` bins of equal width remove.

    Returns
    -------
    numpy.ndarray
        Dimensions x classes.

    Examples
    --------
    >>> dimscan.metrics.discrete_scaled_mutual_info_score(*dimscan.datasets.simulate()).shape
    (16, 8)
    """
    return Problem(all_vars_continues, gt_cat_series, gt_one_hot).score(["SMI"], n_bins=n_bins)["SMI"]
