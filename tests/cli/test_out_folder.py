"""`--out` under interruptions, other runs and hostile names."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib import colormaps
from PIL import Image

import dimscan
from dimscan._cli import explain
from dimscan._out.heatmap_image import write_heatmap
from support import close


@pytest.mark.parametrize("moves", range(1, 11))
def test_a_run_never_reuses_anothers_values(moves, run, h5ad, tmp_path, monkeypatch):
    """Another run, with other options, comes and goes when this one has moved some of its files in."""
    command = ["score", h5ad, "--labels", "cell_type", "--json", "--out", tmp_path / "out"]
    monkeypatch.setattr("dimscan._out.leaderboard.write_figure", lambda _, *paths: [path.touch() for path in paths])
    replace, moved = Path.replace, []

    def interrupted(draft, target):
        replace(draft, target)
        if Path(target).parent.parent == tmp_path / "out" and not Path(target).parent.name.startswith("."):
            moved.append(target)
            if len(moved) == moves:
                run(*command, "--dim-names", *"abcdefg")

    monkeypatch.setattr(Path, "replace", interrupted)
    run(*command, "--dim-names", *"ABCDEFG")
    assert len(moved) == 20
    for names in ("ABCDEFG", "abcdefg")[:: 1 if moves % 2 else -1]:
        assert run(*command, "--dim-names", *names)[0] == 0
        written = pd.read_csv(*(tmp_path / "out").glob("*/SMI.csv"), index_col=0)
        assert (
            written.index.tolist() == dimscan.load(*(tmp_path / "out").glob("*/scores.npz")).dims.tolist() == [*names]
        )
        close(written, dimscan.score(h5ad, "cell_type")["SMI"])


@pytest.mark.parametrize("kind", ["link", "virtual", "group"])
def test_an_edit_behind_a_link_is_seen(kind, run, adata, h5ad, tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other, h5py.File(h5ad, "r+") as file:
        other["obsm/z"] = adata.obsm["X_pca"]
        if kind == "virtual":
            layout = h5py.VirtualLayout((300, 5), np.float32)
            layout[:] = h5py.VirtualSource("other.h5", "obsm/z", (300, 5))
            file["obsm"].create_virtual_dataset("z", layout)
        else:
            place = "obsm" if kind == "group" else "obsm/z"
            file.pop(place, None)
            file[place] = h5py.ExternalLink("other.h5", place)
    command = ["score", h5ad, "--labels", "cell_type", "--embedding", "z", "--json", "--out", tmp_path / "out"]
    assert json.loads(run(*command)[1])[0]["MSAS-SMI"] > 0.5
    assert "skipped" in run(*command)[2]
    with h5py.File(tmp_path / "other.h5", "r+") as other:
        other["obsm/z"][:] = 0
    assert json.loads(run(*command)[1])[0]["MSAS-SMI"] == 0


@pytest.mark.parametrize("command", ["score", "explain"])
def test_no_name_breaks_a_row_or_starts_a_formula(command, run, adata, tmp_path):
    names = ["T\r=1+1", "\n=5", " \x01@a", "b;=2"]
    adata.obs["k"] = adata.obs["cell_type"].cat.rename_categories(names)
    adata.var_names = [*names, "\t1", "\uff1dA1", "-x"]
    adata.write_h5ad(tmp_path / "x.h5ad")
    assert run(command, tmp_path / "x.h5ad", "--labels", "k", "--out", tmp_path / "out")[0] == 0
    fields = set()
    for path in (tmp_path / "out").rglob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC if path.name != "leaderboard.csv" else 0))
        assert len(set(map(len, rows))) == 1
        fields |= {field for row in rows for field in row}
    assert fields >= {"T\r=1+1", "'\n=5", "' \x01@a", "b;=2", "'\t1", "'\uff1dA1", "'-x"}


@pytest.mark.parametrize("failure", ["disk", "folder"])
def test_a_failed_explain_leaves_the_earlier_files_and_names_the_cause(failure, run, h5ad, tmp_path, monkeypatch):
    command, out = ["explain", h5ad, "--labels", "cell_type", "--out", tmp_path / "out"], tmp_path / "out"
    run(*command)
    if failure == "folder":
        (out / "by_class.png").unlink()
        (out / "by_class.png").mkdir()
    else:
        monkeypatch.setattr(
            explain.pl, "evidence_by_class", lambda _: (_ for _ in ()).throw(OSError(28, "Full", "by_class.png"))
        )
    before = {path: path.is_file() and path.read_bytes() for path in out.iterdir()}
    status, _, err = run(*command, "--embedding", "X_pca")
    assert (status, f"write {out / 'by_class.png'}" in err) == (1, True)
    assert {path: path.is_file() and path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(("dims", "classes"), [(5, 4), (1, 3), (400, 300)])
def test_each_heatmap_has_the_colours_of_its_scores(dims, classes, tmp_path):
    scores = dimscan.score(*dimscan.datasets.simulate(30_000, dims, classes), metrics="BMMI")
    write_heatmap(scores, tmp_path / "heatmap.png")
    pixels = np.unique(np.asarray(Image.open(tmp_path / "heatmap.png")).reshape(-1, 3).view("V3"), return_counts=True)
    best = colormaps["Blues"](scores["BMMI"].max(axis=None), bytes=True)[:3]
    assert dict(zip(map(bytes, pixels[0]), pixels[1], strict=True))[bytes(best)] >= 64
