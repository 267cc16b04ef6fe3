import json
import shutil
import signal
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest

import dimscan
from support import close

NAMES = ["CD4+/CD25 T Reg", "$x^2$ $\\bad{$", "=1+1", "\x1b[31m[bold]red"]


def test_demo():
    done = subprocess.run([sys.executable, "-m", "dimscan", "demo"], capture_output=True, text=True, check=True)
    assert [line.split()[2:4] for line in done.stdout.splitlines() if line.startswith("type_1")] == [["dim_1", "-"]]


def test_summary(run, h5ad):
    status, out, _ = run("score", h5ad, "--labels", "cell_type", "--embedding", "X_pca")
    assert status == 0
    assert all(f"{value:.6f}" in out for value in dimscan.score(h5ad, "cell_type", embedding="X_pca").summary())


def test_json_has_the_tables_columns_and_null_for_nan(run, adata, tmp_path):
    np.save(tmp_path / "x.npy", adata.obsm["X_pca"][:, 0])
    adata.obs.to_csv(tmp_path / "cells.csv")
    flags = "--labels cell_type --labels batch --metrics SMI,auroc --n-bins 4 --binning quantile"
    flags += " --ignore-labels type_3 --json"
    status, out, _ = run("score", tmp_path / "x.npy", "--metadata", tmp_path / "cells.csv", *flags.split())
    keywords = {"metrics": ["SMI", "AUROC"], "n_bins": 4, "binning": "quantile", "ignore_labels": "type_3"}
    table = dimscan.compare(adata.obsm["X_pca"][:, 0], adata.obs, **keywords).table
    rows = json.loads(out, parse_constant=pytest.fail)
    assert (status, list(rows[0]), rows[0]["MSGS-SMI"]) == (
        0,
        ["file", "embedding", "labels", *table.columns, "shuffled"],
        None,
    )
    close(pd.DataFrame(rows)[table.columns], table)


def test_one_bad_file_or_key_does_not_lose_the_others(run, h5ad, tmp_path):
    (tmp_path / "bad.h5ad").write_text("oops")
    flags = "--labels cell_type --labels donor --embedding X_scVI --embedding X_pca --json"
    status, out, err = run("score", tmp_path / "bad.h5ad", tmp_path / "gone.csv", h5ad, *flags.split())
    assert status == 1
    assert [(row["embedding"], row["labels"]) for row in json.loads(out)] == [("X_pca", "cell_type")]
    assert all(word in err for word in ("bad.h5ad", "gone.csv", "'X_scVI'", "'donor'"))
    assert "Traceback" not in err


def test_a_rerun_skips_only_what_is_unchanged(run, adata, h5ad, tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    twin = shutil.copy(h5ad, tmp_path / "other")
    command = ["score", h5ad, twin, "--labels", "batch", "--embedding", "X_umap", "--json", "--out", tmp_path / "out"]
    _, first, err = run(*command)
    assert "skipped" not in err
    assert (
        len(list((tmp_path / "out").glob("*/scores.npz")))
        == len(pd.read_csv(tmp_path / "out" / "leaderboard.csv"))
        == 2
    )
    _, second, err = run(*command)
    assert (second, err.count("skipped")) == (first, 2)
    adata.obsm["X_umap"][:50] = 0
    adata.write_h5ad(twin)
    _, third, err = run(*command)
    assert (json.loads(third)[0], err.count("skipped")) == (json.loads(first)[0], 1)
    assert json.loads(third)[1] != json.loads(first)[1]
    assert "skipped" not in run(*command, "--metrics", "SPN")[2]
    assert len(list((tmp_path / "out").glob("*/SMI.csv"))) == 2
    monkeypatch.setattr("dimscan._out.tasks.__version__", "99")
    assert "skipped" not in run(*command, "--metrics", "SPN")[2]


def test_names_stay_text(run, adata, tmp_path):
    adata.obs["../up"] = adata.obs["cell_type"].cat.rename_categories(NAMES)
    frame = pd.DataFrame(adata.obsm["X_pca"], columns=["@a", "b", "c", "d", "e"]).assign(
        **{"../up": adata.obs["../up"].array}
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for command, table in (("score", "*/SMI.csv"), ("explain", "by_class.csv")):
        status, out, _ = run(command, tmp_path / "t.parquet", "--labels", "../up", "--out", tmp_path / command)
        assert status == 0
        assert "\\x1b[31m[bold]red" in out
        written = pd.read_csv(next((tmp_path / command).glob(table)), index_col=0)
        assert (written.columns.tolist(), written.index[0]) == ([*NAMES[:2], "'=1+1", NAMES[3]], "'@a")
    assert {path.name for path in tmp_path.iterdir()} == {"t.parquet", "score", "explain"}


def test_explain(run, h5ad, tmp_path):
    status, out, _ = run("explain", h5ad, "--labels", "cell_type", "--embedding", "X_pca", "--out", tmp_path / "out")
    expected = dimscan.explain(h5ad, "cell_type", embedding="X_pca")
    assert status == 0
    assert expected.least_supported().index[0] in out
    close(pd.read_csv(tmp_path / "out" / "values.csv", index_col=0), expected.values)
    close(pd.read_csv(tmp_path / "out" / "cells.csv")["log_odds"], expected.log_odds)


def test_explain_does_not_overwrite_its_input(run, adata, h5ad, tmp_path):
    adata.obs.to_csv(tmp_path / "cells.csv")
    status, _, err = run(
        "explain", h5ad, "--labels", "cell_type", "--metadata", tmp_path / "cells.csv", "--out", tmp_path
    )
    assert (status, "would overwrite" in err, "batch" in pd.read_csv(tmp_path / "cells.csv")) == (1, True, True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_progress_and_ctrl_c(tmp_path):
    x, labels = dimscan.datasets.simulate(100_000, 64)
    anndata.AnnData(x, labels.to_frame().rename(index=str)).write_h5ad(tmp_path / "0.h5ad")
    for i in range(1, 300):
        (tmp_path / f"{i}.h5ad").hardlink_to(tmp_path / "0.h5ad")
    command = [sys.executable, "-m", "dimscan", "score", *tmp_path.iterdir(), "--labels", "cell_type", "--progress"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        shown = b""
        while b" 2%|" not in shown and process.poll() is None:
            shown += process.stderr.read1()
        process.send_signal(signal.SIGINT)
        rest = process.communicate(timeout=60)[1]
    assert (process.returncode, b"Traceback" in rest) == (130, False)


def test_error_bars_by_donor(adata, run, tmp_path):
    """A donor column of numbers is not a dimension."""
    table = pd.DataFrame(adata.obsm["X_pca"], columns=list("abcde"), dtype=float)
    donors, labels = np.arange(len(table)) % 6, adata.obs["cell_type"].array
    table.assign(donor=donors, k=labels).to_parquet(path := tmp_path / "t.parquet")
    command = "score", path, "--labels", "k", "--n-splits", 4, "--groups", "donor"
    expected = dimscan.score(table, labels, chance=True, n_splits=4, groups=donors).estimates()
    close(pd.DataFrame(json.loads(run(*command, "--json")[1])[0]["estimates"]).T, expected)
    assert "{low:.3f} to {high:.3f}".format(**expected.loc["LMS-SPN"]) in run(*command)[1]


def test_no_direction_is_printed_for_a_class_in_the_middle(run, tmp_path):
    pd.DataFrame({"x": np.arange(90) / 7, "k": np.repeat(["low", "mid", "top"], 30)}).to_csv(tmp_path / "t.csv")
    lines = run("score", tmp_path / "t.csv", "--labels", "k")[1].splitlines()
    lines = [line for line in lines if line.startswith(("low", "mid", "top"))]
    assert [{"+", "-"} & set(line.split()) for line in lines] == [{"-"}, set(), {"+"}]
