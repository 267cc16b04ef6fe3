"""The same work counts once, other work adds up, and newer work on a changed file replaces the older."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dimscan
from dimscan._core.options import Dimensions, Factors, Method, Resampling, Selection
from support import close, same_scores

X, TYPES = dimscan.datasets.simulate(90, 4, 3)
FLAGS = "--metadata cells.csv --match-on position --labels type --metrics SMI --no-chance"
KEYWORDS = {"metadata": "cells.csv", "match_on": "position", "metrics": "SMI", "chance": False}


def generate(name, seed):
    np.save(f"{name}.npy", X + np.random.default_rng(seed).normal(size=X.shape))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setattr("dimscan._out.leaderboard.write_figure", lambda _, *paths: [own.touch() for own in paths])
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for seed, name in enumerate("abcd"):
        generate(name, seed)
    columns = {"type": TYPES, "keep": np.arange(90) % 9 > 0, "donor": np.arange(90) % 5, "other": np.arange(90) % 7}
    pd.DataFrame(columns).to_csv("cells.csv", index=False)
    Path("runs.csv").write_text("file,method,seed\na.npy,PCA,0\nb.npy,VAE,0\nc.npy,VAE,1\n")


@pytest.fixture
def job(run):
    def job(line, out="out"):
        command, *words = line.split()
        return run(command, *words, *FLAGS.split(), "--out", out)

    return job


def ranked(out="out"):
    return pd.read_csv(Path(out, "leaderboard.csv"))


def test_a_file_counts_once_however_it_is_spelt(job):
    Path("link.npy").symlink_to("c.npy")
    spellings = ["c.npy", "./c.npy", "link.npy", str(Path("c.npy").resolve())]
    assert len(json.loads(job(f"score {' '.join(spellings)} --json")[1])) == 1
    assert all("skipped" in job(f"score {spelling}")[2] for spelling in spellings)
    assert len(dimscan.compare(spellings, "type", **KEYWORDS)) == 1
    for number, spelling in enumerate(spellings):
        dimscan.compare(spelling, "type", **KEYWORDS).save(f"{number}.npz")
    assert len(dimscan.concat(["out", *Path().glob("*.npz")])) == len(ranked()) == 1


@pytest.mark.parametrize("seed", [1, 2])
def test_a_row_that_repeats_another_gives_one_count_everywhere(seed, job):
    Path("link.npy").symlink_to("c.npy")
    Path("runs.csv").write_text(Path("runs.csv").read_text() + f"link.npy,VAE,{seed}\n")
    with pytest.warns(match="run 4 repeats run 3"):
        returned = dimscan.benchmark("runs.csv", "type", out="out", **KEYWORDS)
    for table in (returned.aggregate(), dimscan.concat("out").aggregate(), pd.read_csv("out/methods.csv", index_col=0)):
        assert set(table.loc["VAE", "n_runs"]) == {2}


def test_other_options_add_up_and_are_not_averaged_as_seeds(job):
    job("benchmark runs.csv")
    job("benchmark runs.csv --dims 0 1")
    assert sorted(ranked()["n_dims"]) == [2, 2, 2, 4, 4, 4]
    counts = pd.read_csv("out/methods.csv").groupby("method")["n_runs"].first().to_dict()
    assert counts == {"PCA": 1, "PCA (dims=0 1)": 1, "VAE": 2, "VAE (dims=0 1)": 2}
    assert dimscan.concat("out")["VAE/1 (dims=0 1)", "type"].n_dims == 2


CHANGES = {
    "n_bins": 3,
    "binning": "quantile",
    "split_signs": True,
    "metrics": "SPN",
    "directions": False,
    "chance": True,
    "n_splits": 3,
    "groups": "other",
    "random_state": 1,
    "layer": "counts",
    "dims": [0],
    "dim_names": list("wxyz"),
    "metadata": "copy.csv",
    "match_on": None,
    "allow_missing": True,
    "cells": "keep",
    "ignore_labels": "type_2",
    "min_cells": 2,
    "min_abs": 0.1,
    "factors": "donor",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "option", [o.name for group in (Method, Resampling, Dimensions, Selection, Factors) for o in group.options()]
)
def test_no_changed_option_is_skipped(option, monkeypatch):
    shutil.copy("cells.csv", "copy.csv")
    keywords = KEYWORDS | {"n_splits": 2, "groups": "donor", "out": "out"}
    table = pd.DataFrame({"file": ["a.npy"]})
    dimscan.benchmark(table, "type", **keywords)
    monkeypatch.setattr("dimscan._inputs.prepare.open_source", lambda *_: 1 / 0)
    assert len(dimscan.benchmark(table, "type", **keywords)) == 1
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        dimscan.benchmark(table, "type", **keywords | {option: CHANGES[option]})


@pytest.mark.parametrize("command", ["score a.npy b.npy c.npy", "benchmark runs.csv"])
@pytest.mark.parametrize(("out", "move"), [("out", shutil.move), ("out", shutil.copytree), ("../out", shutil.move)])
def test_a_moved_project_with_a_new_input(command, out, move, job, tmp_path, monkeypatch):
    job(command, out)
    monkeypatch.chdir(tmp_path)
    move("project", "moved")
    monkeypatch.chdir("moved")
    generate("b", 9)
    job(command, out)
    job(command, "fresh")
    pd.testing.assert_frame_equal(*(ranked(folder).drop(columns="folder") for folder in (out, "fresh")))
    assert len(dimscan.concat(out)) == 3


@pytest.mark.filterwarnings("ignore:results that are ranked together")
def test_an_option_that_changes_no_score_of_a_run_takes_none_from_its_method(job):
    job("benchmark runs.csv")
    job("benchmark runs.csv --min-cells 2")
    assert dimscan.concat("out").aggregate(summaries="LMS-SMI")["n_runs"].sort_values().tolist() == [1, 1, 2, 2]


def test_letter_case_makes_no_other_run_and_another_embedding_does(run, h5ad):
    Path("runs.csv").write_text(f"file,seed\n{h5ad},0\n")
    for embedding, labels in (("X_pca", "cell_type"), ("x_pca", "Cell_Type"), ("X_umap", "cell_type")):
        run("benchmark", "runs.csv", "--embedding", embedding, "--labels", labels, "--out", "out")
    assert sorted(ranked()["n_dims"]) == [2, 5]


def test_a_link_that_leads_to_a_new_file_replaces_its_run():
    for target in ("a.npy", "b.npy"):
        Path("latest.npy").unlink(missing_ok=True)
        Path("latest.npy").symlink_to(target)
        latest = dimscan.benchmark(pd.DataFrame({"file": ["latest.npy"], "seed": 0}), "type", out="out", **KEYWORDS)
    same_scores(*dimscan.concat("out").values(), *latest.values())


def test_a_folder_that_is_missing_its_metadata_for_now_loses_nothing(job):
    job("benchmark runs.csv")
    Path("cells.csv").rename("away.csv")
    assert (job("benchmark runs.csv")[0], len(ranked())) == (1, 3)


def test_results_that_are_copied_into_another_project_stay_apart(job, tmp_path, monkeypatch):
    job("score a.npy")
    monkeypatch.chdir(shutil.copytree(tmp_path / "project", tmp_path / "other"))
    generate("a", 9)
    job("score a.npy", "new")
    assert len(dimscan.concat(["out", "new"])) == 2


def test_jobs_in_scratch_folders_that_are_gone_add_up(job, tmp_path, monkeypatch):
    for seed in range(3):
        monkeypatch.chdir(shutil.copytree(tmp_path / "project", tmp_path / f"scratch{seed}"))
        generate("a", seed)
        job("score a.npy", "../out")
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(f"scratch{seed}")
    assert ranked()["run"].nunique() == 3


def test_concat_takes_the_newer_work_on_a_changed_file(job):
    job("score a.npy", "older")
    generate("a", 9)
    newer = dimscan.compare("a.npy", "type", **KEYWORDS)
    for results in (["older", newer], [newer, "older"]):
        with pytest.warns(match="older results are left out"):
            same_scores(*dimscan.concat(results).values(), *newer.values())
    assert len(dimscan.concat({"seed 0": "older", "seed 1": newer})) == 2


def test_concat_joins_saved_results_beside_finished_ones(job):
    job("score a.npy b.npy")
    shutil.rmtree(next(Path("out").glob("b-*")))
    dimscan.score(X, TYPES.rename("type"), metrics="SMI").save("out/mine.npz")
    dimscan.explain(X, TYPES).save("out/evidence.npz")
    np.savez("out/arrays.npz", X)
    with pytest.warns(match=r"not joined.*arrays\.npz"):
        assert [name for name, _ in dimscan.concat("out")] == ["X", "out/mine"]


@pytest.mark.parametrize("name", ["scores.npz", "done.json"])
def test_a_damaged_result_is_named(name, job):
    job("score a.npy")
    (damaged := next(Path("out").glob(f"*/{name}"))).write_text("junk")
    error = job("score b.npy")[2]
    assert (f"{damaged} is damaged" in error, "other metrics" in error, len(ranked())) == (True, False, 1)
    with pytest.raises(ValueError, match="is damaged"):
        dimscan.concat("out")


@pytest.mark.parametrize("seed", range(6))
def test_any_history_gives_the_leaderboard_of_a_fresh_run(seed, job, tmp_path, monkeypatch):
    rng = random.Random(seed)
    rows = {"a": "PCA", "b": "VAE", "c": "ICA"}
    jobs = {}  # by the work that each asks for
    foreign = {}

    def run_job(line, out="out"):
        """As a user would: whatever is refused as being in the way is moved aside, and must still be theirs."""
        while (result := job(line, out))[0]:
            in_the_way = [path for path in foreign if str(path) in result[2]]
            assert in_the_way, result[2]
            for path in in_the_way:
                foreign[path.rename(path.with_name(f"kept {rng.random()}"))] = foreign.pop(path)

    def benchmark():
        pd.DataFrame({"file": [f"{name}.npy" for name in rows], "method": rows.values()}).to_csv("runs.csv")
        run_job(jobs.setdefault("table", "benchmark runs.csv"))

    def score():
        name = rng.choice("abcd")
        dims = rng.choice(["", "--dims 0 1", "--dims 2"])
        jobs[name, dims] = f"score {name}.npy {dims}"
        run_job(f"score {rng.choice(['', './', f'{Path.cwd()}/'])}{name}.npy {dims}")

    def regenerate():
        generate(rng.choice("abcd"), rng.randrange(10**6))

    def edit_table():
        benchmark()  # else a new name for a new file is another run, as the next seed is
        if rng.random() < 0.5:
            rows[rng.choice(list(rows))] = f"method {rng.random()}"
        else:
            unused = next(name for name in "abcd" if name not in rows)
            rows[unused] = rows.pop(rng.choice(list(rows)))
        benchmark()

    def move():
        old = Path.cwd()
        monkeypatch.chdir(tmp_path)
        monkeypatch.chdir(old.rename(tmp_path / f"moved{rng.random()}"))

    def add_foreign_file():
        Path("out").mkdir(exist_ok=True)
        names = ["out/methods.csv", "out/gain.pdf", "out/leaderboard.csv", "out/notes.txt"]
        path = Path(rng.choice([*names, *map(str, sorted(Path("out").glob("*/SMI.csv")))]))
        path.write_text(foreign.setdefault(path, f"mine {rng.random()}"))

    benchmark()
    for _ in range(14):
        rng.choice([benchmark, score, score, regenerate, edit_table, move, add_foreign_file])()
        assert {path: path.read_text() for path in foreign} == foreign
    for out in ("out", "fresh"):
        for line in jobs.values():
            run_job(line, out)
    assert {path: path.read_text() for path in foreign} == foreign
    shared, fresh = ranked(), ranked("fresh")
    assert shared["method"].fillna("").tolist() == fresh["method"].fillna("").tolist()
    close(*(table[["LMS-SMI", "n_dims"]] for table in (shared, fresh)))
    assert len(dimscan.concat("out")) == len(fresh)
