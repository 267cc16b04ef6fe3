"""`write_to`, as scanpy reads it."""

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse, stats

import dimscan
from support import FIXTURES, close

scanpy = pytest.importorskip("scanpy")


@pytest.fixture(params=[np.asarray, sparse.csr_matrix])
def genes(request):
    """Gene 9 is on in B cells, and gene 7 off."""
    rng = np.random.default_rng(0)
    types = rng.choice(["B", "NK", "T"], 400)
    counts = rng.poisson(0.3, (400, 300)).astype(float)
    counts[:, 7] = np.where(types == "B", 0, 10)
    counts[:, 9] = (types == "B") * rng.poisson(1, 400)
    obs = pd.DataFrame({"type": pd.Categorical(types)}).rename(index=str)
    return anndata.AnnData(request.param(np.log1p(counts)), obs)


@pytest.mark.parametrize(("metric", "tie_correct"), [("ASC", True), ("SMI", False), ("AUROC", False)])
def test_the_ranking_is_signed_and_has_scanpys_own_statistics(metric, tie_correct, genes):
    dimscan.score(genes, "type", metrics=metric).write_to(genes)
    scanpy.tl.rank_genes_groups(genes, "type", method="wilcoxon", tie_correct=tie_correct)
    ours, theirs = (
        scanpy.get.rank_genes_groups_df(genes, "B", key=key).set_index("names")
        for key in (f"dimscan_{metric}", "rank_genes_groups")
    )
    assert (ours.index[0], ours.index[-1], ours["scores"].iloc[-1] < 0, len(ours)) == ("9", "7", True, 300)
    columns = ["logfoldchanges", "pvals", "pvals_adj"]
    close(ours[columns], theirs.loc[ours.index, columns], 1e-5)


def test_filters_and_plots(genes):
    dimscan.score(genes, "type").write_to(genes)
    found = scanpy.get.rank_genes_groups_df(genes, "B", key="dimscan_SMI", pval_cutoff=0.001, log2fc_min=1)
    assert found["names"].tolist() == ["9"]
    scanpy.tl.filter_rank_genes_groups(genes, key="dimscan_SMI")
    assert genes.uns["rank_genes_groups_filtered"]["names"]["B"][0] == "9"
    axes = scanpy.pl.rank_genes_groups_dotplot(genes, key="dimscan_SMI", values_to_plot="scores", show=False)
    assert axes["mainplot_ax"].get_xticklabels()
    pyplot.close("all")


def test_an_embedding_has_log_odds_in_place_of_fold_changes(adata):
    scores = dimscan.score(adata, "cell_type", embedding="X_pca")
    scores.write_to(adata)
    best = scanpy.get.rank_genes_groups_df(adata, "type_0", key="dimscan_BMMI", log2fc_min=1, pval_cutoff=0.05).iloc[0]
    auroc = scores.matches("BMMI").loc["type_0", "auroc"]
    assert best["names"] == "dim_0"
    close(best["logfoldchanges"], np.log2(auroc / (1 - auroc)), 1e-5)


def test_factors_have_p_values(adata):
    dimscan.score_factors(adata, "batch", embedding="X_pca").write_to(adata)
    table = scanpy.get.rank_genes_groups_df(adata, "batch", key="dimscan_factors", log2fc_min=-99).set_index("names")
    batch = adata.obs["batch"].dropna()
    ranks = stats.rankdata(adata[batch.index].obsm["X_pca"], axis=0)
    close(table["pvals"].sort_index(), stats.f_oneway(ranks[batch == "a"], ranks[batch == "b"]).pvalue, 1e-9)


def test_no_ranking_without_directions(adata):
    dimscan.score(adata, "cell_type").write_to(adata)
    with pytest.warns(match="need directions"):
        dimscan.score(adata, "cell_type", metrics="SMI", directions=False).write_to(adata)
    assert list(adata.uns) == ["dimscan"]


def test_a_result_of_format_1(adata):
    dimscan.load(FIXTURES / "scores_v1.npz").write_to(adata)
    close(scanpy.get.rank_genes_groups_df(adata, "A", key="dimscan_BMMI")["scores"], [0, -1])


@pytest.mark.parametrize("place", ["layer", "raw"])
def test_fold_changes_come_from_the_matrix_that_was_scored(place, genes):
    genes.obs["type"] = pd.Categorical(["rare", *genes.obs["type"][1:]])
    genes.uns["log1p"] = {"base": 2}
    genes.layers["scored"] = genes.X.copy()
    genes.raw = genes.copy() if place == "raw" else None
    scores = dimscan.score(genes, "type", min_cells=2)
    scanpy.tl.rank_genes_groups(genes, "type", groups=["B"], method="wilcoxon")
    genes.X = genes.X[::-1].copy()
    if place == "raw":
        del genes.layers["scored"]
    scores.write_to(genes)
    ours, theirs = (
        scanpy.get.rank_genes_groups_df(genes, "B", key=key).set_index("names")["logfoldchanges"].sort_index()
        for key in ("dimscan_SMI", "rank_genes_groups")
    )
    close(ours, theirs, 1e-5)
    assert genes.uns["dimscan_SMI"]["params"]["use_raw"] == (place == "raw")


def test_labels_that_scanpy_cannot_find_get_a_warning(genes):
    genes.obs["cluster"] = genes.obs["type"].cat.codes
    with pytest.warns(match="are text"):
        dimscan.score(genes, "cluster").write_to(genes)
