"""dimscan replaces only files that it wrote itself, and never an input."""

import os
import shutil
import zipfile
from pathlib import Path

import anndata
import dask.array
import numpy as np
import pandas as pd
import pytest

import dimscan
from dimscan import _ownership
from dimscan._explain import values_file
from support import FIXTURES, close

COMMANDS = {
    "score": "score cells.h5ad --labels cell_type --n-splits 2",
    "benchmark": "benchmark runs.csv --labels cell_type --metrics ASC",
    "leaderboard": "leaderboard saved.npz",
    "factors": "factors cells.h5ad --factor cell_type",
    "explain": "explain cells.h5ad --labels cell_type",
}


@pytest.fixture(autouse=True)
def project(h5ad, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs.csv").write_text("file,embedding,method\ncells.h5ad,X_pca,PCA\ncells.h5ad,X_umap,UMAP\n")
    dimscan.benchmark("runs.csv", "cell_type").save("saved.npz")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_file_of_every_command_is_refused_before_the_work(command, run):
    words = *COMMANDS[command].split(), "--out"
    assert [run(*words, "first")[0] for _ in range(2)] == [0, 0]
    written = [path.relative_to("first") for path in contents("first") if ".dimscan" not in path.parts]
    assert len(written) >= 5
    for name in written:
        mine = "second" / name
        mine.parent.mkdir(parents=True)
        mine.write_text("mine")
        status, printed, error = run(*words, "second")
        assert (status, printed, str(mine) in error, contents("second")) == (1, "", True, {mine: b"mine"})
        shutil.rmtree("second")


@pytest.mark.parametrize("kind", ["edited", "link", "dangling link", "own comparison"])
def test_what_is_not_as_dimscan_wrote_it(kind):
    dimscan.benchmark("runs.csv", "cell_type", out="out", metrics="ASC")
    path = Path("out", "comparison.npz" if kind == "own comparison" else "methods.csv")
    if kind == "edited":
        path.write_text(path.read_text() + "my note\n")
    elif kind == "own comparison":
        dimscan.load("saved.npz").save(path)
    else:
        moved = path.rename("elsewhere.csv").resolve()
        path.symlink_to(moved if kind == "link" else "nowhere")
    before = contents(".")
    with pytest.raises(ValueError, match=f"overwrite {path}"):
        dimscan.benchmark("runs.csv", "cell_type", out="out", metrics="ASC")
    assert contents(".") == before


def test_an_edited_table_of_a_finished_result_stays_while_it_need_not_be_written(run, adata):
    words = *COMMANDS["score"].split(), "--out", "out"
    run(*words)
    (table := next(Path("out").glob("*/matches.csv"))).write_text("mine")
    assert "skipped" in run(*words)[2]
    adata.write_h5ad("cells.h5ad")
    status, _, error = run(*words)
    assert (status, str(table) in error, table.read_text()) == (1, True, "mine")


def test_a_file_that_appears_during_the_work_survives():
    Path("out").mkdir()
    with pytest.raises(ValueError, match=r"a\.csv"), _ownership.writing_to(Path("out")) as drafts:
        (drafts / "a.csv").write_text("dimscan's")
        Path("out/a.csv").write_text("mine")
    assert contents("out") == {Path("out/a.csv"): b"mine"}


def test_an_input_that_dimscan_wrote_is_not_replaced(run, adata):
    run(*COMMANDS["explain"].split(), "--out", "out")
    run(*COMMANDS["leaderboard"].split(), "--out", "out")
    Path("link.npy").hardlink_to("out/values.npy")
    adata.write_zarr("cells.zarr")
    before = contents(".")
    for line in (
        "explain link.npy --metadata cells.h5ad --labels cell_type --out out",
        "explain cells.h5ad --metadata out/cells.csv --labels label --out out/../out",
        "leaderboard out --out out",
        "score cells.zarr --labels cell_type --out cells.zarr/results",
    ):
        status, _, error = run(*line.split())
        assert (status, "the input" in error) == (1, True)
    assert contents(".") == before


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: np.asarray(x)[:, 1:],
        lambda x: pd.DataFrame(x, copy=False),
        anndata.AnnData,
        dask.array.from_array,
        np.copy,
        "path",
    ],
)
def test_explain_keeps_its_input_however_that_was_opened(wrap, latent):
    evidence = dimscan.explain(*latent, out="e.npy").to_frame().to_numpy()
    data = "./e.npy" if wrap == "path" else wrap(np.load("e.npy", mmap_mode="r"))
    with pytest.raises(ValueError, match="overwrite the input"):
        dimscan.explain(data, latent[1], out="e.npy")
    close(np.load("e.npy"), evidence)


@pytest.mark.parametrize("most_hashed", [0, 1 << 24])
def test_explain_replaces_its_own_file_and_an_empty_one(most_hashed, latent, monkeypatch):
    monkeypatch.setattr(_ownership, "_MOST_HASHED_BYTES", most_hashed)
    Path("e.npy").touch()
    for dims in ([0, 1], [2, 3, 4]):
        assert dimscan.explain(*latent, dims=dims, out="e.npy").values.shape == (300, len(dims))
    np.save("e.npy", latent[0])
    with pytest.raises(ValueError, match="dimscan did not write"):
        dimscan.explain(*latent, out="e.npy")
    close(np.load("e.npy"), latent[0])


def test_where_mapping_locks_a_file_explain_maps_a_copy(latent, monkeypatch):
    monkeypatch.setattr(values_file, "_MAPPING_LOCKS_FILES", True)
    first = dimscan.explain(*latent, out="e.npy")
    with Path("e.npy").open("r+b") as file:  # a map of the file itself would show this
        file.seek(-8, 2)
        file.write(bytes(8))
    close(first.values, dimscan.explain(*latent).values)


@pytest.fixture
def old_project():
    """As release 0.2.0 left it, with stand-ins for the leaderboard's figures, and moved since."""
    zipfile.ZipFile(FIXTURES / "folder_0_2_0.zip").extractall("old")
    return lambda: dimscan.benchmark("old/runs.csv", "k", out="old/out", metrics="ASC")


def test_a_folder_of_release_0_2_0_is_read_and_resumed(old_project):
    assert list(dimscan.concat("old/out")) == [("PCA", "k"), ("VAE", "k")]
    pd.read_csv("old/b.csv").assign(z0=0.5).to_csv("old/b.csv", index=False)
    with pytest.warns(match="left the leaderboard: 2"):
        expected = old_project().aggregate()
    close(dimscan.load("old/out/comparison.npz").aggregate(), expected)
    close(dimscan.concat("old/out").aggregate(), expected)


@pytest.mark.parametrize("hours_later", [0, 1])
def test_a_table_that_was_edited_in_a_folder_of_release_0_2_0(hours_later, old_project):
    table = Path("old/out/methods.csv")
    table.write_text(table.read_text() + "note" if hours_later else "mine")
    os.utime(table, (0, table.stat().st_mtime + 3600 * hours_later))
    with pytest.raises(ValueError, match=r"overwrite old.out.methods\.csv,"):
        old_project()


@pytest.mark.filterwarnings("ignore")
def test_an_edit_that_a_copy_of_such_a_folder_hides_is_not_lost(old_project):
    Path("old/out/classes.png").write_text("mine")
    old_project()
    assert [path.read_text() for path in Path("old/out/.dimscan/replaced").glob("*-classes.png")] == ["mine"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("typo", [{"metadata": "gone.csv"}, {"match_on": "typo", "metadata": "old/a.csv"}])
def test_a_typo_costs_no_result_of_such_a_folder(typo, old_project):
    with pytest.raises(ValueError, match="every run failed"):
        dimscan.benchmark("old/runs.csv", "k", out="old/out", metrics="ASC", **typo)
    assert len(dimscan.concat("old/out")) == len(pd.read_csv("old/out/leaderboard.csv")) == 2


def test_a_users_copy_of_a_result_is_left_whole(run, adata):
    words = *COMMANDS["score"].split(), "--out", "out"
    run(*words)
    before = contents(shutil.copytree(*Path("out").glob("cells-*"), "out/submitted"))
    adata[:200].copy().write_h5ad("cells.h5ad")
    run(*words)
    assert (contents("out/submitted"), pd.read_csv("out/leaderboard.csv")["n_cells"].tolist()) == (before, [200])
