"""What a dimension is about, where factors are nested, confounded or ordered."""

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse

import dimscan
from dimscan import reference
from support import close, same_factors

TRUTH = ["type", "type", "site", "donor", "sex", "age", None]


def nested(seed=0, strength=1.0, donors=24, cells=4000):
    """Each dimension follows its factor in TRUTH, and its donor too. The second marks a type of 2% of the cells."""
    rng = np.random.default_rng(seed)
    donor = rng.choice(donors, cells, p=rng.dirichlet(np.full(donors, 3)))
    site, sex, age = (
        values[donor] for values in (np.arange(donors) % 3, np.arange(donors) % 2, rng.integers(20, 80, donors))
    )
    kind = rng.choice(["T", "B", "rare"], cells, p=[0.6, 0.38, 0.02])
    signals = np.column_stack(
        [3 * (kind == "T"), 5 * (kind == "rare"), 2 * (site == 1), 0 * site, 3 * sex, age / -15, 0 * site]
    )
    x = (
        strength * signals
        + rng.normal(size=(donors, 7))[donor] * [0.3, 0.5, 0.3, 0.8, 0.3, 0.3, 0]
        + rng.normal(size=(cells, 7))
    )
    return x, pd.DataFrame({"donor": donor, "site": site, "sex": np.array(["f", "m"])[sex], "age": age, "type": kind})


def about(x, factors, **keywords):
    return dimscan.score_factors(x, factors, **keywords).dimensions()


@pytest.mark.parametrize("seed", range(3))
def test_each_dimension_gets_its_true_factor(seed):
    found = about(*nested(seed))
    assert found["factor"].tolist() == TRUTH
    assert found.iloc[[1, 2, 5]][["class", "direction"]].to_numpy().tolist() == [["rare", "+"], [1, "+"], [None, "-"]]
    assert found["confounded_with"].isna().all()


@pytest.mark.parametrize("seed", range(3))
def test_close_calls_agree_with_the_reference(seed):
    x = np.hstack([nested(seed, strength)[0] for strength in np.linspace(0.1, 0.6, 6)])
    factors = nested(seed)[1]
    found = dimscan.score_factors(x, factors)
    assert found.dimensions()["factor"].tolist() == reference.dimension_factor(x, factors, "donor", ["age"])
    close(found["Spearman"]["age"], reference.factor_tables(x, factors["age"], False)["Spearman"])


def test_groups_change_no_table_and_can_be_turned_off():
    x, factors = nested()
    found, plain = (dimscan.score_factors(x, factors, groups=groups) for groups in (None, False))
    for table in ("MI", "R2", "Spearman", "explained"):
        close(found[table], plain[table])
    assert found.factors["judged_by"].tolist() == ["cells", "donor", "donor", "donor", "cells"]
    assert set(plain.factors["judged_by"]) == {"cells"}


def test_groups_of_any_name_are_told_by_properties_that_cross():
    x, factors = nested()
    found = about(x, factors.rename(columns={"donor": "who"}))
    assert found["factor"].tolist() == ["who" if name == "donor" else name for name in TRUTH]


def test_groups_that_are_no_factor(tmp_path):
    x, table = nested()
    names = ["site", "sex", "age", "type"]
    adata = anndata.AnnData(x, table.set_axis([f"c{i}" for i in range(len(x))]))
    expected = [None if name == "donor" else name for name in TRUTH]
    assert about(x, table[names], groups=table["donor"])["factor"].tolist() == expected
    assert about(adata, names)["factor"].tolist() == expected
    whole = dimscan.score_factors(adata, ["donor", *names])
    table.drop(columns="type").drop_duplicates().to_csv(tmp_path / "donors.csv", index=False)
    adata.obs = adata.obs[["donor", "type"]]
    from_file = dimscan.score_factors(adata, ["donor", *names], metadata=tmp_path / "donors.csv", match_on="donor")
    close(from_file["MI"], whole["MI"])
    assert from_file.dimensions()["factor"].tolist() == TRUTH


def test_missing_values_and_other_routes(tmp_path):
    x, factors = nested()
    x[abs(x) < 0.3] = 0
    factors["age"] = factors["age"].where(factors["donor"] > 2)
    factors.loc[::7, "type"] = None
    factors.loc[::11, "sex"] = None
    factors.loc[::13, "donor"] = None
    found = dimscan.score_factors(x, factors)
    assert found.dimensions()["factor"].tolist() == TRUTH
    same_factors(dimscan.score_factors(sparse.csr_array(x), factors), found)
    found.save(tmp_path / "factors.npz")
    same_factors(dimscan.load(tmp_path / "factors.npz"), found)
    with pytest.raises(ValueError, match="cells have no group"):
        dimscan.score_factors(x, factors, groups=factors["donor"])


@pytest.mark.parametrize("twice", [1, 24])
def test_samples_within_donors(twice):
    x, factors = nested()
    factors["sample"] = 2 * factors["donor"] + (factors["donor"] < twice) * (np.arange(len(x)) % 2)
    found = about(x, factors)["factor"].tolist()
    assert found[:3] + found[4:] == TRUTH[:3] + TRUTH[4:]
    assert found[3] == ("donor" if twice > 1 else "sample")


def test_a_fine_cell_type_is_not_taken_for_donors():
    rng = np.random.default_rng(0)
    fine = rng.integers(8, size=2000)
    x = np.column_stack([3 * (fine < 4) + fine % 2, 3 * (fine == 5)]) + rng.normal(size=(2000, 2))
    found = dimscan.score_factors(x, {"lineage": fine // 4, "coarse": fine // 2, "fine": fine})
    assert found.dimensions()["factor"].tolist() == ["fine", "fine"]
    assert set(found.factors["judged_by"]) == {"cells"}


@pytest.mark.parametrize("purity", [1, 0.97])
def test_batches_of_one_sorted_type_are_confounded(purity, run, tmp_path):
    rng = np.random.default_rng(0)
    batch = rng.integers(5, size=2000)
    kind = np.where(rng.random(2000) < purity, batch, rng.integers(5, size=2000))
    table = pd.DataFrame(
        {"z0": 3 * (kind == 1) + rng.normal(size=2000), "z1": rng.normal(size=2000), "batch": batch, "type": kind}
    )
    found = about(table, ["batch", "type"])
    assert set(found.loc["z0", ["factor", "confounded_with"]]) == {"batch", "type"}
    assert found.loc["z1", ["factor", "class", "direction", "confounded_with"]].tolist() == [None] * 4
    table.to_parquet(tmp_path / "t.parquet")
    assert "(confounded)" in run("factors", tmp_path / "t.parquet", "--factor", "batch", "type")[1]


def test_two_properties_that_go_together_are_confounded():
    x, factors = nested()
    found = about(x, factors.assign(protocol=factors["sex"] == "f"))
    assert set(found.iloc[4][["factor", "confounded_with"]]) == {"sex", "protocol"}


def test_donors_keep_only_what_their_properties_leave_together():
    factors = nested(donors=12)[1].assign(ill=lambda table: table["donor"] // 2 % 2)
    x = 2 * (factors["sex"] == "m") + 2 * factors["ill"] + 2 * (factors["site"] == 1)
    x = x.to_numpy()[:, None] + np.random.default_rng(0).normal(size=(len(x), 5))
    found = about(x, factors)["factor"].tolist()
    assert set(found) <= {"sex", "ill", "site"}
    assert found == reference.dimension_factor(x, factors, "donor", ["age"])


def test_a_stray_cell_leaves_a_property_one():
    x, factors = nested()
    factors.loc[(factors["sex"] == "m").idxmax(), "sex"] = "f"
    assert about(x, factors)["factor"].tolist() == TRUTH


def test_a_peak_in_one_series_of_samples_is_unproven():
    day = np.resize([0, 3, 7, 14, 21, 28], 1200)
    x = 3 * np.isin(day, [3, 7, 14])[:, None] + np.random.default_rng(0).normal(size=(1200, 1))
    found = dimscan.score_factors(x, {"day": day})
    assert found.dimensions().iloc[0][["factor", "unproven"]].tolist() == [None, "day"]
    assert "day is unproven" in [text.get_text() for text in dimscan.pl.factors(found).texts]
    pyplot.close("all")
    for factors, keywords in (({}, {"groups": False}), ({"mouse": np.arange(1200) // 300}, {})):
        named = about(x, {"day": day} | factors, **keywords)
        assert named.iloc[0][["factor", "unproven"]].tolist() == ["day", None]


@pytest.mark.parametrize("form", [np.asarray, lambda age: age + 0.5, lambda age: pd.Categorical(age.astype(str))])
def test_a_random_age_claims_no_donor_noise(form):
    rng = np.random.default_rng(0)
    donor = rng.integers(12, size=2000)
    age = rng.permutation(np.arange(20, 80))[donor]
    x = rng.normal(size=(12, 100))[donor] * 0.65 + rng.normal(size=(2000, 100))
    x[:, 0] += age / 5
    found = about(x, {"age": form(age)})
    assert found.iloc[0][["factor", "class", "direction"]].tolist() == ["age", None, "+"]
    assert (found["factor"] == "age").sum() <= 5
    assert (about(x, {"age": form(age)}, discrete="age")["factor"] == "age").sum() > 80


def test_ordered_classes_are_a_trend_only_if_no_single_class_says_more():
    rng = np.random.default_rng(0)
    day = rng.choice([1, 3, 7, 14], 2000, p=[0.4, 0.2, 0.2, 0.2])
    x = np.column_stack([np.log(day), 4 * (day == 1), 4 * (day == 7)]) + rng.normal(size=(2000, 3))
    assert about(x, {"day": day})[["class", "direction"]].to_numpy().tolist() == [[None, "+"], [1, "+"], [7, "+"]]
