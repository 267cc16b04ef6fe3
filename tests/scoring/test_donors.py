"""Chance, p-values and error bars when cells come from donors, and metadata with a row for each."""

import json
from functools import partial

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse

import dimscan
from dimscan import reference
from dimscan._inputs import aligned
from dimscan._results.leaderboards import ranking_column
from support import FUNCTIONS, close, peak_memory, same_uncertainty

pytestmark = pytest.mark.filterwarnings("ignore:.*is taken as the groups")


def study(donors=12, effect=0.0, seed=0, cells=600):
    """Donors of unequal sizes shift every dimension. Half have a disease, which adds `effect` to the first."""
    rng = np.random.default_rng(seed)
    donor = np.append(np.arange(donors), rng.choice(donors, cells - donors, p=rng.dirichlet(np.full(donors, 2))))
    is_ill = rng.permutation(np.arange(donors) % 2)[donor]
    x = rng.normal(size=(cells, 4)) + 0.7 * rng.normal(size=(donors, 4))[donor]
    x[:, 0] += effect * is_ill
    obs = {"donor": [f"d{i}" for i in donor], "disease": np.where(is_ill, "ill", "well")}
    return anndata.AnnData(x, pd.DataFrame(obs, [f"cell-{i}" for i in range(cells)]))


def shuffled(adata, labels="disease", **keywords):
    return str(dimscan.score(adata, labels, chance=True, metrics="ASC", **keywords).chance.shuffling)


@pytest.mark.parametrize("metric", FUNCTIONS)
def test_few_donors_are_arranged_in_every_way(metric):
    adata = study(6, 1)
    labels, donors = adata.obs["disease"].to_numpy().copy(), adata.obs["donor"].to_numpy()
    labels[donors == "d0"] = "other"
    score = getattr(reference, FUNCTIONS[metric])
    found = dimscan.score(adata.X, labels, groups=donors, metrics=metric)
    estimates = found.estimates()
    assert found.chance.n_draws == 60
    close(estimates["p_value"][:3], reference.p_value(score, adata.X, labels, donors))
    exclusive = reference.p_value(score, adata.X, labels, donors, reference.exclusive_matching)
    close(estimates["p_value"][3:], exclusive.repeat(2))
    close(estimates["chance"][:3], reference.chance(score, adata.X, labels, 200, groups=donors), 0.012)


def test_a_random_disease_is_at_chance():
    rows = [dimscan.score(study(seed=seed), "disease", chance=True, metrics="ASC").estimates() for seed in range(60)]
    overall = pd.DataFrame([row.loc["overall"] for row in rows])
    assert abs(overall["value"].mean()) < 0.025
    assert (overall["p_value"] <= 0.05).mean() <= 0.1
    assert 0.4 < overall["p_value"].mean() < 0.6
    assert (
        np.mean(
            [
                dimscan.compare(study(seed=seed), "disease", metrics="ASC", groups=False).table["overall"]
                for seed in range(10)
            ]
        )
        > 0.1
    )


def test_a_real_disease_has_the_least_p_value():
    assert dimscan.score(study(30, 3), "disease", groups="donor").estimates().loc["overall", "p_value"] == 1 / 200


@pytest.fixture
def batches():
    """Cell types, one of them rare, are spread unevenly over batches, and the embedding knows only the batch."""
    rng = np.random.default_rng(0)
    batch = rng.integers(3, size=600)
    labels = np.where(rng.random(600) < 0.7, batch, rng.integers(3, size=600))
    labels[np.flatnonzero(batch == 1)[:6]] = 3
    return 3 * np.eye(3)[batch] + rng.normal(size=(600, 3)), labels, batch


@pytest.mark.parametrize("metric", FUNCTIONS)
@pytest.mark.parametrize("overlap", [False, True])
def test_labels_that_vary_are_shuffled_within_groups(metric, overlap, batches):
    x, labels, batch = batches
    score = function = getattr(reference, FUNCTIONS[metric])
    if overlap:
        labels = np.column_stack([labels < 2, labels > 0, labels == 3])
        score = lambda x, members: function(x, None, members)  # noqa: E731
    found = dimscan.score(x, labels, groups=batch, metrics=metric)
    close(found.estimates()["chance"][:3], reference.chance(score, x, labels, 100, groups=batch), 0.012)
    assert abs(found.overall) < dimscan.score(x, labels, chance=True, metrics=metric).overall / 3
    assert found.estimates()["p_value"].isna().all()
    assert "labels shuffled within 3 groups" in repr(found)


def test_every_route_gives_the_same(tmp_path):
    adata = study(effect=1)
    adata.X[abs(adata.X) < 0.5] = 0
    adata.obs.loc[adata.obs_names[:20], "disease"] = None
    adata.obs["type"] = np.resize(list("abc"), adata.n_obs)
    keywords = {"chance": True, "n_splits": 3}
    expected = dimscan.score(adata, "disease", groups="donor", **keywords)
    adata.write_h5ad(tmp_path / "x.h5ad")
    adata.to_df().join(adata.obs).to_csv(tmp_path / "x.csv")
    compressed = anndata.AnnData(sparse.csr_matrix(adata.X), adata.obs)
    for data in (adata[::-1], adata[20:], compressed, tmp_path / "x.h5ad", tmp_path / "x.csv"):
        same_uncertainty(dimscan.score(data, "disease", **keywords), expected)
    same_uncertainty(
        dimscan.compare(adata, ["type", "disease"], embedding=None, embeddings=[None], **keywords)["X", "disease"],
        expected,
    )
    close(dimscan.score(adata, "disease", chance=True).estimates()["p_value"], expected.estimates()["p_value"])
    expected.save(tmp_path / "scores.npz")
    loaded = dimscan.load(tmp_path / "scores.npz")
    same_uncertainty(loaded, expected)
    assert repr(loaded) == repr(expected)


def test_signs_and_counts():
    adata = study(cells=20_000)
    signs = np.maximum(np.stack([adata.X, -adata.X], axis=2), 0).reshape(adata.n_obs, -1).round()
    score = partial(dimscan.score, labels=adata.obs["disease"].to_numpy(), groups=adata.obs["donor"].to_numpy())
    close(score(adata.X.round(), split_signs=True).estimates(), score(signs).estimates())


def test_many_overlapping_classes_of_whole_donors():
    donor = np.arange(240) % 24
    members = (np.random.default_rng(0).random((12, 70)) < 0.5)[donor % 12]
    found = dimscan.score(np.random.default_rng(1).normal(size=(240, 2)), members, groups=donor, metrics="ASC")
    assert str(found.chance.shuffling) == "labels shuffled between 24 groups"


def test_the_shuffles_take_no_memory_for_each_cell():
    adata = study(cells=100_000)
    peak = peak_memory(
        partial(
            dimscan.score, adata.X[:, :1], adata.obs["disease"].values, groups=adata.obs["donor"].values, metrics="ASC"
        )
    )[1]
    assert peak < 100 * adata.n_obs


@pytest.mark.parametrize("name", ["donor_id", "Patient", "Subject ID", "individual", "mouse", "sample.id"])
def test_donors_are_found_by_name(name):
    adata = study()
    adata.obs = adata.obs.rename(columns={"donor": name})
    with pytest.warns(UserWarning, match=f"groups of '{name}', so that column is taken as the groups"):
        found = dimscan.score(adata, "disease", chance=True, metrics="ASC")
    assert found.parameters["groups"] == name
    assert f"labels shuffled between 12 groups of '{name}', p = " in repr(found)


def test_what_is_not_taken_as_donors():
    adata = study()
    adata.obs["type"] = np.resize(list("abc"), adata.n_obs)
    named_cells = anndata.AnnData(adata.X, adata.obs.assign(sample_id=adata.obs_names).drop(columns="donor"))
    found = [
        shuffled(adata, groups=False),
        shuffled(adata, "type"),
        shuffled(adata, "donor"),
        shuffled(adata, "donor", groups="donor"),
        shuffled(named_cells),
    ]
    assert set(found) == {"labels shuffled among all cells"}


def test_samples_count_only_where_their_donors_have_several_labels():
    adata = study()
    adata.obs.insert(0, "sample", adata.obs["donor"] + np.resize(["a", "b"], adata.n_obs))
    adata.obs["visit"] = adata.obs["sample"].str[-1]
    assert shuffled(adata).endswith("12 groups of 'donor'")
    assert shuffled(adata, "visit").endswith(f"{adata.obs['sample'].nunique()} groups of 'sample'")


def test_cells_without_a_donor_do_not_turn_the_default_off():
    adata = study(cells=3000)
    adata.obs.loc[adata.obs_names[:1500], "donor"] = None
    assert "between 14 groups" in shuffled(adata)


@pytest.mark.filterwarnings("error")
def test_cells_without_a_donor_do_not_turn_the_default_on():
    adata = study(cells=3000)
    adata.obs["type"] = np.where(adata.obs["donor"] == "d0", "a", np.resize(list("abc"), 3000))
    adata.obs.loc[adata.obs_names[:2000], "donor"] = None
    assert shuffled(adata, "type") == "labels shuffled among all cells"


@pytest.mark.parametrize(("donors", "groups"), [(3, None), (2, "donor")])
def test_too_few_donors_are_pointed_out(donors, groups):
    with pytest.warns(UserWarning, match=f"with only {donors} of those"):
        assert shuffled(study(donors), groups=groups) == "labels shuffled among all cells"


@pytest.mark.parametrize("label", ["ill", "unknown"])
@pytest.mark.parametrize("share", [0.001, 0.5])
def test_a_donor_with_two_labels_leaves_the_others_to_be_shuffled(label, share):
    adata = study(16, 4, cells=2000)
    clean = dimscan.score(adata, "disease", groups="donor", metrics="ASC")
    donors, labels = adata.obs["donor"].to_numpy(), adata.obs["disease"].to_numpy().copy()
    cells = np.flatnonzero(donors == donors[labels == "well"][0])
    labels[cells[: int(share * len(cells)) + 1]] = label
    found = dimscan.score(adata, labels, chance=True, metrics="ASC", n_splits=4)
    assert found.estimates().loc["MSAS-ASC", "p_value"] < 0.02
    assert found.overall > clean.overall / 2
    close(found.chance.by_shuffle[0, :3, 0], found.summary())
    score = reference.spearman_correlation_score
    close(found.estimates()["chance"][:3], reference.chance(score, adata.X, labels, 200, groups=donors), 0.02)


def test_a_label_of_samples_within_the_given_donors_is_pointed_out():
    adata = study()
    adata.obs["visit"] = np.resize(["before", "after"], adata.n_obs)
    adata.obs["sample"] = adata.obs["donor"] + adata.obs["visit"]
    with pytest.warns(UserWarning, match="give groups='sample'"):
        assert "within 12 groups" in shuffled(adata, "visit", groups="donor")


def test_the_donors_of_a_modality():
    adata = study()
    shared = mudata.MuData({"rna": adata})
    shared.obs = adata.obs.add_prefix("rna:")
    shared.obsm["joint"] = adata.X
    assert "between 12 groups" in shuffled(shared, "rna:disease", embedding="joint")


def test_donors_are_split_label_by_label(monkeypatch):
    adata, made, split = study(4), [], aligned.split
    monkeypatch.setattr(aligned, "split", lambda *arguments: made.append(split(*arguments)) or made[0])
    dimscan.score(adata, "disease", n_splits=20)
    assert made[0].sizes[..., :2].min() > 0


def test_intervals_allow_for_types_that_live_in_one_donor():
    rows = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        donor, labels = np.arange(600) % 10, rng.integers(3, size=600)
        labels = np.where((donor < 3) & (rng.random(600) < 0.5), 3 + donor, labels)
        x = rng.normal(size=(600, 6)) + np.eye(6)[labels] * (2.5 + rng.normal(size=(10, 6))[donor])
        rows.append(
            dimscan.score(x, labels, groups=donor, n_splits=20, chance=False, metrics="BMMI").estimates().loc["EMS"]
        )
    found = pd.DataFrame(rows)
    truth = found["value"].mean()
    assert ((found["low"] < truth) & (truth < found["high"])).mean() >= 0.9
    assert (found["high"] - found["low"]).mean() < 2 * 3.92 * found["value"].std()
    assert abs(found["held_out"].mean() - truth) < 0.03


def test_unlike_shuffles_do_not_rank():
    adata = study()
    bare = pd.DataFrame(adata.X, adata.obs_names)
    with pytest.warns(UserWarning, match="between 12 groups of 'donor' and labels shuffled among all cells"):
        comparison = dimscan.compare({"with": adata, "without": bare}, adata.obs["disease"], metrics="ASC")
    assert ranking_column(comparison, None) == "EMS"
    close(comparison.difference("with", "without")["difference"], np.zeros(5))


def test_the_command_and_the_leaderboard(run, tmp_path):
    adata = study(30, 3)
    adata.obsm = {"good": adata.X, "poor": adata.X[:, 1:]}
    adata.write_h5ad(path := tmp_path / "x.h5ad")
    command = "score", path, "--labels", "disease", "--embedding", "good"
    for more in ((), ("--embedding", "poor", "--out", tmp_path / "out")):
        out = run(*command, *more)[1]
        assert all(text in out for text in ("p-value", "0.005", "labels shuffled between 30 groups of 'donor'"))
    assert pd.read_csv(tmp_path / "out" / "leaderboard.csv")["p_value"][0] == 0.005
    (row,) = json.loads(run(*command, "--no-groups", "--json")[1])
    assert (row["p_value"], row["shuffled"]) == (None, "labels shuffled among all cells")
    texts = [
        text.get_text() for text in dimscan.pl.leaderboard(dimscan.load(tmp_path / "out" / "comparison.npz")).texts
    ]
    assert {"p-value", "0.005"} <= set(texts)
    pyplot.close("all")


def test_tumour_samples(real_data):
    score = partial(dimscan.score, real_data / "melanoma_samples.h5ad", "response", embedding="X_pca", chance=True)
    by_sample, by_cell = (score(groups=groups).estimates().loc["EMS"] for groups in (None, False))
    close([by_sample["value"], by_sample["chance"], by_cell["chance"]], [0.085, 0.033, 0.004], 0.003)
    assert by_sample["p_value"] < 0.02


@pytest.fixture
def per_donor():
    adata = study()
    adata.obs = adata.obs.rename(columns={"donor": "who"})
    table = adata.obs.drop_duplicates().sort_values("who", ascending=False).reset_index(drop=True)
    return anndata.AnnData(adata.X, adata.obs[["who"]]), table, dimscan.score(adata, "disease", groups="who")


def test_metadata_with_a_row_for_each_donor(per_donor, tmp_path):
    adata, table, expected = per_donor
    table.to_csv(tmp_path / "donors.csv", index=False)
    unused = pd.concat([table, pd.DataFrame({"who": ["other"], "disease": ["new"]})])
    for metadata in (
        table,
        table.set_index("who"),
        table.set_index("who").rename_axis(None),
        unused,
        tmp_path / "donors.csv",
    ):
        found = dimscan.score(adata, "disease", metadata=metadata, match_on="who", chance=True)
        close(found.estimates(), expected.estimates())


@pytest.mark.parametrize("numbered", [False, True])
def test_a_table_of_donors_that_does_not_fit(numbered, per_donor):
    adata, table, _ = per_donor
    for frame in (adata.obs, table) * numbered:
        frame["who"] = frame["who"].str[1:].astype(int)
    score = partial(dimscan.score, adata, "disease")
    with pytest.raises(ValueError, match="a row for each 'who', give match_on='who'"):
        score(metadata=table)
    with pytest.raises(ValueError, match=r"lacks '?d?9'?\. To count them as unlabelled"):
        score(metadata=table[1:], match_on="who")
    with pytest.raises(ValueError, match=r"duplicate names, such as '?d?9"):
        score(metadata=pd.concat([table, table[:1]]), match_on="who")
    lacking = (adata.obs["who"] == table["who"][0]).sum()
    assert score(metadata=table[1:], match_on="who", allow_missing=True).n_unlabelled == lacking


def test_barcodes_that_recur_are_not_donors(latent):
    data = pd.DataFrame(latent[0]).add_prefix("z").assign(barcode=[f"b{i % 50}" for i in range(300)])
    table = pd.DataFrame({"barcode": data["barcode"][:50], "type": latent[1][:50].array})
    with pytest.raises(ValueError, match="duplicate names"):
        dimscan.score(data, "type", metadata=table, match_on="barcode")
