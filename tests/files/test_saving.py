import io
import json
import os
import subprocess
import sys
import zipfile
from subprocess import PIPE

import numpy as np
import pandas as pd
import pytest

import dimscan
from support import FIXTURES, close, identical, same_uncertainty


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


def test_results_that_were_saved_apart_are_still_paired(latent, tmp_path):
    data, keywords = {"a": latent[0], "b": latent[0].round()}, {"n_splits": 3, "groups": np.arange(300) % 5}
    together, apart = dimscan.compare(data, {"k": latent[1]}, **keywords), {}
    for name, x in data.items():
        dimscan.score(x, latent[1], chance=True, **keywords).save(tmp_path / name)
        apart[name, "k"] = dimscan.load(tmp_path / name)
        same_uncertainty(apart[name, "k"], together[name, "k"])
    joined = dimscan.Comparison(apart)
    pd.testing.assert_frame_equal(joined.difference("a", "b"), together.difference("a", "b"))


def test_format_version_2():
    scores = dimscan.load(FIXTURES / "comparison_v2.npz")["run", "type"]
    close(scores.estimates().loc["MSAS-BMMI", ["value", "se", "held_out"]], [1, 0, 1])
    assert 0 < scores.estimates().loc["MSAS-BMMI", "chance"] < 1
    close(scores.matches("BMMI")[["auroc", "se", "stability"]], [[0, 0, 1], [1, 0, 1]])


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
        archive.writestr("header.json", json.dumps({"format": "dimscan", "version": 4}))
    with pytest.raises(ValueError, match="newer format version 4"):
        dimscan.load(tmp_path / "s")


def rewritten(path, arrays=None, **entry):
    """The version 1 fixture, with other arrays or another entry in its header."""
    with zipfile.ZipFile(FIXTURES / "scores_v1.npz") as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | (arrays or {})
    header = json.loads(members["header.json"])
    header["results"][0] |= entry
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"header.json": json.dumps(header)}).items():
            archive.writestr(name, content)
    return path


def npy(shape, descr="<f8", size=32):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"shape": shape, "descr": descr, "fortran_order": False})
    return file.getvalue() + bytes(size)


@pytest.mark.parametrize(
    "change",
    [
        *({"arrays": {f"0/{name}.npy": npy((1, 4))}} for name in ("BMMI", "thresholds", "rising")),
        {"arrays": {"0/BMMI.npy": npy((10**6, 10**6))}},
        {"arrays": {"0/BMMI.npy": npy((2, 2), "<i8")}},
        {"arrays": {"0/BMMI.npy": npy((2, 2), size=24)}},
        {"dims": {"name": None, "values": list(range(8))}},
        {"class_sizes": [1]},
        {"n_cells": "many"},
        {"metrics": []},
        {"metrics": ["other"]},
        {"thresholds": [[1]]},
        {"parameters": None},
    ],
)
def test_a_result_that_contradicts_itself(change, tmp_path):
    assert dimscan.load(rewritten(tmp_path / "sound.npz", {"0/BMMI.npy": npy((2, 2))})).n_dims == 2
    with pytest.raises(ValueError, match=r"cannot read .*s\.npz"):
        dimscan.load(rewritten(tmp_path / "s.npz", **change))


def test_the_next_writer_removes_only_a_killed_ones_draft(latent, tmp_path):
    code = "import sys; from dimscan._atomic import *\nwith atomic_write(sys.argv[1]): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "a"], stdin=PIPE, stdout=PIPE) as writer:
        writer.stdout.readline()
        dimscan.score(*latent).save(tmp_path / "b")
        assert len(list(tmp_path.glob(".*.part"))) == 1
        writer.kill()
    dimscan.score(*latent).save(tmp_path / "b")
    assert [path.name for path in tmp_path.iterdir()] == ["b"]
