import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, special, stats
from sklearn.metrics import roc_auc_score

import dimscan
from support import close


def brute_force(model, x, codes):
    """The log-odds of each cell's class, from all dimensions and then without each."""
    terms = stats.norm.logpdf(x[:, None].astype(float), model.means, model.scales)
    own = model.classes == np.asarray(codes)[:, None]

    def log_odds(kept):
        joint = terms[:, :, kept].sum(axis=2) + np.log(model.weights)
        return special.logsumexp(np.where(own, joint, -np.inf), axis=1) - special.logsumexp(
            np.where(own, -np.inf, joint), axis=1
        )

    dims = np.arange(x.shape[1])
    return log_odds(dims), np.column_stack([log_odds(dims) - log_odds(dims != j) for j in dims])


@pytest.mark.parametrize("n_components", [1, 3])
@pytest.mark.parametrize("separation", [2, 25, 300])
def test_values_are_uncorrected_and_exact(separation, n_components):
    x, labels = dimscan.datasets.simulate(3000, 5, 4, separation=separation)
    explanation = dimscan.explain(x, labels, n_components=n_components)
    log_odds, values = brute_force(explanation.model, x, labels.cat.codes)
    assert len(explanation.model.weights) == 4 * n_components
    close(explanation.log_odds, log_odds, 1e-8)
    close(explanation.values, values, 1e-8)
    close(explanation.by_class(), pd.DataFrame(values).groupby(labels.cat.codes).mean().T, 1e-8)
    assert explanation.by_class().idxmax().tolist() == ["dim_0", "dim_1", "dim_2", "dim_3"]


def test_the_fit_recovers_large_classes_far_from_the_origin():
    x, labels = dimscan.datasets.simulate(100_000, 3, 2)
    frame = pd.DataFrame(x.astype(float) + 1e9).groupby(labels.cat.codes)
    model = dimscan.explain(frame.obj, labels).model
    close(model.means, frame.mean(), 1e-3)
    close(model.scales, frame.std(), 1e-2)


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


def test_unlabelled_cells_need_a_target(latent):
    x, labels = latent
    labels[:5] = None
    own, named = dimscan.explain(x, labels), dimscan.explain(x, labels, target="type_2", cells=np.arange(300) < 299)
    assert np.isnan(own.values).all(axis=1).tolist() == np.isnan(own.log_odds).tolist() == [True] * 5 + [False] * 295
    close(named.values[:299], brute_force(named.model, x[:299], [2] * 299)[1], 1e-9)
    assert np.isnan(named.log_odds[299])


def test_small_classes_count_among_the_rest(latent):
    x, labels = latent
    explanation = dimscan.explain(x, labels, min_cells=60)
    small = labels.map(labels.value_counts()).to_numpy(int) < 60
    assert small.any()
    assert np.isnan(explanation.log_odds).tolist() == small.tolist()
    close(explanation.log_odds[~small], dimscan.explain(x, np.where(small, "rest", labels)).log_odds[~small], 1e-9)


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
    own = np.eye(4, dtype=bool)[labels.cat.codes].T
    close(
        np.array(joint).T[own.T] - special.logsumexp(np.where(own, -np.inf, joint), axis=0), explanation.log_odds, 1e-9
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": "type_9"}, "available: 'type_0'"),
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
