"""What counts as a missing label, as a class, and as a dimension."""

import warnings

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dimscan
from support import same_scores

MISSING = ["nan", "NaN", "<NA>", "#N/A", "N/A", "", None]


def in_file(suffix):
    def write(values, folder):
        frame, path = pd.DataFrame({"k": values, "depth": 1.5}), folder / f"cells.{suffix}"
        if suffix == "h5ad":
            anndata.AnnData(obs=frame.rename(index=str)).write_h5ad(path)
        else:
            getattr(frame, f"to_{suffix}")(path)
        return {"labels": "k", "metadata": path}

    return write


CONTAINERS = {
    "list": lambda values, _: {"labels": list(values)},
    "categorical": lambda values, _: {"labels": pd.Categorical(values)},
    "Arrow": lambda values, _: {"labels": pd.arrays.ArrowExtensionArray(pa.array(values))},
    "Polars": lambda values, _: {"labels": pl.Series(values)},
    **{suffix: in_file(suffix) for suffix in ("csv", "parquet", "h5ad")},
}


@pytest.mark.filterwarnings("ignore:cells are matched by position")
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(("kind", "missing"), [(str, MISSING), (float, [np.nan] * 7), (int, [-(2**31)] * 7)])
def test_missing_labels(container, kind, missing, latent, tmp_path):
    x, codes = latent[0], latent[1].cat.codes
    values = [*missing, *map(kind, codes[7:])]
    scores = dimscan.score(x, **CONTAINERS[container](values, tmp_path))
    same_scores(scores, dimscan.score(x[7:], codes[7:]))
    assert scores.n_unlabelled == 7


def test_none_and_na_are_classes():
    assert dimscan.score(np.arange(4.0), ["None", "NA", "None", "NA"]).classes.tolist() == ["NA", "None"]


@pytest.mark.parametrize("kind", [int, float, str, "category"])
def test_minus_one_is_a_class_with_one_warning(kind, latent):
    x, labels = latent[0], (latent[1].cat.codes - 1).astype(kind)
    with pytest.warns(UserWarning, match=r"ignore_labels=\[-1\]") as caught:
        assert dimscan.compare({"a": x, "b": x}, labels).table["n_classes"].tolist() == [4, 4]
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        assert dimscan.score(x, labels, ignore_labels=[-1]).n_classes == 3
        assert dimscan.score(x, np.sign(labels.astype(float))).n_classes == 3


def test_minus_one_as_pandas_writes_it_beside_nan(latent, tmp_path):
    pd.DataFrame({"z": latent[0][:, 0], "k": [np.nan, *latent[1].cat.codes[1:] - 1]}).to_csv(tmp_path / "t.csv")
    assert dimscan.score(tmp_path / "t.csv", "k", ignore_labels=[-1]).classes.tolist() == ["0.0", "1.0", "2.0"]


def test_a_column_that_is_passed_as_the_labels_is_no_dimension():
    frame = table("Sst", "Vip").assign(cluster=[0, 0, 0, 1, 1, 1])
    assert dimscan.score(frame, frame["cluster"]).dims.tolist() == ["Sst", "Vip"]
    assert dimscan.score(frame[["Sst", "Vip"]], frame["Sst"] > 0.5).dims.tolist() == ["Sst", "Vip"]


def test_a_column_of_zeros_and_ones_is_one_class(latent):
    assert dimscan.score(latent[0], (np.arange(300) % 2)[:, None]).n_classes == 1


@pytest.mark.filterwarnings("ignore:cells are matched by position")
@pytest.mark.parametrize("container", ["list", "Polars", "csv", "parquet", "h5ad"])
@pytest.mark.parametrize("cells", [400, 30_000])
def test_counts_are_not_classes_at_any_size(cells, container, tmp_path):
    x, levels = np.arange(cells, dtype=float), np.arange(cells) % 101

    def classes(values):
        return dimscan.score(x, **CONTAINERS[container](values, tmp_path)).n_classes

    for values in (levels + 200, levels * 7, levels + 0.5):
        with pytest.raises(ValueError, match=r"labels in '(k|labels)' look continuous: 101 distinct.*--metadata"):
            classes(values)
    assert classes(levels) == classes(levels + 1) == classes([f"c{level + 200}" for level in levels]) == 101
    assert classes(levels % 100 + 200) == 100
    if container in ("parquet", "h5ad"):
        assert classes(pd.Categorical(levels + 200)) == 101


def table(*names):
    return pd.DataFrame(np.random.default_rng(0).random((6, len(names))), columns=list(names))


@pytest.mark.parametrize(
    ("names", "embedding", "chosen"),
    [
        (["X_pca1", "X_pca2", "X_pca_harmony1"], "X_pca", [0, 1]),
        (["X_pca.1", "X_pca.2", "X_pca_harmony.1"], "X_pca", [0, 1]),
        (["X_pca1", "X_pca_harmony_1", "X_pca_harmony_2"], "X_pca_harmony", [1, 2]),
        (["PC_1", "PC_2", "pct_counts_mt"], "pc", [0, 1]),
        (["topic_a", "topic_b", "depth"], "topic", [0, 1]),
        (["PC_1", "PC_2", "depth"], "", [0, 1, 2]),
        (["PC_2", "PC_3", "PC_5"], None, [0, 1, 2]),
        (["CD3D", "CD4", "CD8A", "CD14", "S100A8", "S100A9", "LYZ"], None, range(7)),
        ([f"{family}{j}" for family in "ABCDEFGHIJ" for j in (1, 2)], None, range(20)),
    ],
)
def test_the_columns_that_are_dimensions(names, embedding, chosen):
    assert dimscan.score(table(*names), list("aaabbb"), embedding=embedding).dims.tolist() == [names[j] for j in chosen]


@pytest.mark.parametrize(
    ("names", "keywords", "cause"),
    [
        (["PC_1", "PC_2", "a", "b"], {}, "stand beside 'a', 'b'"),
        (["PC_1", "PC_2", "UMAP_1", "UMAP_2", "h1", "h2"], {}, "stand beside 'UMAP_1'"),
        ([0, 1, 2, "depth"], {}, "stand beside 'depth'"),
        (["PC_1", "PC_10", "PC_11"], {"embedding": "PC_1"}, "fits both 'PC_1' and 'PC_10'"),
        (["X_pca1", "X_pca2", "X_pca_301"], {"embedding": "X_pca"}, "fits both 'X_pca1' and 'X_pca_301'"),
        (["a", "b"], {"dims": ["c"]}, "unknown dimension 'c'; available: 'a', 'b'"),
        (["a", "b"], {"dims": [2]}, "from 0 to 1"),
        (["a", "b"], {"dims": ["a", 0]}, "'a' twice"),
        (["a", "a"], {"dims": ["a"]}, "one of its positions, 0, 1"),
        (["a", "b"], {"dims": []}, "empty"),
        (["a", "b"], {"dims": [True, 0]}, "names or positions"),
        (["a", "b"], {"dims": [True]}, "mask of 1 values, but there are 2"),
        (["a", "b"], {"dims": [False, False]}, "without a True"),
    ],
)
def test_unclear_dimensions(names, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        dimscan.score(table(*names), list("aaabbb"), **keywords)


def test_dims_may_use_the_names_that_are_given(latent):
    assert dimscan.score(*latent, dim_names=list("abcde"), dims=["e", "b"]).dims.tolist() == ["e", "b"]
    assert dimscan.score(*latent, dim_names=["x", "y"], dims=[4, 1]).dims.tolist() == ["x", "y"]


def test_a_table_of_genes_as_r_writes_it(tmp_path):
    genes = pd.DataFrame({"Sst": [0.0] * 99 + [1.5], "Vip": 0.0, "Gad": np.arange(100) / 8, "k": ["a", "b"] * 50})
    genes.to_csv(tmp_path / "genes.csv", float_format="%g")
    same_scores(dimscan.score(tmp_path / "genes.csv", "k"), dimscan.score(genes, "k"))
