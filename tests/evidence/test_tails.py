"""Where SPFlow's own rounding takes over, the answer comes from 80-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
import torch
from spflow.meta import Scope
from spflow.modules import leaves

from circuits import gaussian_classes, label, mixture, rows_for, spflow_leave_one_out
from dimscan import evidence
from support import close

MEANS = [[0.0, 1.0, -1.0], [2.0, 0.0, 0.5], [0.3, 0.3, 0.3]]
CASES = {
    "coordinates at 30 and 300": ({}, [[30, 0, 0], [0.5, 300, 1], [-300, -45, 30]]),
    "every leaf near -4,000": ({}, [[89, -89, 89], [90, 90, 90]]),
    "an irrelevant feature far out": ({}, [[0.2, 0.4, 1e4], [0.2, 0.4, 1e9]]),
    "the likeliest class has weight zero": ({"weights": [-np.inf, 0, 0]}, [[0, 1000, 0], [0, 33, 0], [0, 1, 0]]),
    "the likeliest class has nearly none": ({"weights": [-1500, 0, 0]}, [[0, 1000, 0], [0, 1001, 0]]),
    "1 - p far below rounding": ({"certainty": 90.0}, [[25, -25, 0], [30, 0, 0], [60, -9, 0]]),
    "very narrow leaves": ({"scales": [[1e-3, 1, 1], [1, 1e-40, 1], [1, 1, 1]]}, [[0, 0, 0], [1e-3, 1, 0], [1, 0, 0]]),
}


def exact_log_odds(model, row, y, n, eps):
    features, target = model.inputs.inputs.inputs
    loc, log_scale, logits = (tensor.squeeze().tolist() for tensor in (features.loc, features.log_scale, target.logits))
    sides = [0, 0]
    for c, weight in enumerate(model.logits.ravel().tolist()):
        density = mp.exp(weight) / sum(map(mp.exp, logits[c]))
        for j, x in enumerate(row):
            if not np.isnan(x):
                density *= mp.npdf(x, loc[j][c], mp.exp(log_scale[j][c]))
        for value, logit in enumerate(logits[c]):
            sides[value != y] += density * mp.exp(logit)
    p = min(max((sides[0] / sum(sides) * n + 1) / (n + 3), mp.mpf(eps)), 1 - mp.mpf(eps))
    return mp.log(p / (1 - p))


@pytest.mark.parametrize(("n", "eps"), [(1000, 1e-6), (10**20, 0)])
@pytest.mark.parametrize("name", CASES)
def test_exact(name, n, eps):
    options, rows = CASES[name]
    model, rows = gaussian_classes(MEANS, **options), np.array(rows, float)
    with mp.workdps(80):
        expected = [
            [
                float(
                    exact_log_odds(model, row, 1, n, eps)
                    - exact_log_odds(model, np.where(np.arange(3) == j, np.nan, row), 1, n, eps)
                )
                for j in range(3)
            ]
            for row in rows
        ]
    weights = evidence.weight_of_evidence_leave_one_out(
        model, y_index=3, y_value=1, x_instance=np.pad(rows, ((0, 0), (0, 1))), n=n, eps=eps
    )
    close(weights[:, :3], expected, 1e-9)


def test_leaves_of_probability_zero():
    low = torch.tensor([[0.0, 1, 2], [0, 0, 1]])[..., None]
    model = mixture(leaves.Uniform(Scope([0, 1]), low=low, high=low + 2, validate_args=False), label(2))
    rows, keywords = (
        np.array([[0.5, 0.5, 0], [1.5, 1.5, 0], [2.5, 2.5, 0], [0.5, 2.5, 0], [9, 1, 0]]),
        {"y_index": 2, "y_value": 0, "n": 50, "k": 3},
    )
    with pytest.warns(RuntimeWarning, match="2 of 5 rows have evidence of probability zero") as caught:
        weights = evidence.weight_of_evidence_leave_one_out(model, x_instance=rows, **keywords)
    assert len(caught) == 1
    assert np.isnan(weights[3:]).all()
    close(weights[:3], spflow_leave_one_out(model, rows[:3], **keywords), 1e-9)


def test_a_tiny_probability_keeps_its_digits():
    model = gaussian_classes([[0.0, 1.0]], certainty=900.0)
    p = evidence.conditional_probability(model, y_index=1, y_value=0, evidence=np.array([[400.5, 0]]))
    close(np.log(p), [-400], 1e-9)


@pytest.mark.parametrize("unit", [1e-12, 1.0])
def test_rows_that_no_column_can_move_beside_rows_that_one_can(unit):
    """Far from the boundary the corrected odds are settled, unless a single column holds all the evidence."""
    means = unit * np.array([[0.0, 9, 0], [0, 9, 0], [0, 9, 30], [0, 9, 0]])
    model = gaussian_classes(means, np.full(means.shape, unit), certainty=80.0)
    along = np.linspace(0, 1, 24)[:, None]
    rows = np.vstack([along * means[:, 1], along * means[:, 2]]) + unit * rows_for(4, 48, 0)
    rows, keywords = np.column_stack([rows, np.zeros(48)]), {"y_index": 4, "y_value": 0, "n": 10**5, "k": 3}
    weights = evidence.weight_of_evidence_leave_one_out(model, x_instance=rows, **keywords)
    close(weights, spflow_leave_one_out(model, rows, **keywords), 1e-8)
    assert (weights[23, :4] == 0).all()
    assert weights[47, 2] < -10
