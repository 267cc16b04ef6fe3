"""Array functions: a float64 matrix of dimensions x categories, with NaN for an unused category."""

from collections.abc import Callable
from typing import Any

from dimscan_kernels.jit import Array
from dimscan_kernels.scores.histogram_steps import MOST_BINS
from dimscan_kernels.scores.layout import Request, Targets

from .._engine.local import Raw
from .._engine.options import Method, Resources
from .._engine.run import LocalRunner, start_scoring
from .._inputs.dense import DenseMatrix
from .._inputs.labels import as_labels
from .._inputs.matrix import Matrix
from .._inputs.request import LabelRequest
from .._inputs.target import Selection, Target
from .._progress import compile_notice, wanted


class _WithoutSort(LocalRunner):
    """These functions report no directions, so SMI alone can skip the sort where its table of counts is small."""

    def submit(self, matrix: Matrix, targets: Targets, request: Request, n_bins: Array) -> Callable[[], Raw]:
        plain = isinstance(matrix, DenseMatrix) and not len(targets.row_starts) and not request.quantile
        small = n_bins.max() <= MOST_BINS and n_bins.max() * len(targets.sizes) <= max(matrix.shape[0], 4096)
        return super().submit(matrix, targets, request._replace(sort=not (plain and small)), n_bins)


def prepare(data: Any, labels: Any, one_hot: Any, names: str = "gt_cat_series and gt_one_hot") -> tuple[Matrix, Target]:
    if (labels is None) == (one_hot is None):
        raise ValueError(f"give exactly one of {names}")
    given = as_labels(one_hot if labels is None else labels, one_hot=labels is None)
    request = LabelRequest({"labels": given}, keep_unused=True)
    source = request.open(data)
    matrix = source.matrix(None, None)
    with compile_notice(wanted(None)):
        return matrix, request.target("labels", source, matrix.shape[0], Resources().threads)


def pairwise(matrix: Matrix, target: Target, method: Method, dim_names: Any = None) -> dict[str, Array]:
    runner = (_WithoutSort if method.metrics == ("SMI",) else LocalRunner)(Resources())
    with compile_notice(wanted(None)):
        return start_scoring(matrix, [target], method, Selection(), dim_names, runner)()[0].matrices


def nn_alignment_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """SPN: how often a member's neighbour in sorted order is a member too, beyond chance."""
    return pairwise(*prepare(all_vars_continues, gt_cat_series, gt_one_hot), Method.checked("SPN"))["SPN"]


def spearman_correlation_score(all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None) -> Array:
    """ASC: the absolute Spearman correlation of each dimension with membership."""
    return pairwise(*prepare(all_vars_continues, gt_cat_series, gt_one_hot), Method.checked("ASC"))["ASC"]


def binary_maximum_mutual_information_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None
) -> Array:
    """BMMI: the share of a class's entropy that the best single threshold removes."""
    return pairwise(*prepare(all_vars_continues, gt_cat_series, gt_one_hot), Method.checked("BMMI"))["BMMI"]


def discrete_scaled_mutual_info_score(
    all_vars_continues: Any, gt_cat_series: Any = None, gt_one_hot: Any = None, n_bins: Any = 10
) -> Array:
    """SMI: the share of a class's entropy that `n_bins` bins of equal width remove."""
    return pairwise(*prepare(all_vars_continues, gt_cat_series, gt_one_hot), Method.checked("SMI", n_bins))["SMI"]
