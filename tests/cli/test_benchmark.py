"""From a table of runs to a leaderboard, in one process or in several."""

import json
import shutil
import subprocess
import sys
import time

import anndata
import numpy as np
import pandas as pd
import pytest

import dimscan
from support import close, same_scores

FLAGS = ("--metrics", "SMI", "ASC")


@pytest.fixture
def runs(tmp_path):
    """Two data sets, each with its own label column; one method has two seeds."""
    rows, rng = [], np.random.default_rng(0)
    for dataset, labels, cells in (("lung", "type", 300), ("blood", "cluster", 200)):
        x, y = dimscan.datasets.simulate(cells, 5, 4, seed=cells)
        obsm = {"X_pca": x + rng.normal(size=x.shape), "X_vae0": x, "X_vae1": x + rng.normal(size=x.shape) / 3}
        obs = pd.DataFrame({labels: y.array}, [f"{dataset}{i}" for i in range(cells)])
        anndata.AnnData(obs=obs, obsm=obsm).write_h5ad(tmp_path / f"{dataset}.h5ad")
        for embedding, method, seed in (("X_pca", "PCA", 0), ("X_vae0", "VAE", 0), ("X_vae1", "VAE", 1)):
            rows.append((f"{dataset}.h5ad", embedding, labels, dataset, method, seed))
    table = pd.DataFrame(rows, columns=["file", "embedding", "labels", "dataset", "method", "seed"])
    table.to_csv(tmp_path / "runs.csv", index=False)
    return table


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("dimscan._out.leaderboard.write_figure", lambda *_: None)


def test_each_run_has_its_own_scores_and_each_data_set_its_ranking(runs, tmp_path):
    comparison = dimscan.benchmark(tmp_path / "runs.csv")
    for file, embedding, labels, dataset, method, seed in runs.to_numpy():
        expected = dimscan.score(tmp_path / file, labels, embedding=embedding)
        same_scores(comparison[f"{dataset}/{method}/{seed}", labels], expected)
    assert not comparison.table["different_cells"].any()
    frame = comparison.to_frame()
    assert len(frame) == 6 * 14
    assert frame[list(runs)].drop_duplicates().to_numpy().tolist() == runs.to_numpy().tolist()


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path),
        lambda table, path: table.rename(columns={"file": "File", "dataset": "Data set"}).to_csv(path, sep=";"),
        lambda table, path: path.write_text("My runs\n\n" + table.to_csv(index=False).replace("\n", "\r\n") + ",,,,,"),
        lambda table, path: table.astype({"seed": float}).to_csv(path, index=False),
    ],
)
def test_tables_as_people_save_them(save, runs, tmp_path, monkeypatch):
    save(runs, tmp_path / "other.csv")
    monkeypatch.chdir(tmp_path)
    tables = "other.csv", runs.set_index("dataset")
    first, second = (dimscan.benchmark(own, metrics="ASC", chance=False) for own in tables)
    pd.testing.assert_frame_equal(first.to_frame().drop(columns="run"), second.to_frame()[first.to_frame().columns[1:]])


def test_rows_may_bring_their_own_metadata(runs, tmp_path):
    adata = anndata.read_h5ad(tmp_path / "lung.h5ad")
    np.save(tmp_path / "z.npy", adata.obsm["X_vae0"])
    rows = {"file": [tmp_path / "z.npy", tmp_path / "lung.h5ad"], "metadata": [tmp_path / "lung.h5ad", None]}
    with pytest.warns(match="position"):
        comparison = dimscan.benchmark(pd.DataFrame(rows | {"embedding": [None, "X_vae0"]}), "type")
    same_scores(*comparison.values())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop(columns="file"), "needs the column 'file'"),
        (lambda table: table.drop(columns="labels"), "run 1 has no label column"),
        (lambda table: table.assign(dataset=["a", *[None] * 5]), "run 2 has no 'dataset'"),
        (lambda table: table.assign(value=1), "'value' would clash"),
        (lambda table: table.assign(Files="x"), "comes twice"),
        (lambda table: table[:0], "from 1 to"),
        (lambda table: table.assign(file="gone.h5ad"), "every run failed.*no such file"),
    ],
)
def test_bad_tables(change, cause, runs):
    with pytest.raises(ValueError, match=cause):
        dimscan.benchmark(change(runs))


def test_the_command(run, runs, tmp_path):
    status, out, _ = run("benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out", *FLAGS)
    assert (status, "lung: type, ranked" in out, "blood: cluster, ranked" in out) == (0, True, True)
    assert [line.split()[0] for line in out.splitlines()[-2:]] == ["VAE", "PCA"]
    assert {path.stem for path in (tmp_path / "out").glob("*.pdf")} == {"leaderboard", "methods", "gain", "classes"}
    gains = pd.read_csv(tmp_path / "out" / "gain.csv", index_col=[0, 1])
    expected = dimscan.load(tmp_path / "out" / "comparison.npz").aggregate(relative_to="PCA")
    close(gains.loc[expected.index], expected)


@pytest.mark.parametrize("flags", [("--by", "model"), ("--relative-to", "ICA"), ("--rank-by", "LMS-SPN")])
def test_a_wrong_layout_is_refused_before_scoring(flags, run, runs, tmp_path):
    status, _, err = run("benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out", *FLAGS, *flags)
    assert (status, flags[1] in err, (tmp_path / "out").exists()) == (1, True, False)


def test_a_failed_run_is_reported_and_resumed(run, runs, tmp_path, no_figures):
    command, moved = ("benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out", *FLAGS), tmp_path / "moved"
    shutil.move(tmp_path / "blood.h5ad", moved)
    status, _, err = run(*command)
    assert (status, "3 of 6 results failed" in err) == (1, True)
    assert "no such file" in dimscan.load(tmp_path / "out" / "comparison.npz").failures["blood/VAE/1", "cluster"]
    shutil.move(moved, tmp_path / "blood.h5ad")
    status, _, err = run(*command)
    assert (status, err.count("skipped"), len(dimscan.concat(tmp_path / "out"))) == (0, 3, 6)
    (tmp_path / "lung.h5ad").write_text("now damaged")
    assert run(*command)[0] == 1
    assert set(pd.read_csv(tmp_path / "out" / "leaderboard.csv")["dataset"]) == {"blood"}


def test_a_renamed_method_is_not_counted_twice(runs, tmp_path, no_figures):
    for table in (runs, runs.replace("VAE", "scVI")):
        table.to_csv(tmp_path / "runs.csv", index=False)
        dimscan.benchmark(tmp_path / "runs.csv", out=tmp_path / "out", metrics="ASC")
    assert set(dimscan.concat(tmp_path / "out").to_frame()["method"]) == {"PCA", "scVI"}


@pytest.mark.parametrize("edit", ["embedding", "move"])
def test_an_edited_or_moved_project_counts_each_run_once(edit, run, runs, tmp_path, no_figures):
    (project := tmp_path / "project").mkdir()
    shutil.move(tmp_path / "lung.h5ad", project)
    runs[:2].to_csv(project / "runs.csv")
    run("benchmark", project / "runs.csv", "--out", project / "out", *FLAGS)
    if edit == "move":
        project = project.rename(tmp_path / "moved")
    else:
        runs[:2].replace("X_vae0", "X_vae1").to_csv(project / "runs.csv")
    expected = dimscan.benchmark(project / "runs.csv", out=project / "out", metrics=FLAGS[1:]).aggregate()
    close(dimscan.concat(project / "out").aggregate(), expected)


def test_a_mistyped_option_costs_no_result(run, runs, tmp_path, no_figures):
    command = "benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out", *FLAGS
    assert [run(*command, *more)[0] for more in ((), ("--cells", "typo"))] == [0, 1]
    assert run(*command)[2].count("skipped") == 6


def test_jobs_of_several_kinds_in_one_folder(run, runs, tmp_path, no_figures):
    runs[:2].replace("X_vae0", "gone").to_csv(tmp_path / "runs.csv")
    run("benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out")
    assert list(dimscan.concat(tmp_path / "out").failures) == [("lung/VAE/0", "type")]
    command = "score", tmp_path / "lung.h5ad", "--labels", "type", "--out", tmp_path / "out", "--embedding"
    run(*command, "X_vae0")
    assert "different min_cells" in run(*command, "X_vae1", "--min-cells", 50)[2]
    methods = pd.read_csv(tmp_path / "out" / "methods.csv")["method"]
    assert {name.rpartition(":")[2] for name in methods} == {"PCA", "X_vae0", "X_vae1"}


def test_values_in_memory_cannot_be_resumed(runs, tmp_path):
    with pytest.raises(ValueError, match="a rerun could not tell"):
        dimscan.benchmark(tmp_path / "runs.csv", out=tmp_path / "out", cells=np.ones(300, bool))


def test_the_table_is_not_overwritten(run, runs, tmp_path):
    runs.to_csv(tmp_path / "methods.csv")
    assert "would overwrite" in run("benchmark", tmp_path / "methods.csv", "--out", tmp_path)[2]


def test_score_jobs_that_share_a_folder_add_up(run, runs, tmp_path, no_figures):
    command = "score", tmp_path / "lung.h5ad", "--labels", "type", "--out", tmp_path / "out", "--n-splits", 4
    for embedding in ("X_pca", "X_vae0"):
        run(*command, "--embedding", embedding)
    assert pd.read_csv(tmp_path / "out" / "leaderboard.csv")["embedding"].tolist() == ["X_vae0", "X_pca"]
    whole = dimscan.compare(tmp_path / "lung.h5ad", "type", n_splits=4)
    pd.testing.assert_frame_equal(
        *(one.difference("X_vae0", "X_pca") for one in (dimscan.concat([tmp_path / "out"]), whole))
    )
    assert "leaves out results" in run(*command, "--embedding", "X_vae1", "--metrics", "SPN")[2]
    assert "different metrics" in run("leaderboard", tmp_path / "out")[2]
    assert "ranked by LMS-SPN" in run("leaderboard", tmp_path / "out", "--rank-by", "lms-spn")[1]


def test_leaderboard_of_separate_jobs(run, runs, tmp_path, no_figures):
    for dataset, table in runs.groupby("dataset"):
        table.to_csv(tmp_path / f"{dataset}.csv", index=False)
        run("benchmark", tmp_path / f"{dataset}.csv", "--out", tmp_path / dataset, *FLAGS)
    results = tmp_path / "lung", tmp_path / "blood" / "comparison.npz", tmp_path / "blood"
    rows = json.loads(run("leaderboard", *results, "--json", "--out", tmp_path / "all", "--rank-by", "MSGS-ASC")[1])
    assert len(rows) == 6
    for _, board in pd.read_csv(tmp_path / "all" / "leaderboard.csv").groupby("dataset"):
        assert board["MSGS-ASC"].is_monotonic_decreasing
    whole = dimscan.benchmark(tmp_path / "runs.csv", metrics=FLAGS[1:]).aggregate()
    close(dimscan.concat(tmp_path / "all").aggregate().loc[whole.index], whole)


def test_processes_that_share_a_folder_give_the_leaderboard_of_one(run, runs, tmp_path):
    """One of them is killed while it writes, and run again."""
    flags = "--labels", "type", *FLAGS
    files = [shutil.copy(tmp_path / "lung.h5ad", tmp_path / f"{i}.h5ad") for i in range(4)]
    run("score", *files, *flags, "--embedding", "X_pca", "--embedding", "X_vae0", "--out", tmp_path / "one")
    commands = [
        [sys.executable, "-m", "dimscan", "score", file, *flags, "--embedding", key, "--out", tmp_path / "many"]
        for file in files
        for key in ("X_pca", "X_vae0")
    ]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    while processes[0].poll() is None and not list(tmp_path.glob("many/0-X_pca-*/.*.part")):
        time.sleep(0.002)
    processes[0].kill()
    subprocess.run(commands[0], check=True, stdout=subprocess.DEVNULL)
    assert [process.wait(300) != 0 for process in processes] == [True, *[False] * 7]
    one, many = ((tmp_path / name / "leaderboard.csv").read_text() for name in ("one", "many"))
    assert (many, many.count("\n")) == (one, 9)


def test_only_files_that_dimscan_wrote_are_cleared_away(run, runs, tmp_path):
    (out := tmp_path / "out").mkdir()
    for name in ("methods.csv", "classes.png", "gain.pdf"):
        (out / name).write_text("mine")
    for _ in range(2):
        assert run("score", tmp_path / "lung.h5ad", "--labels", "type", "--embedding", "X_pca", "--out", out)[0] == 0
    assert {(out / name).read_text() for name in ("methods.csv", "classes.png", "gain.pdf")} == {"mine"}
    command = "benchmark", tmp_path / "runs.csv", "--out", tmp_path / "own", *FLAGS
    run(*command)
    assert len(list((tmp_path / "own").glob("gain.*"))) == 3
    run(*command, "--by", "seed")
    assert not list((tmp_path / "own").glob("gain.*"))


@pytest.mark.parametrize("as_file", [False, True])
def test_seeds_that_reuse_one_file_name_add_up(as_file, tmp_path, no_figures):
    for seed in range(3):
        x, labels = dimscan.datasets.simulate(200, 3, 3)
        pd.DataFrame(x + np.random.default_rng(seed).normal(size=x.shape)).assign(k=labels).to_csv(tmp_path / "z.csv")
        table = pd.DataFrame({"file": [tmp_path / "z.csv"], "method": "VAE", "seed": seed})
        table.to_csv(tmp_path / "runs.csv")
        dimscan.benchmark(tmp_path / "runs.csv" if as_file else table, "k", out=tmp_path / "out")
    assert list(dimscan.concat(tmp_path / "out")) == [(f"VAE/{seed}", "k") for seed in range(3)]


def test_data_frames_never_displace_each_other(runs, tmp_path, no_figures):
    for row in (0, 3):
        table = runs[["file", "embedding", "labels", "method"]].iloc[[row]].assign(file=tmp_path / runs["file"][row])
        dimscan.benchmark(table, out=tmp_path / "out")
        dimscan.benchmark(table.assign(embedding="X_vae0"), out=tmp_path / "out")
    assert len(dimscan.concat(tmp_path / "out")) == 4


def test_a_refused_command_withdraws_nothing(run, runs, tmp_path, no_figures):
    command = "benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out", *FLAGS
    run(*command)
    runs.replace("PCA", "SVD").to_csv(tmp_path / "runs.csv")
    assert run(*command, "--relative-to", "typo")[0] != 0
    assert len(dimscan.concat(tmp_path / "out")) == 6


def test_no_describing_column_can_be_overwritten_by_a_result(run, runs, tmp_path, no_figures):
    run("benchmark", tmp_path / "runs.csv", "--out", tmp_path / "out", "--n-splits", "4", *FLAGS)
    tables = (pd.read_csv(tmp_path / "out" / name) for name in ("leaderboard.csv", "estimates.csv", "methods.csv"))
    for column in {column for table in tables for column in table} - {*runs, "run"}:
        with pytest.raises(ValueError, match="rename it"):
            dimscan.benchmark(runs.assign(**{column: 1}))
