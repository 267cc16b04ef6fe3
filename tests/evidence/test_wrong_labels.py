"""`p_wrong`, `flagged`, folds by group, and the choice of clusters."""

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special
from sklearn.metrics import average_precision_score
from spflow.meta import Scope
from spflow.modules.leaves import Normal
from spflow.zoo.naive_bayes import NaiveBayes

import dimscan
from dimscan._explain import mistakes
from support import FIXTURES, close


def swapped(cells=1500, classes=5, rate=0.05, seed=0):
    """(values, labels, which are wrong)."""
    x, labels = dimscan.datasets.simulate(cells, 8, classes, separation=5)
    rng = np.random.default_rng(seed)
    wrong = rng.random(cells) < rate
    return x, (labels.cat.codes.to_numpy() + wrong * rng.integers(1, classes, cells)) % classes, wrong


def random_disease(seed, cells=1200, donors=12):
    """(values, disease, donor). Donors differ, and the disease is given to half of them by lot."""
    rng = np.random.default_rng(seed)
    donor = rng.integers(donors, size=cells)
    x = rng.normal(size=(cells, 16)) + 0.8 * rng.normal(size=(donors, 16))[donor]
    return x, rng.permutation(np.arange(donors) % 2)[donor], donor


def is_flagged(explanation, fdr=0.1):
    return explanation.cell_names.isin(explanation.flagged(fdr).index)


def ways_to_each_label(logits, labels, weights, sharpening):
    """Cells x (right, any other class, a similar class), one cell and one true class at a time."""
    classes = range(logits.shape[1])
    shares = np.array([weights[labels == c].sum() / weights.sum() for c in classes])
    to_any = np.minimum(shares, 1 / len(classes))
    similar = [special.softmax(0.3 * logits[labels == c], axis=1).mean(axis=0) for c in classes]
    ways = np.zeros((len(labels), 3))
    for cell, label in enumerate(labels):
        for true, p in enumerate(special.softmax(np.log(shares) + sharpening * (logits[cell] - np.log(shares)))):
            if true == label:
                ways[cell, 0] = p
            else:
                ways[cell, 1:] += [p * to[label] / np.delete(to, true).sum() for to in (to_any, similar[true])]
    return ways


def test_p_wrong_is_that_of_the_likeliest_rates():
    rng = np.random.default_rng(0)
    true = rng.choice(4, 300, p=[0.5, 0.3, 0.15, 0.05])
    logits = 2 * (rng.normal(size=(300, 4)) + 3 * np.eye(4)[true])
    labels = np.where(rng.random(300) < 0.15, rng.integers(4, size=300), true)
    cells_each, judged = np.array([3.0, 2, 1, 1]), np.arange(300) >= 20
    weights = cells_each[labels]

    def likeliest(sharpening):
        ways = ways_to_each_label(logits, labels, weights, sharpening)

        def loss(wrong):
            rates = np.append(1 - wrong.sum(), wrong)
            return -np.average(np.log(ways @ rates), weights=weights * judged) - 0.01 * np.log(rates[0])

        found = optimize.minimize(loss, [0.05, 0.05], bounds=[(1e-9, 0.3)] * 2, tol=1e-12)
        parts = ways * np.append(1 - found.x.sum(), found.x)
        return found.fun + found.x.sum() ** 3, sharpening, 1 - parts[:, 0] / parts.sum(axis=1)

    loss, sharpening, p_wrong = min(map(likeliest, (0, 0.5, 1, 1.25, 1.5, 2, 3)))
    fitted = mistakes.fit_mistakes(logits, labels, cells_each, judged)
    assert fitted.sharpening == sharpening
    assert fitted.score == pytest.approx(-loss, abs=1e-4)
    assert fitted.p_wrong(logits, labels) == pytest.approx(p_wrong, abs=0.01)


@pytest.mark.parametrize(("cells", "classes"), [(1500, 2), (1500, 5), (60_000, 5)])
def test_swapped_labels_are_flagged_and_counted(cells, classes):
    x, labels, wrong = swapped(cells, classes)
    explanation = dimscan.explain(x, labels)
    flagged = is_flagged(explanation)
    assert wrong[flagged].mean() > 0.85
    assert flagged[wrong].mean() > 0.75
    assert explanation.p_wrong.sum() == pytest.approx(wrong.sum(), rel=0.2)


@pytest.mark.parametrize("fdr", [0, 0.01, 0.1, 0.5])
def test_flagged_takes_as_many_cells_as_the_rate_allows(fdr):
    explanation = dimscan.explain(*swapped(600)[:2])
    expected = []
    for cell in sorted(range(600), key=lambda cell: -explanation.p_wrong[cell]):
        if np.mean(1 - explanation.p_wrong[[*expected, cell]]) > fdr:
            break
        expected.append(cell)
    table = explanation.flagged(fdr)
    assert table.index.tolist() == expected
    assert table.columns.tolist() == [*explanation.least_supported().columns, "p_wrong"]
    assert table.iloc[:, :-1].to_numpy().tolist() == explanation.least_supported(600).loc[expected].to_numpy().tolist()


@pytest.mark.parametrize("fdr", [-0.1, 1, 10, np.nan, "0.1", None, True])
def test_a_rate_is_a_share(fdr, latent):
    with pytest.raises(ValueError, match="fdr must be a share"):
        dimscan.explain(*latent).flagged(fdr)


@pytest.mark.parametrize(
    ("separation", "shares", "most"), [(0, [0.9, 0.1], 0), (0, [0.05] * 20, 0), (1, [0.8, 0.15, 0.05], 0.005)]
)
def test_noise_and_overlap_are_not_mistakes(separation, shares, most):
    for rng in map(np.random.default_rng, range(4)):
        labels = rng.choice(len(shares), 400, p=shares)
        x = rng.normal(size=(400, 20)) + separation * np.eye(20)[labels]
        assert is_flagged(dimscan.explain(x, labels)).mean() <= most


def test_p_wrong_is_about_the_cells_own_label_whatever_is_asked(tmp_path):
    x, labels, _ = swapped()
    labels = np.where(np.arange(len(x)) < 10, np.nan, labels)
    expected = dimscan.explain(x, labels).p_wrong
    assert np.isnan(expected).tolist() == np.isnan(labels).tolist()
    for keywords in (
        {"target": 1},
        {"target": 1, "against": 2, "dim_groups": {"a": [0, 1]}},
        {"out": tmp_path / "values.npy", "max_memory": "8MB", "n_threads": 1},
    ):
        close(dimscan.explain(x, labels, **keywords).p_wrong, expected, 1e-9)


def test_with_a_model_of_the_users():
    rng = np.random.default_rng(0)
    true, wrong = rng.integers(3, size=900), rng.random(900) < 0.05
    x, labels = rng.normal(size=(900, 3)) + 5 * np.eye(3)[true], (true + wrong) % 3
    model = NaiveBayes(
        Normal(Scope([0, 1, 2]), loc=5 * torch.eye(3)[..., None], scale=torch.ones(3, 3, 1)), num_classes=3
    )
    flagged = is_flagged(dimscan.explain(x, labels, model=model))
    assert wrong[flagged].mean() > 0.85
    assert flagged[wrong].mean() > 0.95
    with_a_small_class = dimscan.explain(x, np.where(np.arange(900) < 2, 3, labels), model=model, min_cells=3)
    assert np.flatnonzero(np.isnan(with_a_small_class.p_wrong)).tolist() == [0, 1]
    for name, value in (("groups", np.arange(900) % 6), ("n_components", 2)):
        with pytest.raises(ValueError, match=f"{name} is for the model that explain fits"):
            dimscan.explain(x, labels, model=model, **{name: value})


def test_classes_of_a_few_cells_are_not_judged():
    x, labels, wrong = swapped()
    labels[:4] = [5, 6, 6, 6]
    explanation = dimscan.explain(x, labels)
    assert np.flatnonzero(np.isnan(explanation.p_wrong)).tolist() == [0, 1, 2, 3]
    assert is_flagged(explanation)[wrong].mean() > 0.9
    assert "too little of 5, 6 to give a p_wrong to 4 of the cells" in repr(explanation)
    assert dimscan.explain(x[:20], np.arange(20)).flagged(0.99).empty


class TestGroups:
    def test_donors_do_not_vouch_for_themselves(self):
        studies = [random_disease(seed) for seed in range(6)]
        alone = [dimscan.explain(x, disease) for x, disease, _ in studies]
        by_donor = [dimscan.explain(x, disease, groups=donor) for x, disease, donor in studies]
        assert np.mean([explanation.log_odds > 0 for explanation in alone]) > 0.8
        assert np.mean([explanation.log_odds > 0 for explanation in by_donor]) < 0.6
        assert all(explanation.flagged().empty for explanation in by_donor)

    @pytest.mark.parametrize(("cells", "donors"), [(600, 2), (600, 3), (600, 12), (90_000, 5)])
    def test_a_group_is_judged_without_its_labels(self, cells, donors):
        """On large data too, where most cells are outside the sample."""
        x, _, donor = random_disease(0, cells, donors)
        x[:, 0] += 6 * (np.arange(cells) % 2)
        x[:, 1] = 6 * (donor == 0) * np.random.default_rng(0).choice([-1, 1], cells)  # only this donor's cells vary
        labels = np.where(donor == 0, x[:, 1] > 0, np.arange(cells) % 2)
        explanation = dimscan.explain(x, labels, groups=donor, n_components=1)
        assert (explanation.log_odds[donor == 0] > 0).mean() < 0.6
        assert abs(explanation.values[donor == 0, 1]).max() < 1e-3

    def test_a_batch_that_calls_one_type_another(self):
        x, labels, _ = swapped(rate=0)
        batch = np.arange(len(x)) % 6
        x[:, 7] += 8 * (batch == 0)
        wrong = (batch == 0) & (labels == 1)
        explanation = dimscan.explain(x, np.where(wrong, 0, labels), groups=batch)
        assert average_precision_score(wrong, explanation.p_wrong) > 0.9

    @pytest.mark.parametrize("rate", [0, 0.1])
    def test_a_class_that_lives_in_one_group_is_not_flagged(self, rate):
        x, labels, wrong = swapped(rate=rate)
        private = swapped(rate=0)[1] == 4
        explanation = dimscan.explain(x, labels, groups=np.where(private, 0, np.arange(len(x)) % 8))
        assert np.isnan(explanation.p_wrong[private & ~wrong]).all()
        assert not np.isnan(explanation.p_wrong[labels < 4]).any()
        assert (is_flagged(explanation) & ~wrong).sum() <= 0.15 * wrong.sum()

    def test_a_class_that_lives_in_two_groups_is_judged(self):
        x, labels, _ = swapped(rate=0)
        for second in range(1, 7):
            donor = np.where(labels == 4, second * (np.arange(len(x)) % 2), np.arange(len(x)) % 12)
            assert dimscan.explain(x, labels, groups=donor).p_wrong[labels == 4].mean() < 0.05

    def test_the_order_of_rows_and_the_names_of_groups_do_not_matter(self):
        x, disease, donor = random_disease(0)
        order = np.random.default_rng(0).permutation(len(x))
        expected = dimscan.explain(x, disease, groups=donor)
        turned = dimscan.explain(x[order], disease[order], groups=[f"d{-number}" for number in donor[order]])
        close(turned.values, expected.values[order])
        close(turned.p_wrong, expected.p_wrong[order])

    def test_a_column_of_donors_is_found_and_named(self, run, tmp_path):
        x, disease, donor = random_disease(0)
        obs = pd.DataFrame({"disease": disease, "donor_id": donor}).rename(index="c{}".format)
        anndata.AnnData(x, obs).write_h5ad(path := tmp_path / "x.h5ad")
        found = dimscan.explain(path, "disease")
        close(found.values, dimscan.explain(x, disease, groups=donor).values)
        close(dimscan.explain(path, "disease", groups=False).values, dimscan.explain(x, disease).values)
        found.save(tmp_path / "e.npz")
        loaded = dimscan.load(tmp_path / "e.npz")
        assert loaded.parameters == {"groups": "donor_id", "n_groups": 12, "n_components": None, "random_state": 0}
        assert "12 groups of 'donor_id'" in repr(loaded)
        assert "12 groups of 'donor_id'" in run("explain", path, "--labels", "disease")[1]
        assert "groups" not in run("explain", path, "--labels", "disease", "--no-groups")[1]

    @pytest.mark.parametrize(
        ("groups", "cause"), [(np.zeros(300), "in one group"), ([None, "a", "b"] * 100, "have no group")]
    )
    def test_bad_groups(self, groups, cause, latent):
        with pytest.raises(ValueError, match=cause):
            dimscan.explain(*latent, groups=groups)


def test_islands_get_clusters_and_their_cells_keep_their_labels():
    rng = np.random.default_rng(0)
    island, wrong = rng.integers(16, size=1600), rng.random(1600) < 0.04
    true = rng.permutation(np.arange(16) % 6)[island]
    x = 6.0 * np.column_stack(np.divmod(island, 4)) + 0.6 * rng.normal(size=(1600, 2))
    explanation = dimscan.explain(x, (true + wrong * rng.integers(1, 6, 1600)) % 6)
    assert (explanation.suggested.codes == true).mean() > 0.98
    assert average_precision_score(wrong, explanation.p_wrong) > 0.95
    assert "clusters were fitted within" in repr(explanation)


def test_classes_without_islands_get_one_gaussian():
    x, labels, _ = swapped()
    close(dimscan.explain(x, labels).values, dimscan.explain(x, labels, n_components=1).values, 0)


def test_p_wrong_is_saved_and_written(adata, tmp_path):
    explanation = dimscan.explain(adata[:200], "cell_type", embedding="X_pca")
    explanation.save(tmp_path / "e.npz")
    dimscan.load(tmp_path / "e.npz").write_to(adata)
    close(adata.obs["dimscan_p_wrong"], np.append(explanation.p_wrong, np.full(100, np.nan)), 0)


def test_an_explanation_from_before_p_wrong(tmp_path):
    dimscan.load(FIXTURES / "explanation_v2.npz").save(tmp_path / "again.npz")
    explanation = dimscan.load(tmp_path / "again.npz")
    explanation.write_to(adata := anndata.AnnData(obs=pd.DataFrame(index=explanation.cell_names.astype(str))))
    assert list(adata.obs) == ["dimscan_log_odds", "dimscan_suggested"]
    assert "least supported" in repr(explanation)
    for ask in (lambda: explanation.p_wrong, explanation.flagged):
        with pytest.raises(ValueError, match="run explain again"):
            ask()


def test_the_command_prints_and_writes_the_flagged_cells(run, tmp_path):
    x, labels, _ = swapped(600)
    obs = pd.DataFrame({"type": labels}).rename(index="cell-{:03}".format)
    anndata.AnnData(x, obs).write_h5ad(path := tmp_path / "x.h5ad")
    explanation = dimscan.explain(path, "type")
    flagged = explanation.flagged(0.05).index
    status, out, _ = run("explain", path, "--labels", "type", "--fdr", 0.05, "--top", 4, "--out", tmp_path / "out")
    assert status == 0
    assert f"{len(flagged)} of 600 cells" in out
    assert f"and {len(flagged) - 4} more" in out
    assert [line.split()[0] for line in out.splitlines() if line.startswith("cell-")] == flagged[:4].tolist()
    cells = pd.read_csv(tmp_path / "out" / "cells.csv", index_col=0)
    close(cells["p_wrong"], explanation.p_wrong)
    assert set(cells.index[cells["flagged"]]) == set(flagged)
    status, _, err = run("explain", path, "--labels", "type", "--fdr", 5)
    assert (status, "--fdr must be a share" in err) == (1, True)


def test_real_cells(real_data):
    adata = anndata.read_h5ad(real_data / "facs_models.h5ad")
    x, true = adata.obsm["X_scvi_seed0"], adata.obs["subpop"].cat.codes.to_numpy()
    rng = np.random.default_rng(0)
    wrong = rng.random(len(x)) < 0.04
    flagged = is_flagged(dimscan.explain(x, (true + wrong * rng.integers(1, 5, len(x))) % 5))
    assert wrong[flagged].mean() >= 0.75
    assert flagged[wrong].mean() >= 0.7
    assert is_flagged(dimscan.explain(x, adata.obs["celltype"].array)).mean() <= 0.005
