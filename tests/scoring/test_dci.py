"""Disentanglement, completeness and informativeness."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier

import dimscan
from dimscan._engine import dci
from support import close

NAMES = ["DCI-disentanglement", "DCI-completeness", "DCI-informativeness"]


@pytest.fixture
def two_factors():
    rng = np.random.default_rng(0)
    factors = pd.DataFrame({"type": rng.integers(3, size=400), "depth": rng.random(400)})
    return np.column_stack([factors * [1e-30, 1e200], rng.normal(size=400)]), factors


def test_an_axis_for_each_factor_is_perfect_and_a_rotation_is_not(two_factors):
    x, factors = two_factors
    close(dimscan.score_factors(x, factors, dci=True).summary()[NAMES], [1, 1, 1], 0.01)
    rotated = dimscan.score_factors(stats.zscore(factors.to_numpy()) @ [[1, 1], [1, -1]], factors, dci=True).summary()
    assert rotated[NAMES[:2]].max() < 0.2 < 0.8 < rotated[NAMES[2]]


def test_noise_is_tested_on_other_cells(two_factors):
    noise = np.random.default_rng(1).normal(size=(400, 20))
    assert dimscan.score_factors(noise, two_factors[1], dci=True).summary()[NAMES[2]] < 0.3


def test_the_formulas(two_factors):
    found = dimscan.score_factors(*two_factors, dci=True)
    importance = np.array([[0.7, 0.1], [0.3, 0.5], [0.0, 0.0]])
    summary = replace(found, arrays=found.arrays | {"importance": importance}).summary()
    by_dim = 1 - stats.entropy(importance[:2], base=2, axis=1)
    by_factor = 1 - stats.entropy(importance, base=3)
    close(summary[NAMES[:2]], [by_dim @ [0.5, 0.5], by_factor @ [1 / 1.6, 0.6 / 1.6]])


def test_the_forests_see_a_bounded_sample_of_cells_with_a_value(two_factors, monkeypatch):
    x, factors = two_factors
    sizes, fit = [], RandomForestClassifier.fit
    monkeypatch.setattr(dci, "MOST_FITTED", 100)
    monkeypatch.setattr(RandomForestClassifier, "fit", lambda self, x, y: sizes.append(len(y)) or fit(self, x, y))
    factors.loc[::2, "depth"] = np.nan
    assert dimscan.score_factors(x, factors, dci=True).summary()[NAMES[2]] > 0.9
    assert sizes == [100]
    with pytest.raises(ValueError, match="at least 10 sampled cells that have 'type'"):
        dimscan.score_factors(x[:8], factors[:8], dci=True)


def test_the_command_and_saved_files(two_factors, run, tmp_path):
    x, factors = two_factors
    pd.DataFrame(x).add_prefix("z").join(factors).to_parquet(path := tmp_path / "t.parquet")
    out = run("factors", path, "--factor", *factors, "--dci", "--json", "--out", tmp_path / "out")[1]
    expected = dimscan.score_factors(x, factors, dci=True)
    close(pd.Series(json.loads(out)["summary"]), expected.summary())
    close(dimscan.load(tmp_path / "out" / "factors.npz").summary(), expected.summary())
    close(pd.read_csv(tmp_path / "out" / "importance.csv", index_col=0), expected["importance"])
    assert "importance" not in dimscan.score_factors(x, factors)
