"""Every metric, factor score, chance level and error bar in plain NumPy, written to be read.

Each follows its definition, one dimension and one class at a time. No code is shared with the rest of dimscan, not even
for reading the labels, so the tests can check everything else against these functions. They take arrays, and match
cells by position.
"""

from ._factors import dimension_factor, factor_summaries, factor_tables
from ._metrics import (
    auroc_score,
    binary_maximum_mutual_information_score,
    discrete_scaled_mutual_info_score,
    nn_alignment_score,
    spearman_correlation_score,
)
from ._summaries import chance, exclusive_matching, half_splits, p_value, summaries

__all__ = [
    "auroc_score",
    "binary_maximum_mutual_information_score",
    "chance",
    "dimension_factor",
    "discrete_scaled_mutual_info_score",
    "exclusive_matching",
    "factor_summaries",
    "factor_tables",
    "half_splits",
    "nn_alignment_score",
    "p_value",
    "spearman_correlation_score",
    "summaries",
]
