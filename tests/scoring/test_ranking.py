"""EMS and `overall`, and leads over seeds and data sets."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dimscan
from dimscan import reference
from dimscan._inputs import aligned, shuffling
from support import FIXTURES, FUNCTIONS, close, peak_memory


def test_a_copy_halves_a_score_and_a_weaker_rival_costs_little(latent):
    x, labels = latent
    once, twice = (dimscan.score(data, labels == "type_0", metrics="ASC") for data in (x[:, [0]], x[:, [0, 0]]))
    close([once.overall, once.dims_per_class], [once.summary()["LMS-ASC"], 1])
    close([twice.overall, twice.dims_per_class], [twice.summary()["LMS-ASC"] / 2, 2])
    close(reference.exclusive_matching(np.array([[1], [0.8]])), [0.856], 0.001)


def test_ems_with_its_chance_error_and_held_out_value(latent, monkeypatch):
    x, labels = latent[0], latent[1].array
    made, split = [], aligned.split
    monkeypatch.setattr(aligned, "split", lambda *given: made.append(split(*given)) or made[0])
    scores = dimscan.score(x, labels, chance=True, n_splits=1)
    masks = [made[0].words[0] & 1 == 1]
    functions = [getattr(reference, FUNCTIONS[metric]) for metric in ("SPN", "BMMI", "ASC")]
    ems = reference.exclusive_matching
    found = scores.estimates().loc["EMS"]
    close(found["value"], np.mean([ems(score(x, labels)) for score in functions]))
    close(found["chance"], np.mean([reference.chance(score, x, labels, 60, 0, ems) for score in functions]), 0.006)
    halves = [reference.half_splits(score, x, labels, masks, ems) for score in functions]
    close(found["held_out"], np.mean([half["held_out"] for half in halves]))
    gaps = [
        ems(score(x[masks[0]], labels[masks[0]])) - ems(score(x[~masks[0]], labels[~masks[0]])) for score in functions
    ]
    close(found["se"], abs(np.mean(gaps)) / 2)
    close(scores.overall, found["above_chance"])


def test_no_trick_climbs_the_leaderboard(real_data):
    adata, rng = anndata.read_h5ad(real_data / "facs_embeddings.h5ad"), np.random.default_rng(0)
    pca = adata.obsm["X_pca"][:, :32]
    mixtures = (pca / pca.std(axis=0))[:, :10] @ rng.normal(size=(10, 512))
    data = {
        "pca": pca,
        "nmf": adata.obsm["X_nmf"],
        "twice": np.tile(pca, 2),
        "mixtures": mixtures,
        "rectified": np.maximum(mixtures, 0),
        "padded": np.hstack([pca, rng.normal(size=(len(pca), 512))]),
    }
    for _, table in dimscan.compare(data, adata.obs[["celltype", "subpop"]]).table.groupby("labels"):
        overall = table["overall"].droplevel("labels")
        assert overall.idxmax() == "nmf"
        assert overall.drop("nmf").max() < overall["pca"] + 0.02


@pytest.mark.parametrize(
    "form", [np.asarray, lambda rare: np.column_stack([rare, ~rare, np.arange(len(rare)) % 9 == 0])]
)
def test_drawing_the_smaller_side_gives_the_same_chance(form, monkeypatch):
    x, labels = np.random.default_rng(0).normal(size=(400, 6)), form(np.arange(400) < 8)

    def levels():
        runs = (dimscan.score(x, labels, chance=True, random_state=seed) for seed in range(120))
        return np.mean([scores.estimates()["chance"] for scores in runs], axis=0)

    expected = levels()
    monkeypatch.setattr(shuffling, "_MOST_CELLS_DRAWN", 1600)
    close(levels(), expected, 0.01)


@pytest.mark.parametrize("size", [1, 10, 100])
def test_chance_for_one_rare_class_takes_little_memory(size):
    x = np.random.default_rng(0).standard_normal((100_000, 32), np.float32)
    labels = (np.arange(len(x)) < size).astype(int)
    plain, full = (
        peak_memory(lambda chance=chance: dimscan.score(x, labels, chance=chance))[1] for chance in (False, True)
    )
    assert full - plain < 100e6


def test_wide_noise_has_no_lead_over_narrow_noise():
    leads = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        data = {width: rng.standard_normal((600, width), np.float32) for width in (128, 16)}
        gaps = dimscan.compare(data, rng.integers(4, size=600), n_splits=20, random_state=seed).difference(128, 16)
        leads.append(gaps["low"] * gaps["high"] > 0)
    assert np.mean(leads) <= 0.08


def runs_of(rows, **keywords):
    """From (dataset, method, seed, noise), with further describing values in a last item."""
    results, descriptions = {}, {}
    for number, (dataset, method, seed, noise, *more) in enumerate(rows):
        x, labels = dimscan.datasets.simulate(200, 4, 3, seed=dataset)
        key = f"run {number}", f"labels {dataset}"
        results[key] = dimscan.score(x + noise * np.random.default_rng(number).normal(size=x.shape), labels, **keywords)
        descriptions[key] = {"dataset": dataset, "method": method, "seed": seed, **(more[0] if more else {})}
    return dimscan.Comparison(results, descriptions=descriptions)


def test_methods_on_one_data_set_differ_by_welchs_t():
    rows = [(0, method, seed, noise) for method, noise, seeds in (("A", 0.5, 3), ("B", 1, 4)) for seed in range(seeds)]
    comparison = runs_of(rows, chance=True)
    values = comparison.table["overall"].to_numpy()
    lead = comparison.difference("A", "B").loc["labels 0", "overall"]
    close(lead[["low", "high"]], stats.ttest_ind(values[:3], values[3:], equal_var=False).confidence_interval())
    assert lead["over"] == "runs"
    close(comparison.aggregate(relative_to="B").loc["A", "overall"][["low", "high"]], lead[["low", "high"]])
    close(
        comparison.aggregate().loc["A", "overall"][["low", "high"]],
        stats.ttest_1samp(values[:3], 0).confidence_interval(),
    )


def test_splits_add_the_paired_variance_over_cells():
    rows = [(0, method, seed, noise) for method, noise in (("A", 0.5), ("B", 1)) for seed in range(3)]
    comparison = runs_of(rows, n_splits=6, metrics="ASC")
    without, found = (
        one.difference("A", "B").loc["labels 0", "LMS-ASC"] for one in (runs_of(rows, metrics="ASC"), comparison)
    )
    by_split = np.array([scores.splits.differences[0, 0] for scores in comparison.values()])
    paired = by_split[:3].mean(axis=0) - by_split[3:].mean(axis=0)
    close(found["se"] ** 2, without["se"] ** 2 + np.mean(paired**2) / 4)


def test_methods_on_several_data_sets_differ_by_their_gaps():
    rows = [
        (dataset, method, seed, noise)
        for dataset in range(3)
        for method, noise in (("A", 0.5), ("B", 1))
        for seed in range(2)
    ]
    comparison = runs_of([*rows, (3, "A", 0, 0)])
    means = comparison.table["overall"].to_numpy()[:12].reshape(3, 2, 2).mean(axis=2)
    ((_, lead),) = comparison.difference("A", "B").xs("overall", level="summary").iterrows()
    close(lead[["low", "high"]], stats.ttest_rel(*means.T).confidence_interval())
    assert lead["over"] == "data sets"


def test_a_method_with_one_run_stands_for_that_run():
    comparison = runs_of([(0, "A", 0, 0.5), (0, "B", 0, 1)], chance=True, n_splits=5)
    pd.testing.assert_frame_equal(comparison.difference("A", "B"), comparison.difference("run 0", "run 1"))
    assert set(comparison.difference("A", "B")["over"]) == {"cells"}
    with pytest.raises(ValueError, match=r"unknown embedding or method 'C'; available: 'A', 'B'"):
        comparison.difference("A", "C")


def test_settings_are_not_averaged_as_seeds():
    rows = [(0, "ICA", seed, 1, {"size": size, "minutes": size + seed}) for size in (16, 64) for seed in range(3)]
    comparison = runs_of([*rows, *((0, "PCA", seed, 1, {"size": 16, "minutes": seed}) for seed in range(2))])
    counts = comparison.aggregate(summaries="overall")["n_runs"].droplevel("summary").to_dict()
    assert counts == {"ICA (size=16)": 3, "ICA (size=64)": 3, "PCA": 2}
    assert set(comparison.difference("ICA (size=16)", "PCA")["over"]) == {"runs"}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (
            [(0, 0, {"size": 16, "lr": 0.1}), (0, 0, {"size": 32, "lr": 0.1}), (0, 0, {"size": 64, "lr": 0.01})],
            [16, 32, 64],
        ),
        (
            [(0, seed, {"epochs": max(seed * size, 20), "size": size}) for size in (16, 64) for seed in range(3)],
            [16, 64],
        ),
        (
            [
                (data, 0, {"time": size + data, "size": size + data * 0.0 if data else size})
                for size in (16, 64)
                for data in (0, 1)
            ],
            [16, 64],
        ),
    ],
)
def test_as_few_columns_as_possible_are_settings(rows, expected):
    comparison = runs_of([(dataset, "A", seed, 1, more) for dataset, seed, more in rows])
    names = [f"A (size={size})" for size in expected]
    assert comparison.aggregate().index.unique("method").tolist() == names
    assert len(comparison.select(method=names[0])) == len(rows) // len(names)


def test_seeds_that_do_not_vary_give_no_interval():
    comparison = runs_of([(0, method, seed, 0) for method in "AB" for seed in range(3)])
    assert comparison.difference("A", "B")[["se", "low", "high"]].isna().all(axis=None)


def test_methods_on_other_cells_are_not_compared_in_silence(latent):
    x, labels = latent
    results = {(f"{n}/{seed}", "k"): dimscan.score(x[:n] + seed, labels[:n]) for n in (200, 300) for seed in range(2)}
    comparison = dimscan.Comparison(
        results, descriptions={key: {"method": key[0][:3], "dataset": "d"} for key in results}
    )
    with pytest.raises(ValueError, match="not scored on the same cells"):
        comparison.difference("200", "300")
    with pytest.warns(match="not all scored on the same cells"):
        comparison.aggregate()


@pytest.mark.parametrize("summary", ["overall", "EMS", "above_chance", "mean_lms", "LMS-SMI"])
def test_every_kind_of_summary_can_rank_the_outputs(summary, run, tmp_path):
    rows = [(0, method, seed, noise) for method, noise in (("PCA", 1), ("B", 0.5)) for seed in range(2)]
    runs_of(rows, chance=True, n_splits=2, metrics="SMI").save(tmp_path / "c.npz")
    assert run("leaderboard", tmp_path / "c.npz", "--rank-by", summary, "--out", tmp_path / "out")[0] == 0
    assert pd.read_csv(tmp_path / "out" / "leaderboard.csv")[summary].is_monotonic_decreasing


def test_a_file_of_format_2_ranks_its_leaderboard_by_above_chance(run, latent, tmp_path):
    old = dimscan.load(FIXTURES / "comparison_v2.npz")["run", "type"]
    assert np.isnan(old.overall)
    assert old.estimates().loc["EMS", "value"] > 0
    dimscan.score(latent[0], latent[1].rename("type"), metrics=old.metrics, chance=True).save(tmp_path / "new.npz")
    assert (
        "ranked by the mean LMS above chance"
        in run("leaderboard", FIXTURES / "comparison_v2.npz", tmp_path / "new.npz")[1]
    )
    assert dimscan.concat({"a": old, "b": old}).difference("a", "b").loc[(old.labels, "above_chance"), "high"] == 0
    assert "release 0.2.0" in run("leaderboard", FIXTURES / "comparison_v2.npz", "--rank-by", "overall")[2]


def test_format_version_3():
    scores = dimscan.load(FIXTURES / "scores_v3.npz")
    close(scores.estimates().loc["EMS", ["value", "se", "held_out"]], [0.5, 0, 0.5])
    assert 0 < scores.overall < 0.5
    close(scores.matches()["auroc"], [0, 1])
