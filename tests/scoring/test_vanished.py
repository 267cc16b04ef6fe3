"""Choosing dimensions by their size or by a mask, and naming them from `var`."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimscan
from support import close, same_factors, same_scores, same_uncertainty


@pytest.fixture
def faint(latent):
    """The second dimension has vanished, the third below zero and the fourth above."""
    x = latent[0].copy()
    x[:, 1] /= 100
    x[:, 2] = np.maximum(x[:, 2], -0.4)
    x[:, 3] = np.minimum(x[:, 3], 0.4)
    return x, latent[1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_vanished_dimensions_and_directions_are_as_if_absent(form, faint):
    x, labels = faint
    keywords = {"chance": True, "n_splits": 3}
    found = dimscan.score(form(x), labels, min_abs=0.5, n_bins=[3, 4, 5, 6, 7], **keywords)
    same_uncertainty(found, dimscan.score(x, labels, dims=[0, 2, 3, 4], n_bins=[3, 5, 6, 7], **keywords))
    signs = np.maximum(x[:, [0, 0, 2, 3, 4, 4]] * np.float32([1, -1, 1, -1, 1, -1]), 0)
    found = dimscan.score(form(x), labels, min_abs=0.5, split_signs=True, **keywords)
    assert found.dims.tolist() == ["dim_0+", "dim_0-", "dim_2+", "dim_3-", "dim_4+", "dim_4-"]
    same_uncertainty(found, dimscan.score(signs, labels, dim_names=found.dims, **keywords))
    factors = dimscan.score_factors(form(x), labels, min_abs=0.5, split_signs=True, dci=True)
    expected = dimscan.score_factors(signs, labels, dim_names=found.dims, dci=True)
    close(factors.summary(), expected.summary())
    same_factors(factors, expected)


def test_the_other_entry_points(faint):
    x, labels = faint
    kept = ["dim_0", "dim_2", "dim_3", "dim_4"]
    assert dimscan.correlate(x, x, min_abs=0.5).table.columns.tolist() == kept
    assert dimscan.explain(x, labels, min_abs=0.5).values.shape == (300, 4)


def test_a_value_at_the_threshold_reaches_it():
    assert dimscan.score(np.array([[0, 1, -2], [1, 2, 0]] * 3), [0, 1] * 3, min_abs=2).dims.tolist() == [
        "dim_1",
        "dim_2",
    ]


@pytest.mark.parametrize(("min_abs", "cause"), [(99, "no dimension reaches"), (-1, "at least 0"), ("1", "a number")])
def test_refusals(min_abs, cause, faint):
    with pytest.raises(ValueError, match=cause):
        dimscan.score(*faint, min_abs=min_abs)


def test_a_dimension_of_nan_has_not_vanished(faint):
    faint[0][:, 1] = np.nan
    with pytest.raises(ValueError, match=r"'dim_1'.*NaN"):
        dimscan.score(*faint, min_abs=0.5)


def test_a_mask_and_names_from_var(latent, tmp_path):
    x, labels = latent
    var = pd.DataFrame({"title": [f"DR {j}" for j in range(5)], "vanished": [False, True, False, True, False]})
    adata = anndata.AnnData(x, {"type": labels.array}, var.set_axis(list("abcde")))
    adata.write_h5ad(tmp_path / "x.h5ad")
    for data in (adata, tmp_path / "x.h5ad"):
        found = dimscan.score(data, "type", dims=~adata.var["vanished"].sort_values(), dim_names="title")
        assert found.dims.tolist() == ["DR 0", "DR 2", "DR 4"]
        same_scores(found, dimscan.score(x[:, ::2], labels))
    table = adata.to_df().assign(type=labels.array, note="text")
    assert dimscan.score(table, "type", dims=~var["vanished"]).dims.tolist() == ["a", "c", "e"]
    assert dimscan.score(adata, "type", dims=[0], dim_names="first").dims.tolist() == ["first"]
    with pytest.raises(ValueError, match="unknown column of var 'name'; available: 'title'"):
        dimscan.score(adata, "type", dim_names="name")
