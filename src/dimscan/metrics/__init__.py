"""The interface of `drvi.utils.metrics` (drvi-py 0.2.8), so that a script changes one import.

The metrics are DRVI's: https://doi.org/10.1101/2024.11.06.622266
"""

from .._results.aggregation import latent_matching_score, most_similar_averaging_score, most_similar_gap_score
from ._benchmark import DiscreteDisentanglementBenchmark
from ._pairwise import (
    binary_maximum_mutual_information_score,
    discrete_scaled_mutual_info_score,
    nn_alignment_score,
    spearman_correlation_score,
)

__all__ = [
    "DiscreteDisentanglementBenchmark",
    "binary_maximum_mutual_information_score",
    "discrete_scaled_mutual_info_score",
    "latent_matching_score",
    "most_similar_averaging_score",
    "most_similar_gap_score",
    "nn_alignment_score",
    "spearman_correlation_score",
]
