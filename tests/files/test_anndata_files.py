import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimscan
from support import close, same_scores


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_every_element(suffix, adata, tmp_path):
    adata.X = sparse.csr_matrix(adata.X)
    adata.obsm["frame"] = pd.DataFrame(adata.obsm["X_pca"], adata.obs_names, list("abcde"))
    adata.obsm["sparse"] = sparse.csc_matrix(adata.X)
    adata.obs["nullable"] = adata.obs["cell_type"].cat.codes.astype("Int64").replace(3, pd.NA)
    getattr(adata, f"write_{suffix}")(path := tmp_path / f"x.{suffix}")
    for element in ({}, {"layer": "noisy"}, *({"embedding": key} for key in adata.obsm)):
        for labels in ("batch", "nullable", adata.obs["cell_type"][::-1]):
            scores, expected = dimscan.score(path, labels, **element), dimscan.score(adata, labels, **element)
            same_scores(scores, expected)
            assert (scores.dims.tolist(), scores.classes.tolist()) == (
                expected.dims.tolist(),
                expected.classes.tolist(),
            )


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix])
def test_backed(convert, adata, tmp_path):
    adata.X = convert(adata.X)
    adata.write_h5ad(tmp_path / "x.h5ad")
    same_scores(
        dimscan.score(anndata.read_h5ad(tmp_path / "x.h5ad", backed="r"), "batch"), dimscan.score(adata, "batch")
    )


def test_without_x(adata, tmp_path):
    anndata.AnnData(obs=adata.obs, obsm=dict(adata.obsm)).write_h5ad(tmp_path / "x.h5ad")
    with pytest.raises(ValueError, match=r"no X.*'X_pca'"):
        dimscan.score(tmp_path / "x.h5ad", "batch")


def test_published_values(real_data):
    summary = dimscan.score(real_data / "pbmc68k_reduced.h5ad", "bulk_labels", embedding="X_pca").summary()
    by_drvi = [
        0.447239,
        0.502011,
        0.114005,
        0.464478,
        0.497156,
        0.146617,
        0.393570,
        0.440747,
        0.161983,
        0.318455,
        0.358736,
        0.063670,
    ]
    close(summary, by_drvi, 5e-7)


@pytest.mark.filterwarnings("ignore")  # anndata warns of each old layout
@pytest.mark.parametrize(
    ("name", "labels", "embeddings"),
    [
        ("pbmc68k_reduced_2018-08", "bulk_labels", ["X_pca", "X_umap", "X"]),
        ("anndata_v0.7.8", "cat_ordered", ["array", "sparse", "X"]),
        ("cellxgene_nan", "louvain", ["X_pca", "X_tsne"]),
        ("fasttopics_pbmc_facs", "subpop", ["X_topics"]),
    ],
)
def test_old_layouts_read_as_anndata_reads_them(name, labels, embeddings, real_data):
    path = real_data / f"{name}.h5ad"
    expected = dimscan.compare(anndata.read_h5ad(path), labels, embeddings=embeddings)
    for key, scores in dimscan.compare(path, labels, embeddings=embeddings).items():
        same_scores(scores, expected[key])
        assert (scores.dims.tolist(), scores.classes.tolist()) == (
            expected[key].dims.tolist(),
            expected[key].classes.tolist(),
        )


def test_all_genes_sparse_equal_dense(real_data):
    adata = anndata.read_h5ad(path := real_data / "fasttopics_pbmc_facs.h5ad")
    scores = dimscan.score(path, "celltype")
    assert scores.n_dims == 16_791
    same_scores(scores, dimscan.score(adata.X.toarray(), adata.obs["celltype"]))
