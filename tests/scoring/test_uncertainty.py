"""Chance, error bars and held-out summaries."""

from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimscan
from dimscan import reference
from dimscan._engine import measured
from dimscan._inputs import aligned
from dimscan._results import top_dims
from dimscan._results.leaderboards import ranked
from support import FUNCTIONS, close, peak_memory, same_uncertainty

ALL = {"chance": True, "n_splits": 3}


@pytest.fixture
def halves(monkeypatch):
    """For each split that the calls make, a mask of its second half."""
    masks, split = [], aligned.split

    def recording(target, order, n_splits, *others):
        made = split(target, order, n_splits, *others)
        masks.extend(made.words[i // 32] >> i % 32 & 1 == 1 for i in range(n_splits))
        return made

    monkeypatch.setattr(aligned, "split", recording)
    return masks


@pytest.fixture
def uneven():
    """Ties, zeros, both signs, unlabelled cells, and classes of one, two and three cells."""
    x, labels = dimscan.datasets.simulate(1500, 6, 4)
    x[:, 0], x[:, 1] = x[:, 0].round(1), np.where(abs(x[:, 1]) < 1, 0, x[:, 1])
    labels = labels.astype(object).to_numpy().copy()
    labels[:30] = ["one", "two", "two", "three", "three", "three", *[None] * 24]
    return x, pd.Categorical(labels)


def by_reference(metric, x, labels, masks, groups=None, **keywords):
    function = partial(getattr(reference, FUNCTIONS[metric]), **keywords if metric == "SMI" else {})
    score = function if labels.ndim == 1 else lambda x, members: function(x, None, members)
    return reference.half_splits(score, x, labels, masks, groups=groups)


def matches_reference(scores, x, labels, masks, **keywords):
    for metric in scores.metrics:
        expected, estimates = by_reference(metric, x, labels, masks, **keywords), scores.estimates()
        close(scores.standard_errors(metric), expected["errors"])
        for column in ("se", "held_out"):
            close(estimates[column].filter(like=metric), expected[column])


@pytest.mark.parametrize("binning", ["uniform", "quantile"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_splits(binning, dtype, uneven, halves):
    x, labels = uneven[0].astype(dtype), uneven[1]
    matches_reference(dimscan.score(x, labels, binning=binning, **ALL), x, labels, halves, binning=binning)


def test_more_splits_than_a_word_has_bits(latent, halves):
    x, labels = latent[0], latent[1].array
    matches_reference(dimscan.score(x, labels, n_splits=35, metrics="ASC"), x, labels, halves)
    assert len({mask.tobytes() for mask in halves}) == 35


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_splits_of_signs(form, uneven, halves):
    x, labels = uneven
    signs = np.maximum(np.stack([x, -x], axis=2), 0).reshape(len(x), -1)
    scores = dimscan.score(form(x), labels, split_signs=True, metrics=["SMI", "SPN", "ASC"], **ALL)
    for metric in scores.metrics:
        close(scores.standard_errors(metric), by_reference(metric, signs, labels, halves)["errors"])


def test_splits_of_overlapping_classes(uneven, halves):
    x = uneven[0]
    members = x[:, 2:5] + np.random.default_rng(0).normal(size=(len(x), 3)) > 1
    matches_reference(dimscan.score(x, members, **ALL), x, members, halves)


def test_a_column_that_threads_share(halves):
    x, labels = dimscan.datasets.simulate(300_000, 3, 3)
    x[:, 2] = x[:, 2].round(2)
    keywords = {"split_signs": True, "chance": True, "n_splits": 2}
    same_uncertainty(*(dimscan.score(x, labels, n_threads=n, **keywords) for n in (1, None)))
    halves.clear()
    matches_reference(dimscan.score(x, labels, n_splits=1, metrics="ASC"), x, labels.array, halves)


def test_halves_are_stratified(uneven, halves):
    dimscan.score(*uneven, n_splits=20)
    for mask in halves:
        assert (abs(uneven[1][mask].value_counts() - uneven[1][~mask].value_counts()) <= 1).all()


@pytest.mark.parametrize("donors", [4, 7])
def test_groups_stay_whole(donors, uneven, halves):
    x, labels = uneven
    groups = np.random.default_rng(0).integers(donors, size=len(x))
    scores = dimscan.score(x, labels, groups=groups, **ALL)
    matches_reference(scores, x, labels, halves, groups=groups)
    for mask in halves:
        first, second = (set(groups[own & labels.notna()]) for own in (mask, ~mask))
        assert (first & second, abs(len(first) - len(second))) == (set(), donors % 2)
    assert scores.splits.freedom == pytest.approx(1 / (1 / 3 + 1 / (donors - 1)))


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"n_splits": 2, "groups": np.arange(300) % 3}, "at least 4 groups, but there are 3"),
        ({"n_splits": 2, "groups": [None, *"abcd" * 75][:300]}, "1 of the scored cells have no group"),
        ({"n_splits": 2, "groups": np.arange(200) % 5}, "200"),
        ({"groups": True}, "not True"),
        ({"n_splits": -1}, "n_splits"),
        ({"n_splits": 10**6}, "n_splits"),
        ({"chance": True, "random_state": -1}, "random_state"),
    ],
)
def test_refusals(keywords, cause, latent):
    with pytest.raises(ValueError, match=cause):
        dimscan.score(*latent, **keywords)


@pytest.mark.parametrize("metric", FUNCTIONS)
def test_chance(metric, uneven):
    x, labels = uneven[0][24:524, :], uneven[1][[0, 1, 2, 3, 4, 5, *range(30, 524)]]
    expected = reference.chance(getattr(reference, FUNCTIONS[metric]), x, labels, 150)
    close(dimscan.score(x, labels, metrics=metric, chance=True).estimates()["chance"][:3], expected, 0.012)


def test_chance_of_overlapping_classes(latent):
    x, members = latent[0], np.random.default_rng(0).random((300, 3)) < [0.5, 0.1, 0.02]
    expected = reference.chance(lambda x, own: reference.nn_alignment_score(x, None, own), x, members, 300)
    close(dimscan.score(x, members, metrics="SPN", chance=True).estimates()["chance"][:3], expected, 0.012)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_chance_loses_nothing_by_keeping_only_the_leaders(form, monkeypatch):
    x, labels = dimscan.datasets.simulate(200, 300, 6)
    call = partial(dimscan.score, form(x), labels, chance=True, split_signs=True, metrics=["SPN", "AUROC"])
    monkeypatch.setattr(top_dims, "_LEAST_KEPT", 600)
    expected = call().estimates()
    monkeypatch.setattr(top_dims, "_LEAST_KEPT", 2)
    monkeypatch.setattr(measured, "_DRAWN_SCORES", 100_000)
    close(call().estimates(), expected)


def test_memory_for_chance_does_not_grow_with_the_dimensions():
    x, labels = dimscan.datasets.simulate(100, 32_000, 2)
    narrow, wide = (peak_memory(partial(dimscan.compare, own, labels, metrics="ASC"))[1] for own in (x[:, :16_000], x))
    assert wide < 1.2 * narrow


def test_the_monte_carlo_error_of_chance(uneven):
    levels = [dimscan.score(*uneven, chance=True, random_state=seed).estimates()["chance"] for seed in range(25)]
    rng = np.random.default_rng(0)
    shuffles = [dimscan.score(uneven[0], rng.permutation(uneven[1])).estimates()["value"] for _ in range(100)]
    errors = np.std(levels, axis=0)[:-1]
    assert ((errors > 0) & (errors < np.maximum(0.003, np.std(shuffles, axis=0)[:-1] / 6))).all()


def test_scores_are_unchanged_and_other_columns_empty(uneven):
    plain, full = dimscan.score(*uneven), dimscan.score(*uneven, **ALL)
    close(full.summary(), plain.summary(), 0)
    assert plain.estimates().dropna(axis=1).columns.tolist() == ["value"]
    assert full.estimates().columns[full.estimates().isna().any()].tolist() == ["p_value"]
    assert plain.matches().columns.tolist() == ["dim", "score", "direction", "auroc"]
    assert full.matches().columns.tolist()[4:] == ["chance", "se", "stability"]
    with pytest.raises(ValueError, match="n_splits"):
        plain.standard_errors("SMI")


def test_routes_agree(uneven, tmp_path):
    x, labels = uneven
    expected = dimscan.score(x, labels, **ALL)
    np.save(tmp_path / "x.npy", x)
    for data in (sparse.csr_array(x), sparse.csc_array(x), np.asfortranarray(x), tmp_path / "x.npy"):
        same_uncertainty(dimscan.score(data, labels, **ALL), expected)
    for count in (2, 20):
        columns = {shift: np.roll(labels, shift) for shift in range(count)}
        same_uncertainty(dimscan.compare(x, columns, **ALL)["X", 0], expected)


@pytest.mark.parametrize("groups", [None, "donor"])
def test_row_order_does_not_matter_where_cells_have_names(groups, adata):
    adata.obs["donor"] = pd.Categorical(np.arange(adata.n_obs) % 6)
    shuffled = adata[np.random.default_rng(0).permutation(adata.n_obs)].copy()
    comparison = dimscan.compare({"a": adata, "b": shuffled}, "batch", embedding="X_pca", groups=groups, **ALL)
    same_uncertainty(*comparison.values())
    close(comparison.difference("a", "b").drop(columns="over"), np.zeros((14, 4)))


def test_matched_on(latent):
    x, labels = latent
    train, test = dimscan.score(x[:60], labels[:60]), dimscan.score(x[60:] * [1, 0, 1, 1, 1], labels[60:])
    expected = reference.summaries(test["SPN"].to_numpy(), train["SPN"].to_numpy())
    close(test.summary(matched_on=train).filter(like="SPN"), expected)
    close(train.summary(matched_on=train), train.summary())
    with pytest.raises(ValueError, match="other dimensions"):
        test.summary(matched_on=dimscan.score(x[:, :2], labels))


def test_a_class_that_lives_in_one_group(latent, halves):
    x, labels = latent[0], latent[1].array
    groups = np.where(labels == "type_3", 9, np.arange(300) % 6)
    matches_reference(dimscan.score(x, labels, n_splits=5, groups=groups), x, labels, halves, groups=groups)
    with pytest.raises(ValueError, match="no class has cells in both halves"):
        dimscan.score(x, labels, n_splits=5, groups=labels.to_numpy())


def test_the_order_of_the_classes_does_not_block_pairing(latent):
    x, labels = latent
    turned = labels.cat.reorder_categories(labels.cat.categories[::-1])
    joined = dimscan.Comparison({(i, "k"): dimscan.score(x, own, n_splits=3) for i, own in enumerate((labels, turned))})
    close(joined.difference(0, 1).drop(columns="over"), np.zeros((14, 4)))


def test_joined_results_that_are_not_alike(latent):
    x, labels = latent
    joined = {("a", "k"): dimscan.score(x, labels), ("b", "k"): dimscan.score(x[:99], labels[:99], metrics="SPN")}
    assert dimscan.Comparison(joined).table["different_cells"].all()
    with pytest.raises(ValueError, match="different metrics"):
        dimscan.pl.leaderboard(dimscan.Comparison(joined))


def test_stability_and_held_out_see_through_noise():
    x, labels = dimscan.datasets.simulate(2000, 4, 4)
    noise = np.random.default_rng(0).normal(size=(2000, 200))
    real, lucky = (dimscan.score(own, labels, n_splits=20, metrics="ASC") for own in (x, noise))
    assert real.matches()["stability"].min() == 1
    assert lucky.matches()["stability"].max() < 0.5
    assert lucky.estimates().loc["LMS-ASC", "held_out"] < lucky.summary()["LMS-ASC"] / 2


def test_difference_is_paired(latent, halves):
    x, labels = latent[0], latent[1].array
    other = x + np.random.default_rng(0).normal(0, 0.3, x.shape)
    found = dimscan.compare({"a": x, "b": other}, {"k": labels}, metrics="ASC", n_splits=4, chance=False)
    found = found.difference("a", "b").iloc[:3, :4]

    def gap(cells):
        own = (reference.spearman_correlation_score(data[cells], labels[cells]) for data in (x, other))
        return np.subtract(*map(reference.summaries, own))

    errors = np.sqrt(np.mean([(gap(mask) - gap(~mask)) ** 2 for mask in halves[:4]], axis=0)) / 2
    whole, reach = gap(slice(None)), 2.776445105 * errors
    close(found, np.column_stack([whole, errors, whole - reach, whole + reach]), 1e-9)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"random_state": 1}, "splits"), ({"n_splits": 4}, "splits"), ({"cells": np.arange(300) > 0}, "same cells")],
)
def test_difference_refuses_what_is_not_paired(keywords, cause, latent):
    results = {(name, "k"): dimscan.score(*latent, **ALL | own) for name, own in (("a", {}), ("b", keywords))}
    with pytest.raises(ValueError, match=cause):
        dimscan.Comparison(results).difference("a", "b")


def simulated(rng, donors):
    """Two embeddings that are as good as each other."""
    labels, donor = rng.integers(4, size=1000), rng.integers(max(donors, 1), size=1000)
    effects = rng.normal(0, 0.4 * bool(donors), (2, max(donors, 1), 4, 4))
    x = 1.5 * np.eye(4)[labels] + effects[:, donor, labels] + rng.normal(size=(2, 1000, 4))
    return {"a": x[0], "b": x[1]}, {"k": labels}, donor if donors else None


@pytest.mark.parametrize(("donors", "least", "most"), [(0, 0.92, 0.99), (10, 0.88, 1)])
def test_coverage(donors, least, most):
    """The truth is a summary's mean over the trials."""
    rng, estimates, gaps = np.random.default_rng(0), [], []
    for trial in range(120):
        data, labels, groups = simulated(rng, donors)
        found = dimscan.compare(data, labels, chance=False, n_splits=20, groups=groups, random_state=trial)
        estimates += [scores.estimates()[["value", "low", "high"]].to_numpy() for scores in found.values()]
        gaps.append(found.difference("a", "b")[["low", "high"]].to_numpy().prod(axis=1) > 0)
    value, low, high = np.moveaxis(estimates, 2, 0)
    assert least <= ((low <= value.mean(axis=0)) & (value.mean(axis=0) <= high)).mean() <= most
    assert np.mean(gaps) <= 0.08


@pytest.mark.parametrize("singletons", [0, 10])
def test_noise_cannot_win(singletons, real_data):
    adata, rng = anndata.read_h5ad(real_data / "facs_embeddings.h5ad"), np.random.default_rng(0)
    labels, noise = adata.obs["subpop"].astype(str).to_numpy().copy(), rng.normal(size=(adata.n_obs, 512))
    labels[rng.choice(len(labels), singletons, replace=False)] = [f"one {i}" for i in range(singletons)]
    pca, ica = adata.obsm["X_pca"][:, :32], adata.obsm["X_ica"]
    data = {"noise": noise, "pca": pca, "padded": np.hstack([pca, noise]), "ica": ica, "extreme": ica.copy()}
    data["extreme"][5] = 1000
    comparison = dimscan.compare(data, {"k": labels})
    table = comparison.table.xs("k", level="labels")
    above = table["above_chance"]
    assert abs(above["noise"]) < 0.03
    assert above["padded"] - above["pca"] < 0.02
    assert abs(above["extreme"] - above["ica"]) < 0.02
    assert table.index[table["smi_collapsed"]].tolist() == ["extreme"]
    assert ranked(comparison, "above_chance")[None, "k"][-1].title == "noise"


@pytest.mark.parametrize(
    ("keywords", "ranking"),
    [({}, ["SPN", "BMMI", "ASC"]), ({"binning": "quantile"}, list(FUNCTIONS)), ({"metrics": "SMI"}, ["SMI"])],
)
def test_what_ranks(keywords, ranking, latent):
    comparison = dimscan.compare(*latent, **keywords)
    above = comparison.estimates()["above_chance"].droplevel([0, 1])
    close(comparison.table["above_chance"], [above[[f"LMS-{metric}" for metric in ranking]].mean()])
    assert dimscan.compare(*latent, chance=False, **keywords).table["above_chance"].isna().all()


def test_extra_memory_is_below_twice_the_matrix():
    x, labels = dimscan.datasets.simulate(200_000, 64, 50)
    plain, full = (peak_memory(partial(dimscan.score, x, labels, **own))[1] for own in ({}, ALL | {"n_splits": 20}))
    assert full - plain < 2 * x.nbytes


@pytest.mark.parametrize("seed", range(8))
def test_rounding_does_not_choose_between_tied_dimensions(seed):
    rng = np.random.default_rng(seed)
    x, labels = rng.poisson(0.1, (80, 40)).astype(float), rng.integers(0, 4, 80)
    dense, compressed = (dimscan.score(form(x), labels, n_splits=10) for form in (np.asarray, sparse.csr_array))
    same_uncertainty(compressed, dense)


@pytest.mark.parametrize("form", [pd.Series, pd.get_dummies, lambda y: pd.get_dummies(y).assign(even=[1, 0] * 150)])
def test_chance_does_not_depend_on_the_order_of_the_classes(form, adata):
    labels = form(adata.obs["cell_type"])
    reversed_labels = (
        labels.iloc[:, ::-1] if labels.ndim == 2 else labels.cat.reorder_categories(labels.cat.categories[::-1])
    )
    close(*(dimscan.score(adata, y, embedding="X_pca", chance=True).estimates() for y in (labels, reversed_labels)))


def test_a_tie_with_the_best_is_judged_on_the_same_halves():
    """The runs' own intervals overlap, but their errors go together, so the small lead is real."""
    x, labels = dimscan.datasets.simulate(2000, 4, 4)
    blurred = x + 0.25 * np.random.default_rng(0).normal(size=x.shape)
    comparison = dimscan.compare({"sharp": x, "blurred": blurred}, labels, metrics="BMMI", n_splits=20)
    ((best, second),) = ([row.ranking_score for row in rows] for rows in ranked(comparison, "LMS-BMMI").values())
    assert best.value - second.value < np.hypot(best.margin, second.margin)
    assert (best.leads, second.leads) == (True, False)
