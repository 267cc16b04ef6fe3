import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from spflow.meta import Scope
from spflow.modules.leaves import Normal
from spflow.zoo.einet import Einet
from spflow.zoo.naive_bayes import NaiveBayes
from spflow.zoo.rat import RatSPN

import dimscan
from dimscan._explain import passes
from support import FIXTURES, close


@pytest.fixture
def judges(monkeypatch):
    """For each cell of the last call, the model that judged it."""
    found, fit, draw = {}, passes.fit, passes.draw_sample
    monkeypatch.setattr(passes, "draw_sample", lambda *given: found.update(sample=draw(*given)) or found["sample"])
    monkeypatch.setattr(passes, "fit", lambda *given: found.update(fit=fit(*given)) or found["fit"])

    def of_cells(labelled):
        folds = np.full(len(labelled), -1)
        folds[np.flatnonzero(labelled)[found["sample"].places]] = found["sample"].folds
        return [found["fit"].models[fold] for fold in folds]

    return of_cells


def joints(models, x, without=()):
    """Cells x classes."""
    found = np.empty((len(x), models[0].classes.max() + 1))
    for model in {id(model): model for model in models}.values():
        own = np.array([other is model for other in models])
        terms = stats.norm.logpdf(x[own, None].astype(float), model.means, model.scales)
        parts = np.delete(terms, list(without), axis=2).sum(axis=2) + model.log_weights
        found[own] = np.transpose([special.logsumexp(parts[:, model.classes == c], 1) for c in range(found.shape[1])])
    return found


def brute_force(models, x, codes, against=None, groups=None):
    """The log-odds of each cell's class, and how far they fall without each dimension or group."""

    def log_odds(without):
        joint = joints(models, x, without)
        own = np.eye(joint.shape[1], dtype=bool)[codes]
        return joint[own] - special.logsumexp(joint[:, against] if against else np.where(own, -np.inf, joint), axis=1)

    whole = log_odds([])
    return whole, np.column_stack([whole - log_odds(group) for group in groups or np.arange(x.shape[1])[:, None]])


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("separation", [2, 25, 300])
def test_values_are_uncorrected_and_exact(separation, n_components, judges):
    x, labels = dimscan.datasets.simulate(3000, 8, 4, separation=separation)
    x[:, 4:] += 20 * (np.arange(3000) % n_components)[:, None]
    explanation = dimscan.explain(x, labels, n_components=n_components)
    log_odds, values = brute_force(judges(labels.notna()), x, labels.cat.codes)
    assert len(explanation.model.classes) == 4 * n_components
    close(explanation.log_odds, log_odds, 1e-8)
    close(explanation.values, values, 1e-8)
    close(explanation.by_class(), pd.DataFrame(values).groupby(labels.cat.codes).mean().T, 1e-8)
    assert explanation.suggested.codes.tolist() == joints(judges(labels.notna()), x).argmax(axis=1).tolist()
    assert explanation.by_class().idxmax().tolist() == ["dim_0", "dim_1", "dim_2", "dim_3"]


@pytest.mark.parametrize("against", [None, [0], [3, 0]])
@pytest.mark.parametrize("groups", [None, {"a": ["dim_0", 3], "b": "dim_3", "all": range(5)}])
def test_contrasts(against, groups, latent, judges):
    x, labels = latent
    names = [f"type_{code}" for code in against or ()]
    explanation = dimscan.explain(x, labels, target="type_1", against=names, dim_groups=groups)
    models, places = judges(labels.notna()), groups and [[0, 3], [3], range(5)]
    log_odds, values = brute_force(models, x, [1] * 300, against, places)
    close(explanation.log_odds, log_odds, 1e-8)
    close(explanation.to_frame()[list(groups or explanation.dims)], values, 1e-8)
    rivals = np.array(against or [0, 2, 3])
    assert explanation.rivals.codes.tolist() == rivals[joints(models, x)[:, rivals].argmax(axis=1)].tolist()


def test_large_data_far_from_the_origin_are_sampled_and_calibrated(judges):
    x, labels = dimscan.datasets.simulate(100_000, 3, 3, separation=2)
    explanation, codes = dimscan.explain(x.astype(float) + 1e9, labels), labels.cat.codes
    close(explanation.log_odds, brute_force(judges(labels.notna()), x.astype(float) + 1e9, codes)[0], 1e-6)
    rival = LogisticRegression().fit(x, codes).predict_log_proba(x)[np.arange(len(x)), codes]
    assert special.log_expit(explanation.log_odds).mean() / rival.mean() < 1.05


@pytest.mark.parametrize("n_components", [1, 2])
def test_no_cell_is_judged_by_its_own_label(n_components, latent):
    x, codes = latent[0], latent[1].cat.codes.to_numpy()
    before = dimscan.explain(x, codes, target=0, n_components=n_components).values
    for cell in (0, 100, 200):
        changed = (codes + (np.arange(300) == cell)) % 4
        after = dimscan.explain(x, changed, target=0, n_components=n_components).values
        close(after[cell], before[cell], 0)
        assert (after != before).any()


@pytest.mark.parametrize("cells", [300, 60_000])
def test_row_order_and_threads_do_not_matter(cells):
    x, labels = dimscan.datasets.simulate(cells, 20, 4)
    order = np.random.default_rng(0).permutation(cells)
    close(dimscan.explain(x[order], labels.array[order], n_threads=1).values, dimscan.explain(x, labels).values[order])


def test_labels_that_mean_nothing_get_no_support():
    (x, labels), rng = dimscan.datasets.simulate(700, 50, 10), np.random.default_rng(0)
    for data, own in ((x, rng.permutation(labels)), (rng.normal(size=(700, 400)), labels)):
        assert (dimscan.explain(data, own).log_odds > 0).mean() < 0.1
    assert dimscan.explain(x, np.where(np.arange(700) < 2, "made up", labels)).log_odds[:2].max() < 0


def test_a_class_that_differs_only_in_spread(judges):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(2000, 10)), rng.integers(3, size=2000)
    x[codes == 0, :3] *= 3
    x[0] = 1e6
    explanation = dimscan.explain(x, codes)
    assert (explanation.log_odds[codes == 0] > 0).mean() > 0.7
    assert np.isfinite(explanation.values).all()
    assert explanation.suggested.codes.tolist() == joints(judges(codes >= 0), x).argmax(axis=1).tolist()


def test_components_find_a_class_on_both_sides_of_another():
    rng, codes = np.random.default_rng(0), np.arange(1200) % 2
    x = rng.normal(size=(1200, 4))
    x[:, :2] += rng.choice([-3, 3], (1200, 1)) * np.where(codes[:, None], [1, 1], [1, -1])
    assert (dimscan.explain(x, codes, n_components=2).log_odds > 0).mean() > 0.97


@pytest.mark.parametrize("separation", [2, 25])
def test_leaving_every_dimension_out_gives_about_the_class_sizes(separation):
    x, labels = dimscan.datasets.simulate(3000, 6, 4, separation=separation)
    close(np.exp(dimscan.explain(x, labels).model.log_weights), labels.value_counts(True, False), 0.05)


@pytest.mark.parametrize(("cells", "classes"), [(5000, 2), (100_000, 6)])
def test_a_rare_class_that_stands_apart_is_supported(cells, classes):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=(cells, 16)), np.where(np.arange(cells) < 20, 0, rng.integers(1, classes, cells))
    x[np.arange(cells), codes] += np.where(codes, 3, 7)
    assert (dimscan.explain(x, codes).log_odds[:20] > 0).mean() > 0.8


def test_classes_of_identical_cells_are_learnt():
    codes = np.arange(300) % 3
    assert dimscan.explain(np.eye(3)[codes], codes).log_odds.min() > 2


@pytest.mark.parametrize("keywords", [{}, {"target": "type_1", "against": "type_0", "dim_groups": {7: [0, 1]}}])
def test_saving(keywords, adata, tmp_path):
    explanation = dimscan.explain(adata, "cell_type", embedding="X_pca", ignore_labels="type_2", **keywords)
    explanation.save(tmp_path / "e.npz")
    loaded = dimscan.load(tmp_path / "e.npz")
    for table in ("to_frame", "by_class", "least_supported"):
        pd.testing.assert_frame_equal(getattr(loaded, table)(), getattr(explanation, table)())
    assert (loaded.target, loaded.against) == (explanation.target, explanation.against)
    assert loaded.rivals.equals(explanation.rivals)
    close(loaded.model.means, explanation.model.means, 0)


def test_a_saved_explanation_of_format_version_2():
    explanation = dimscan.load(FIXTURES / "explanation_v2.npz")
    assert explanation.least_supported(1)[["label", "suggested"]].to_numpy().tolist() == [["B", "A"]]


def classifier(kind):
    torch.manual_seed(0)
    shared = {"n_region_nodes": 2, "num_repetitions": 2, "depth": 1}
    if kind is NaiveBayes:
        return NaiveBayes(Normal(Scope(list(range(4))), out_channels=3), num_classes=3).double()
    leaf = [Normal(Scope(list(range(4))), out_channels=2, num_repetitions=2)]
    if kind is RatSPN:
        return RatSPN(leaf, n_root_nodes=3, **shared).double()
    return Einet(leaf, num_classes=3, num_sums=2, num_leaves=2, depth=1, num_repetitions=2).double()


@pytest.mark.parametrize("kind", [RatSPN, Einet, NaiveBayes])
def test_classifiers(kind):
    model, x, codes = classifier(kind), np.random.default_rng(0).normal(size=(30, 4)), np.arange(30) % 3
    with torch.no_grad():
        whole, reduced = (model.log_posterior(torch.tensor(own)).numpy() for own in (x, x * [np.nan, 1, 1, 1]))
        probabilities = model.predict_proba(torch.tensor(x)).numpy()
    rows, own = np.column_stack([x, codes]), (np.arange(30), codes)
    circuit = dimscan.evidence.compile_classifier(model)
    close(
        dimscan.evidence.conditional_probability(circuit, y_index=4, y_value=codes, evidence=rows),
        probabilities[own],
        1e-8,
    )
    explanation = dimscan.explain(x, codes, model=model)
    odds = [logs[own] - special.logsumexp(logs, axis=1, b=1 - np.eye(3)[codes]) for logs in (whole, reduced)]
    close(explanation.values[:, 0], odds[0] - odds[1], 1e-8)
    assert explanation.suggested.codes.tolist() == whole.argmax(axis=1).tolist()
    close(dimscan.explain(x, codes, model=model, target=2, against=0).log_odds, whole[:, 2] - whole[:, 0], 1e-8)
    for data, labels, cause in ((x[:, :3], codes, "4 features"), (x, codes % 2, "3 classes")):
        with pytest.raises(ValueError, match=cause):
            dimscan.explain(data, labels, model=model)
    with pytest.raises(ValueError, match="compile_classifier"):
        dimscan.evidence.conditional_probability(model, y_index=4, y_value=0, evidence=rows)


def test_a_model_that_is_no_classifier():
    with pytest.raises(ValueError, match="Normal is not a classifier"):
        dimscan.evidence.compile_classifier(Normal(Scope([0, 1])))


def test_swapped_labels_have_low_log_odds():
    x, labels = dimscan.datasets.simulate(20_000)
    swapped = np.arange(len(x)) % 50 == 0
    assert roc_auc_score(swapped, -dimscan.explain(x, (labels.cat.codes + swapped) % 8).log_odds) > 0.99


def test_a_class_of_one_cell_is_not_well_supported(real_data):
    import anndata

    adata = anndata.read_h5ad(real_data / "pbmc68k_reduced.h5ad")
    for cell in range(0, 700, 35):
        labels = np.where(np.arange(700) == cell, "own", adata.obs["bulk_labels"])
        log_odds = dimscan.explain(adata.obsm["X_pca"], labels).log_odds
        assert log_odds[cell] < np.median(log_odds)


def test_degenerate_input_gives_finite_values(latent):
    x, codes = latent[0].copy(), latent[1].cat.codes.to_numpy().copy()
    x[:, 0], x[:, 1], codes[0] = 7.1, codes, 4
    explanation = dimscan.explain(x, codes)
    assert np.isfinite(explanation.values).all()
    assert explanation.log_odds[0] < 0
    close(explanation.values[:, 0], np.zeros(300), 1e-10)


def test_unlabelled_cells_need_a_target(latent, judges):
    x, labels = latent
    labels[:5] = None
    own, named = dimscan.explain(x, labels), dimscan.explain(x, labels, target="type_2", cells=np.arange(300) < 299)
    assert np.isnan(own.values).all(axis=1).tolist() == np.isnan(own.log_odds).tolist() == [True] * 5 + [False] * 295
    close(named.values[:299], brute_force(judges(labels.notna()[:299]), x[:299], [2] * 299)[1], 1e-9)
    assert own.suggested.notna().all()
    assert named.suggested[:5].tolist() == list(labels.cat.categories[joints([named.model] * 5, x[:5]).argmax(axis=1)])
    assert np.isnan(named.log_odds[299])


def test_small_classes_count_among_the_rest(latent):
    x, labels = latent
    explanation = dimscan.explain(x, labels, min_cells=60)
    small = labels.map(labels.value_counts()).to_numpy(int) < 60
    assert small.any()
    assert np.isnan(explanation.log_odds).tolist() == small.tolist()
    close(explanation.log_odds[~small], dimscan.explain(x, np.where(small, "type_rest", labels)).log_odds[~small], 1e-9)


def test_takes_what_score_takes(adata, h5ad):
    expected = dimscan.explain(adata.X, adata.obs["cell_type"]).values
    from_file = dimscan.explain(h5ad, "cell_type")
    close(from_file.values, expected)
    assert from_file.to_frame().axes[0].equals(adata.obs_names)
    assert from_file.least_supported(1).index[0] == adata.obs_names[from_file.log_odds.argmin()]
    assert dimscan.explain(adata.X, "cell_type", metadata=h5ad).cell_names.equals(adata.obs_names)
    for layout in (sparse.csr_array, sparse.csc_array):
        close(dimscan.explain(layout(adata.X), pd.get_dummies(adata.obs["cell_type"])).values, expected)


def test_to_spflow(latent):
    x, labels = latent
    explanation = dimscan.explain(x, labels, n_components=2)
    with torch.no_grad():
        joint = [
            explanation.to_spflow().log_likelihood(torch.tensor(np.column_stack([x, np.full(300, float(c))]))).ravel()
            for c in range(4)
        ]
    close(np.array(joint).T, joints([explanation.model] * 300, x), 1e-9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "type_9"}, "available: 'type_0'"),
        ({"against": "type_1"}, "give target="),
        ({"target": "type_1", "against": ["type_0", "type_1"]}, "against itself"),
        ({"dim_groups": ["dim_0"]}, "must map"),
        ({"dim_groups": {"a": []}}, "no dimensions"),
        ({"dim_groups": {"a": ["dim_9"]}}, "dim_9"),
        ({"n_components": 0}, "n_components"),
        ({"labels": np.tri(300, 3, -100)}, "at most one class"),
        ({"data": np.where(np.arange(300) == 8, np.nan, 1.0)}, "NaN, first in row 8"),
        ({"data": np.linspace(0, 1e200, 300)}, "too large"),
    ],
)
def test_bad_input(change, cause, latent):
    with pytest.raises(ValueError, match=cause):
        dimscan.explain(**{"data": latent[0], "labels": latent[1]} | change)


@pytest.mark.parametrize("scale", [1e-150, 1e-300, [1, 1e-200, 1e100, 1e-120, 1]])
@pytest.mark.parametrize("n_components", [1, 2])
def test_the_scale_of_a_dimension_does_not_matter(scale, n_components, latent):
    x, labels = latent[0].astype(float), latent[1]
    expected = dimscan.explain(x, labels, n_components=n_components)
    close(dimscan.explain(x * scale, labels, n_components=n_components).values, expected.values, 1e-8)
