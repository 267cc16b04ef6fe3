import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest

import dimscan
from support import FIXTURES, close, identical


@pytest.mark.parametrize(
    "names",
    [
        ["CD4+/CD25 T Reg", "$x^2$", "=1+1", "γδ\0"],
        [3, 1, 2**70, 0],
        [1.5, "1.5", True, ("a", 1)],
        pd.interval_range(0, 4),
        pd.date_range("2020-01-01", periods=4).tolist(),
    ],
)
def test_names_order_and_parameters_survive(names, latent, tmp_path):
    x, labels = latent
    scores = dimscan.score(
        x, labels.cat.rename_categories(names), n_bins=[2, 3, 4, 5, 6], split_signs=True, min_cells=2
    )
    scores.save(tmp_path / "any name")
    identical(dimscan.load(tmp_path / "any name"), scores)


def test_integer_thresholds_stay_exact(tmp_path):
    scores = dimscan.score(np.array([[2**62 + 1, 0], [2**62 + 2, 0]]), ["A", "B"])
    scores.save(tmp_path / "s.npz")
    identical(dimscan.load(tmp_path / "s.npz"), scores)


def test_comparison(adata, tmp_path):
    comparison = dimscan.compare({7: adata[:200], "b": adata}, ["cell_type", "batch"], ignore_labels=["type_1"])
    comparison.save(tmp_path / "c.npz")
    loaded = dimscan.load(tmp_path / "c.npz")
    pd.testing.assert_frame_equal(loaded.table, comparison.table)
    identical(loaded[7, "batch"], comparison[7, "batch"])


def test_format_version_1():
    scores = dimscan.load(FIXTURES / "scores_v1.npz")
    assert (scores.dims.tolist(), scores.classes.tolist(), scores.n_cells, scores.n_unlabelled) == (
        ["up", "dead"],
        ["B", "A"],
        5,
        1,
    )
    close(scores["BMMI"], [[1, 1], [0, 0]])
    close(scores.thresholds, [[2.5, 2.5], [np.nan, np.nan]])
    assert scores.matches()["direction"].tolist() == ["+", "-"]
    assert scores.parameters["n_bins"] == 4
    comparison = dimscan.load(FIXTURES / "comparison_v1.npz")
    identical(comparison["run", "type"], scores)
    assert comparison.table["different_cells"].tolist() == [False]


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_file(failure, latent, tmp_path, monkeypatch):
    (tmp_path / "s").write_text("earlier")
    results = dimscan.score(*latent), dimscan.metrics.DiscreteDisentanglementBenchmark(*latent)
    monkeypatch.setattr(os, "fsync", lambda _: (_ for _ in ()).throw(failure))
    for result in results:
        with pytest.raises(type(failure)):
            result.save(tmp_path / "s")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("size", [0, 10, 1000, -1])
def test_truncated(size, tmp_path):
    (tmp_path / "s").write_bytes((FIXTURES / "scores_v1.npz").read_bytes()[:size])
    with pytest.raises(ValueError, match="truncated"):
        dimscan.load(tmp_path / "s")


def test_newer(tmp_path):
    with zipfile.ZipFile(tmp_path / "s", "w") as archive:
        archive.writestr("header.json", json.dumps({"format": "dimscan", "version": 2}))
    with pytest.raises(ValueError, match="newer format version 2"):
        dimscan.load(tmp_path / "s")
