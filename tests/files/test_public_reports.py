"""Files shaped like those in public bug reports, each through Python and through the command."""

import json
import re
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

import dimscan
from support import close

R_NA = -(2**31)
PCS = ["PC_1", "PC_2", "PC_3", "PC_4"]
X, TYPES = dimscan.datasets.simulate(120, 4, 3)
X = X.astype(float)
NAMES = pd.Index([f"AC{i * 7919 % 1000:03}GT-1" for i in range(120)])
ORDER = np.random.default_rng(0).permutation(120)
OBS = pd.DataFrame({"cell_type": TYPES.astype(str).to_numpy()}, NAMES)
EMBEDDING = pd.DataFrame(X, NAMES, PCS)
UNLABELLED = np.arange(120) % 6 == 0
IDS = np.arange(120) * 3 + 2
REPEATED = NAMES.where(np.arange(120) != 50, NAMES[3])


def h5ad(obs, x=X, change=lambda obs: None):
    def write(path):
        anndata.AnnData(obs=obs.copy(), obsm={"X_emb": x}).write_h5ad(path)
        with h5py.File(path, "r+") as file:
            change(file["obs"])

    return write


def text(frame, **keywords):
    return lambda path: frame.to_csv(path, **keywords)


def portal(frame, kind):
    lines = frame.to_csv(sep="\t", index_label="NAME").replace("\n", "\nTYPE" + f"\t{kind}" * frame.shape[1] + "\n", 1)
    return lambda path: path.write_text(lines)


def missing_codes(obs):
    attributes, codes = dict(obs["cell_type/codes"].attrs), obs["cell_type"].pop("codes")[:].astype(np.int32)
    obs["cell_type/codes"] = np.where(UNLABELLED, R_NA, codes).astype(np.int32)
    obs["cell_type/codes"].attrs.update(attributes)


def as_seurat_disk(obs):
    del obs["cell_type"]
    obs["cell_type"] = np.where(UNLABELLED, R_NA, TYPES.cat.codes.astype(np.int32)).astype(np.int32)
    obs["__categories/cell_type"] = np.array(TYPES.cat.categories, "S")


def h5mu(path):
    h5ad(OBS)(path)
    with h5py.File(path, "r+") as file:
        anndata.io.write_elem(file.create_group("mod"), "rna", anndata.AnnData(X, OBS.copy()))


FILES = {
    "dup.h5ad": h5ad(OBS.set_axis(REPEATED)),
    "dup_second.csv": text(OBS.assign(sample="s1", barcode=REPEATED).iloc[ORDER, [1, 2, 0]], index=False),
    "dup_first.csv": text(OBS.set_axis(REPEATED).iloc[ORDER], index_label="cell_bc"),
    "int_names.h5ad": h5ad(pd.DataFrame(index=IDS.astype(str))),
    "int_second.csv": text(OBS.assign(EntityID=IDS).iloc[ORDER], index=False),
    "census.h5ad": h5ad(pd.DataFrame({"soma_joinid": IDS + 5000}).rename(index=str)),
    "census.csv": text(OBS.set_axis(IDS + 5000).iloc[ORDER], index_label="soma_joinid"),
    "obsm.csv": text(
        pd.DataFrame(np.hstack([X, X**2]), columns=[f"X_pca{s}{j}" for s in ("", "_harmony") for j in range(1, 5)]),
        index=False,
    ),
    "obs.csv": text(OBS),
    "with_qc.csv": text(EMBEDDING.join(OBS).assign(percent_mt=X[:, 0] ** 2)),
    "text_nan.h5ad": h5ad(OBS.mask(pd.Series(UNLABELLED, NAMES), "nan", axis=0)),
    "int_na.h5ad": h5ad(OBS.assign(cell_type=np.where(UNLABELLED, R_NA, TYPES.cat.codes.to_numpy(np.int32)))),
    "na_codes.h5ad": h5ad(OBS, change=missing_codes),
    "seurat_disk.h5ad": h5ad(OBS, change=as_seurat_disk),
    "emb.csv": text(EMBEDDING),
    "excel.csv": text(OBS.mask(pd.Series(UNLABELLED, NAMES), "#N/A", axis=0)),
    "seurat.csv": text(OBS.assign(barcode=NAMES.str[:-2]).iloc[ORDER]),
    "no_suffix.csv": text(OBS.assign(bc=NAMES.str[:-2]).iloc[ORDER], index=False),
    "two_keys.csv": text(OBS.assign(neighbour=np.roll(NAMES, 1)).iloc[ORDER], index_label="barcode"),
    "portal.txt": portal(EMBEDDING, "numeric"),
    "portal_meta.txt": portal(OBS.iloc[ORDER], "group"),
    "m.h5mu": h5mu,
    "genes.csv": text(
        EMBEDDING.set_axis(["Gad2", "Sst", "Vip", "Pvalb"], axis=1).join(OBS).assign(cluster_id=ORDER % 5, color="#a00")
    ),
    "loupe.csv": text(OBS[~UNLABELLED], index_label="Barcode"),
    "transposed.tsv.gz": text(pd.DataFrame(X.T).add_prefix("X"), sep="\t", index=False),
    "transposed.csv": text(EMBEDDING.T),
    "nan_rows.h5ad": h5ad(OBS.assign(fine=~UNLABELLED), np.where(UNLABELLED[:, None], np.nan, X)),
}
ALL, LABELLED = np.ones(120, bool), ~UNLABELLED
IN_OBSM = {"embedding": "X_emb"}
REPORTS = [
    ("dup.h5ad", IN_OBSM | {"metadata": "dup_second.csv"}, f"duplicate names.*{NAMES[3]}"),
    ("dup.h5ad", IN_OBSM | {"metadata": "dup_first.csv"}, f"duplicate names.*{NAMES[3]}"),
    ("int_names.h5ad", IN_OBSM | {"metadata": "int_second.csv"}, ALL),
    ("census.h5ad", IN_OBSM | {"metadata": "census.csv"}, ALL),
    ("census.h5ad", IN_OBSM | {"metadata": "census.csv", "match_on": "soma_joinid"}, ALL),
    (
        "census.h5ad",
        IN_OBSM | {"metadata": "census.csv", "match_on": "joinid"},
        "unknown column 'joinid'.*'soma_joinid'",
    ),
    ("obsm.csv", {"metadata": "obs.csv", "embedding": "X_pca"}, ALL),
    ("obsm.csv", {"metadata": "obs.csv"}, "stand beside 'X_pca_harmony1'.*--embedding X_pca.*--dims"),
    ("with_qc.csv", {}, "stand beside 'percent_mt'.*--embedding PC_.*--dims"),
    ("with_qc.csv", {"embedding": "pc"}, ALL),
    ("text_nan.h5ad", IN_OBSM, LABELLED),
    ("int_na.h5ad", IN_OBSM, LABELLED),
    ("na_codes.h5ad", IN_OBSM, LABELLED),
    ("seurat_disk.h5ad", IN_OBSM, LABELLED),
    ("emb.csv", {"metadata": "excel.csv"}, LABELLED),
    ("emb.csv", {"metadata": "seurat.csv"}, ALL),
    ("emb.csv", {"metadata": "no_suffix.csv"}, r"120 of 120 cells.*GT-1'.*'bc' matches 0.*GT'"),
    ("emb.csv", {"metadata": "two_keys.csv"}, "two ways.*--match-on barcode.*--match-on neighbour"),
    ("emb.csv", {"metadata": "two_keys.csv", "match_on": "barcode"}, ALL),
    ("portal.txt", {"metadata": "portal_meta.txt"}, ALL),
    ("m.h5mu", IN_OBSM, ALL),
    ("m.h5mu", {"embedding": "rna:X"}, ALL),
    ("genes.csv", {}, "'cluster_id' of whole numbers.*--embedding.*--dims"),
    ("genes.csv", {"dims": ["Gad2", "Sst", "Vip", "Pvalb"]}, ALL),
    ("genes.csv", {"dims": [0, 1, 2, 3]}, ALL),
    ("emb.csv", {"metadata": "loupe.csv"}, r"20 of 120 cells have no row.*allow_missing=True \(--allow-missing\)"),
    ("emb.csv", {"metadata": "loupe.csv", "allow_missing": True}, LABELLED),
    ("transposed.tsv.gz", {"metadata": "obs.csv"}, "looks transposed"),
    ("transposed.csv", {"metadata": "obs.csv"}, "looks transposed"),
    ("nan_rows.h5ad", IN_OBSM, r"20 of 120 rows.*cells= \(--cells\)"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    with warnings.catch_warnings(action="ignore"):  # of duplicate names
        for name, write in FILES.items():
            write(folder / name)
    return folder


def flags(keywords):
    words = {
        f"--{name.replace('_', '-')}": [] if value is True else np.ravel(value) for name, value in keywords.items()
    }
    return [word for flag, values in words.items() for word in (flag, *values)]


@pytest.mark.filterwarnings("ignore:cells are matched by position")
@pytest.mark.parametrize(("file", "keywords", "right"), REPORTS)
def test_report(file, keywords, right, folder, run, monkeypatch):
    monkeypatch.chdir(folder)
    status, out, err = run("score", file, "--labels", "cell_type", "--json", *flags(keywords))
    if isinstance(right, str):
        for function in (dimscan.score, dimscan.explain):
            with pytest.raises(ValueError, match=right):
                function(file, "cell_type", **keywords)
        assert (status, bool(re.search(right, err))) == (1, True)
        return
    scores, expected = dimscan.score(file, "cell_type", **keywords), dimscan.score(X[right], TYPES[right])
    (record,) = json.loads(out)
    close(scores.summary(), expected.summary())
    close([record[name] for name in expected.summary().index], expected.summary())
    assert (scores.n_unlabelled, record["n_unlabelled"], scores.n_classes) == ((~right).sum(), (~right).sum(), 3)
    close(
        dimscan.explain(file, "cell_type", **keywords).values[right],
        dimscan.explain(X[right], TYPES[right]).values,
        1e-9,
    )


def test_the_way_forward_from_rows_of_nan(folder):
    scores = dimscan.score(folder / "nan_rows.h5ad", "cell_type", metadata=OBS, cells="fine", **IN_OBSM)
    close(scores.summary(), dimscan.score(X[LABELLED], TYPES[LABELLED]).summary())


def test_seurat_disks_levels_name_the_classes(folder):
    assert dimscan.score(folder / "seurat_disk.h5ad", "cell_type", **IN_OBSM).classes.equals(TYPES.cat.categories)


def test_position_gets_one_note(folder, run):
    with pytest.warns(UserWarning, match="matched by position") as caught:
        dimscan.compare({"a": X, "b": X}, "cell_type", metadata=folder / "obs.csv")
    assert len(caught) == 1
    with warnings.catch_warnings(action="always"):
        command = ["score", folder / "obsm.csv", "--metadata", folder / "obs.csv", "--embedding", "X_pca"]
        assert "matched by position" in run(*command, "--labels", "cell_type")[2]


@pytest.mark.parametrize("step", [1, -1])
def test_the_command_drops_an_unnamed_matrix_beside_a_reordered_one(step, folder, run, tmp_path):
    np.save(tmp_path / "x.npy", X)
    command = [
        "score",
        *[tmp_path / "x.npy", folder / "emb.csv"][::step],
        "--metadata",
        folder / "seurat.csv",
        "--json",
    ]
    for _ in range(2):  # the second run finds results that are already finished
        status, out, err = run(*command, "--labels", "cell_type", "--out", tmp_path / "out")
        assert (status, [row["file"] for row in json.loads(out)]) == (1, [str(folder / "emb.csv")])
        assert "x.npy, X, cell_type: the order of its cells is ambiguous" in err
