"""The registry. A metric is a row here, a file in `dimscan_kernels.measures`, and a function of the reference."""

from typing import Any, NamedTuple


class Metric(NamedTuple):
    kernel: str  # the name of its file, and of the kernel in it
    reference: str  # the name of its function in `dimscan.reference`
    needs_bins: bool = False
    has_thresholds: bool = False  # its measure also finds a cut; at most one metric may
    two_sided: bool = False  # 0.5 is chance, and both 0 and 1 are perfect
    same_for_the_rest: bool = False  # a class is as strong as all other cells together, which makes chance cheaper


METRICS = {
    "SMI": Metric("binned_information", "discrete_scaled_mutual_info_score", needs_bins=True, same_for_the_rest=True),
    "SPN": Metric("nn_alignment", "nn_alignment_score"),
    "BMMI": Metric(
        "threshold_search", "binary_maximum_mutual_information_score", has_thresholds=True, same_for_the_rest=True
    ),
    "ASC": Metric("rank_correlation", "spearman_correlation_score", same_for_the_rest=True),
    "AUROC": Metric("auroc", "auroc_score", two_sided=True, same_for_the_rest=True),
}


def strength(metric: str, scores: Any) -> Any:
    """The scores as they are aggregated and matched."""
    return abs(2 * scores - 1) if METRICS[metric].two_sided else scores
