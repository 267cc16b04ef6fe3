"""Small inputs whose answers can be worked out by hand."""

from math import log2, sqrt

import numpy as np
import pandas as pd
import pytest

import dimscan
from dimscan import metrics, reference
from support import FUNCTIONS, close

NAN, RAMP = np.nan, [0, 1, 2, 3, 4, 5]


def entropy(p):
    return -p * log2(p) - (1 - p) * log2(1 - p)


def call(module, metric, columns, labels, categories="AB", **keywords):
    target = pd.Series(pd.Categorical([None if label == "?" else label for label in labels], list(categories)))
    return getattr(module, FUNCTIONS[metric])(np.array(columns, float).T, target, **keywords)


CASES = {
    "rank correlation": (("ASC", [RAMP], "AAABBB"), [[4.5 / sqrt(1.5 * 17.5)] * 2]),
    "signed zeros tie": (("ASC", [[-0.0, 0, 0, 1]], "AABB"), [[1 / sqrt(3)] * 2]),
    "a dead first dimension": (("ASC", [[0] * 6, RAMP], "AAABBB"), [[0, 0], [4.5 / sqrt(1.5 * 17.5)] * 2]),
    "a missing label": (("BMMI", [RAMP], "?AABBB"), [[1, 1]]),
    "an unused category": (("SMI", [RAMP], "AAABBB", "ABC"), [[1, 1, NAN]]),
    "a class of one cell": (("SPN", [RAMP], "AAABBC", "ABC"), [[1, 1, NAN]]),
    "constant and stored by label": (("SPN", [[0] * 6], "AAABBB"), [[0, 0]]),
    "a tie group beside a member": (("SPN", [[0, 0, 0, 1, 2, 3]], "AABABB"), [[1 / 3, 0]]),
    "no cut inside ties": (("BMMI", [[0, 0, 0, 1]], "AABB"), [[1 - 0.75 * entropy(1 / 3)] * 2]),
    "an outlier takes the bins": (("SMI", [[0, 1, 2, 3, 4, 1000]], "AAABBB"), [[1 - 5 / 6 * entropy(0.4)] * 2]),
    "one bin": (("SMI", [[5] * 4], "AABB"), [[0, 0]]),
}


@pytest.mark.parametrize("module", [metrics, reference])
class TestPairwise:
    @pytest.mark.parametrize("name", CASES)
    def test_value(self, module, name):
        arguments, expected = CASES[name]
        close(call(module, *arguments), expected)

    def test_a_value_on_an_edge_goes_up(self, module):
        close(call(module, "SMI", [[0, 0, 1, 2]], "AABB", n_bins=2), [[1, 1]])

    def test_one_dimension_against_one_class(self, module):
        target = np.array([[1], [1], [1], [0], [0], [0]])
        close(module.spearman_correlation_score(np.array(RAMP)[:, None], gt_one_hot=target), [[4.5 / sqrt(1.5 * 17.5)]])

    @pytest.mark.parametrize("metric", FUNCTIONS)
    @pytest.mark.parametrize(
        ("column", "labels", "cause"),
        [
            (RAMP, "AAAAAA", "no class has both members and non-members"),
            (RAMP, "AAABBBAA", "6 rows but 8 labels"),
            ([NAN] * 6, "AAABBB", "'dim_0'.*NaN, first in row 0"),
            ([0, 1, 2, 3, 4, np.inf], "AAABBB", "infinity, first in row 5"),
        ],
    )
    def test_refusal(self, module, metric, column, labels, cause):
        with pytest.raises(ValueError, match=cause):
            call(module, metric, [column], labels)

    def test_soft_targets(self, module):
        with pytest.raises(ValueError, match="must be 0 or 1"):
            module.binary_maximum_mutual_information_score(
                np.array(RAMP), gt_one_hot=np.repeat([[0.9, 0.1], [0.1, 0.9]], 3, 0)
            )

    @pytest.mark.parametrize("targets", [{}, {"gt_cat_series": [0, 1], "gt_one_hot": np.eye(2)}])
    def test_exactly_one_target(self, module, targets):
        with pytest.raises(ValueError, match="exactly one"):
            module.nn_alignment_score(np.eye(2), **targets)


def test_aggregations():
    wide, undefined = [[0.9, 0.8, 0.1], [0.2, 0.7, 0.6]], [[0.9, NAN], [0.1, NAN]]
    close(metrics.latent_matching_score(wide), 1.6 / 3)
    close(metrics.most_similar_averaging_score(wide), 2.3 / 3)
    close(metrics.most_similar_gap_score(wide), 1.3 / 3)
    close([metrics.latent_matching_score(undefined), metrics.most_similar_averaging_score(undefined)], [0.9, 0.9])
    close(metrics.most_similar_gap_score([[0.5], [NAN]]), 0.5)
    assert np.isnan(metrics.latent_matching_score([[NAN]]))
    with pytest.raises(ValueError, match="at least 2 dimensions"):
        metrics.most_similar_gap_score([[0.9, 0.8]])


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, 2], "float32", 1.5),
        ([1, 2], "int8", 1.5),
        ([1.0e308, 1.6e308], "float64", 1.3e308),
        ([1 + 2**-23, 1 + 2**-22], "float32", 1 + 2**-23),
        ([1 + 2**-10, 1 + 2**-9], "float16", 1 + 2**-10),
        ([2**62 + 1, 2**62 + 2], "int64", 2**62 + 1),
        ([2**64 - 2, 2**64 - 1], "uint64", 2**64 - 2),
    ],
)
def test_threshold_lies_between_its_neighbours(values, dtype, expected):
    assert dimscan.score(np.array(values, dtype), ["A", "B"]).thresholds.iloc[0, 0] == expected


def test_of_equal_cuts_the_lowest_wins():
    assert dimscan.score(np.arange(9.0), list("BBBAAABBB")).thresholds.iloc[0].tolist() == [2.5, 2.5]


def test_constant_dimension():
    scores = dimscan.score(np.full(6, 2.0), list("AAABBB"), metrics=[*FUNCTIONS, "AUROC"])
    assert [scores[metric].iloc[0, 0] for metric in scores.metrics] == [0, 0, 0, 0, 0.5]
    assert scores.thresholds.isna().all(axis=None)


def test_summary_and_matches():
    x = np.column_stack([RAMP, [0, 1, 0, 1, 0, 1]])
    scores = dimscan.score(x, list("AABBCC"), metrics=["AUROC", "SPN"], dim_names=["ramp", "noise"])
    assert scores.summary().index.tolist() == [f"{a}-{m}" for m in ("AUROC", "SPN") for a in ("LMS", "MSAS", "MSGS")]
    close(scores.summary()["MSAS-AUROC"], 2 / 3)
    assert scores.matches("AUROC").loc[["A", "C"]].to_numpy().tolist() == [["ramp", 0, "-", 0], ["ramp", 1, "+", 1]]
    matched = scores.matches("SPN", one_to_one=True)
    assert sorted(matched["dim"].dropna()) == ["noise", "ramp"]
    close(matched["score"].sum() / 3, scores.summary()["LMS-SPN"])
    assert np.isnan(dimscan.score(RAMP, list("AAABBB")).summary()["MSGS-SMI"])


def test_editing_a_table_does_not_change_the_result(latent):
    scores = dimscan.score(*latent)
    table = scores["SMI"]
    table.iloc[:] = 7
    assert scores["SMI"].max(axis=None) <= 1
