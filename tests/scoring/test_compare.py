import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import dimscan
from dimscan._engine import cpu
from dimscan_kernels.measures.auroc import auroc
from support import same_scores


def kernel_calls(call):
    """How often each kernel ran."""
    call()  # so that compiling is not watched
    calls = Counter()

    def count(frame, event, _):
        if event == "call" and frame.f_code is auroc.__code__:  # the wrapper that all kernels share
            calls[frame.f_locals["function"].__name__] += 1

    sys.setprofile(count)
    try:
        call()
    finally:
        sys.setprofile(None)
    return calls


def test_overlapping_classes_share_the_read_and_the_sort(latent):
    x, labels = latent
    names = "copy_rows", "sort_buckets", "threshold_search"
    calls = kernel_calls(lambda: dimscan.compare(x, {"types": labels, "high": x > 0, "low": x < -1}, chance=False))
    assert [calls[name] for name in names] == [1, 1, 3]
    calls = kernel_calls(lambda: dimscan.compare(x, labels, n_splits=5))
    assert [calls[name] for name in names] == [1, 1, 1 + 2 + 2 * 5]


def test_each_embedding_is_scanned_once(adata, monkeypatch):
    scans, scan = [], cpu.scan
    monkeypatch.setattr(cpu, "scan", lambda *arguments: scans.append(1) or scan(*arguments))
    comparison = dimscan.compare(adata, ["cell_type", "batch"])
    assert len(scans) == 2
    assert list(comparison) == [(e, c) for e in ("X_pca", "X_umap") for c in ("cell_type", "batch")]
    for (embedding, labels), scores in comparison.items():
        same_scores(scores, dimscan.score(adata, labels, embedding=embedding))


def test_table(adata):
    table = dimscan.compare(adata, ["cell_type", "batch"], embeddings=["X_umap"], metrics="SMI").table
    assert table.index.names == ["embedding", "labels"]
    assert table.columns[:7].tolist() == [
        "LMS-SMI",
        "MSAS-SMI",
        "MSGS-SMI",
        "n_cells",
        "n_unlabelled",
        "n_dims",
        "n_classes",
    ]
    assert table["n_unlabelled"].tolist() == [0, adata.obs["batch"].isna().sum()]
    assert table["lms_capped"].tolist() == [True, False]


def test_other_cells_are_marked_even_at_equal_counts(adata):
    frame = pd.DataFrame(adata.obsm["X_pca"], adata.obs_names)
    runs = {"a": frame[:200], "reordered": frame[:200][::-1], "others": frame[100:]}
    table = dimscan.compare(runs, "cell_type", metadata=adata.obs).table
    assert table["different_cells"].tolist() == [False, False, True]


def test_files_and_matrices_together(adata, h5ad):
    labels = adata.obs["cell_type"]
    comparison = dimscan.compare({"matrix": adata.X, "file": h5ad}, labels)
    same_scores(comparison["file", "cell_type"], comparison["matrix", "cell_type"])
    assert not comparison.table["different_cells"].any()
    assert list(dimscan.compare({"m": adata.X}, list(labels))) == [("m", "labels")]
    assert list(dimscan.compare([h5ad], "batch", embeddings=["X", "X_pca"])) == [
        (f"{h5ad}:{e}", "batch") for e in ("X", "X_pca")
    ]


def test_errors_name_the_embedding(latent):
    x, labels = latent
    with pytest.raises(ValueError, match="short: lengths differ"):
        dimscan.compare({"good": x, "short": x[1:]}, labels)
    with pytest.raises(KeyError, match="available"):
        dimscan.compare({"good": x}, labels)["good", "batch"]


def test_without_directions(latent, tmp_path, run, h5ad, monkeypatch):
    usual = dimscan.score(*latent)
    dimscan.score(*latent, directions=False).save(tmp_path / "s.npz")
    loaded = dimscan.load(tmp_path / "s.npz")
    assert (loaded.summary().equals(usual.summary()), loaded.matches()["direction"].isna().all()) == (True, True)
    for name in ("directions", "thresholds"):
        with pytest.raises(ValueError, match="directions="):
            getattr(loaded, name)
    assert run("score", h5ad, "--labels", "batch", "--no-directions", "--out", tmp_path / "out")[0] == 0
    monkeypatch.setattr("dimscan._engine.plan.SortingScanner", None)
    np.testing.assert_allclose(dimscan.score(*latent, metrics="SMI", directions=False)["SMI"], usual["SMI"], atol=1e-12)
