"""Results in an AnnData, and on the screen."""

import anndata
import numpy as np
import pytest

import dimscan
from support import close

NAMES = ["CD4+/CD25 T Reg", "<script>alert(1)</script>", "\x1b[31mred", "$x$"]


@pytest.fixture
def results(adata):
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(NAMES)
    calls = dimscan.score, dimscan.explain, dimscan.score_factors
    found = [call(adata, "cell_type", embedding="X_pca") for call in calls]
    return [*found, dimscan.compare(dict.fromkeys(NAMES, adata.obsm["X_pca"]), adata.obs["cell_type"])]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_all_can_be_written_side_by_side(suffix, results, adata, tmp_path):
    for result in results:
        result.write_to(adata)
    getattr(adata, f"write_{suffix}")(tmp_path / f"x.{suffix}")
    back, (scores, explanation, factors, comparison) = (
        getattr(anndata, f"read_{suffix}")(tmp_path / f"x.{suffix}"),
        results,
    )
    stored = back.uns["dimscan"]
    close(stored["scores"]["table"].pivot(index="dim", columns="class", values="SPN")[NAMES], scores["SPN"])
    close(stored["factors"]["dimensions"]["explained"], factors.dimensions()["explained"])
    close(stored["comparison"]["table"]["value"], comparison.to_frame()["value"])
    close(back.obsm["dimscan_evidence"], explanation.values)
    assert back.obs["dimscan_suggested"].tolist() == explanation.suggested.tolist()
    for name, (dim, direction) in scores.matches("SMI")[["dim", "direction"]].iterrows():
        assert back.uns["dimscan_SMI"]["names"][name][0 if direction == "+" else -1] == dim


def test_cells_are_matched_by_name(adata):
    explanation = dimscan.explain(adata[:200], "cell_type", embedding="X_pca")
    explanation.write_to(turned := adata[::-1].copy(), "e")
    close(turned.obs["e_log_odds"][::-1], np.append(explanation.log_odds, np.full(100, np.nan)))
    assert turned.obs["e_suggested"].isna().sum() == 100
    with pytest.raises(ValueError, match="none of the AnnData's 100 cells"):
        explanation.write_to(adata[200:].copy())


def test_cells_without_names_are_taken_in_order(adata, latent):
    explanation = dimscan.explain(*latent)
    explanation.write_to(adata)
    close(adata.obs["dimscan_log_odds"], explanation.log_odds)


def test_too_many_classes_for_scanpy_do_not_keep_the_file_from_being_written(adata, tmp_path):
    with pytest.warns(match="left out"):
        dimscan.score(np.arange(4000), np.arange(4000) % 2000, metrics="ASC").write_to(adata)
    adata.write_h5ad(tmp_path / "x.h5ad")


def test_reprs_show_scores_and_keep_names_as_text(results):
    for result in results:
        page = result._repr_html_()
        assert ("<table" in page, "<script>" in page, "\x1b" in page + repr(result)) == (True, False, False)
    for shown in (repr(results[0]), results[0]._repr_html_()):
        assert f"{results[0].summary()['MSGS-SPN']:.3f}" in shown
    assert "&lt;script&gt;" in results[3]._repr_html_()
