"""Tables of runs with data and options, scores from elsewhere, curves, and DRVI's results on a leaderboard."""

import json
from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import dimscan
from dimscan._results.leaderboards import ranked
from dimscan.metrics import DiscreteDisentanglementBenchmark
from support import close, same_scores


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def sweep(latent):
    """Two methods, three sizes and two seeds."""
    x, labels = latent
    noise = np.random.default_rng(0).normal(size=(2, *x.shape))
    rows = [
        {"data": (x + blur * noise[seed])[:, :size], "method": method, "size": size, "seed": seed}
        for method, blur in (("sharp", 0.3), ("blurred", 2))
        for size in (2, 3, 5)
        for seed in range(2)
    ]
    return pd.DataFrame(rows), dimscan.benchmark(pd.DataFrame(rows), labels, metrics="ASC", n_splits=4)


def test_data_in_memory(sweep, latent, adata, h5ad, tmp_path):
    runs, comparison = sweep
    same_scores(comparison["blurred/3/1", "cell_type"], dimscan.score(runs["data"][9], latent[1], metrics="ASC"))
    assert comparison.table.iloc[:, :3].to_numpy().tolist() == runs[["method", "size", "seed"]].to_numpy().tolist()
    mixed = pd.DataFrame(
        [{"data": adata, "embedding": "X_pca"}, {"file": h5ad, "embedding": "X_pca"}, {"data": adata[:, :2]}]
    )
    first, second, third = dimscan.benchmark(mixed, "cell_type").values()
    same_scores(first, second)
    assert third.n_dims == 2
    with pytest.raises(ValueError, match="data and metadata as files"):
        dimscan.benchmark(mixed, "cell_type", out=tmp_path / "out")
    with pytest.raises(ValueError, match="run 1 has both"):
        dimscan.benchmark(mixed.assign(file=h5ad), "cell_type")


OPTIONS = [
    ("dims", 3, range(3)),
    ("dims", "1 4", [1, 4]),
    ("dims", "gene1, gene4", [1, 4]),
    ("dims", [1, 4], [1, 4]),
    ("Split Signs", "TRUE", True),
    ("binning", "quantile", "quantile"),
    ("n_bins", 3, 3),
    ("min_cells", 40, 40),
    ("ignore_labels", "type_0, type_1", ["type_0", "type_1"]),
    ("cells", "keep", "keep"),
    ("layer", "noisy", "noisy"),
    ("min_abs", 4, 4),
]


@pytest.mark.parametrize(("column", "cell", "value"), OPTIONS)
def test_a_column_named_like_a_keyword_applies_to_its_run(column, cell, value, adata, tmp_path):
    adata.obs["keep"] = np.arange(adata.n_obs) % 3 > 0
    adata.write_h5ad(tmp_path / "x.h5ad")
    runs = pd.DataFrame({"file": tmp_path / "x.h5ad", "method": ["with", "without"], column: [cell, None]})
    runs.to_csv(tmp_path / "runs.csv", index=False)
    option = {column.lower().replace(" ", "_"): value}
    for table in (runs, tmp_path / "runs.csv"):
        found = dimscan.benchmark(table, "cell_type", chance=False).values()
        for scores, keywords in zip(found, (option, {}), strict=True):
            same_scores(scores, dimscan.score(adata, "cell_type", **keywords))


def test_a_runs_option_overrules_the_calls(h5ad):
    runs = pd.DataFrame({"file": h5ad, "split_signs": ["no", None]})
    assert dimscan.benchmark(runs, "cell_type", split_signs=True).table["n_dims"].tolist() == [7, 14]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"n_splits": 3}, "'n_splits' is named like a keyword that all runs must share"),
        ({"Random State": 3}, "give random_state="),
        ({"layer": 2}, "run 1: layer must be a key.*rename it"),
        ({"cells": 5000}, "cells must name a true/false column"),
        ({"split_signs": "maybe"}, "true or false"),
        ({"dims": 0}, "from 1 to"),
        ({"dims": "[1, 2"}, "not a list"),
        ({"dims": 99}, "no dimension 7"),
    ],
)
def test_bad_options_in_a_table(columns, cause, h5ad):
    with pytest.raises(ValueError, match=cause):
        dimscan.benchmark(pd.DataFrame({"file": [h5ad], **columns}), "cell_type")


@pytest.mark.filterwarnings("error")
def test_options_are_settings_and_resume(h5ad, tmp_path, monkeypatch):
    runs = pd.DataFrame({"file": h5ad, "embedding": "X_pca", "method": "PCA", "dims": [2, 4, 4], "n_bins": [5, 5, 9]})
    keywords = {"factors": ["cell_type", "batch"], "out": tmp_path / "out", "metrics": "SMI"}
    first = dimscan.benchmark(runs, "cell_type", **keywords)
    methods = [f"PCA (dims={dims}, n_bins={bins})" for dims, bins in ((2, 5), (4, 5), (4, 9))]
    assert first.aggregate().index.unique("method").tolist() == methods
    close(pd.read_csv(tmp_path / "out" / "leaderboard.csv")["MIG"].sort_values(), first.table["MIG"].sort_values())
    monkeypatch.setattr("dimscan._inputs.prepare.open_source", lambda *_: 1 / 0)
    pd.testing.assert_frame_equal(dimscan.benchmark(runs, "cell_type", **keywords).table, first.table)


def test_averages_by_several_columns(sweep):
    comparison = sweep[1]
    expected = comparison.table.groupby(["method", "size"], sort=False)["overall"].mean()
    found = comparison.aggregate(by=["method", "size"], summaries="overall").droplevel("summary")
    pd.testing.assert_series_equal(found["mean"], expected, check_names=False)
    gains = comparison.aggregate(by=["size", "method"], relative_to=(2, "sharp"), summaries="overall")
    close(gains["mean"], expected - expected["sharp", 2])
    with pytest.raises(ValueError, match="unknown column 'beta'"):
        comparison.aggregate(by=["method", "beta"])


@pytest.mark.parametrize("x", ["size", "n_dims"])
def test_curves_show_the_averages(x, sweep):
    (ax,) = dimscan.pl.curves(sweep[1], x)
    expected = sweep[1].aggregate(by=["method", "size"], summaries="overall")
    for bars, method in zip(ax.containers, ["sharp", "blurred"], strict=True):
        close(bars.lines[0].get_xydata(), np.column_stack([[2, 3, 5], expected.loc[method, "mean"]]))
        close(np.array(bars.lines[2][0].get_segments())[..., 1], expected.loc[method, ["low", "high"]])
    assert [text.get_text() for text in ax.figure.legends[0].get_texts()] == ["sharp", "blurred"]


def test_curves_need_numbers_and_pass_over_runs_without(latent):
    rows = [{"method": "a", "beta": 1}, {"method": "a", "beta": 2}, {"method": "b"}]
    runs = pd.DataFrame([row | {"data": latent[0].copy(), "dataset": name} for row in rows for name in "pq"])
    comparison = dimscan.benchmark(runs, latent[1], chance=False)
    assert [len(ax.containers) for ax in dimscan.pl.curves(comparison, "beta", "LMS-SMI")] == [1, 1]
    for x, cause in (("dataset", "needs numbers"), ("gamma", "unknown column")):
        with pytest.raises(ValueError, match=cause):
            dimscan.pl.curves(comparison, x)


def test_factors_join_the_summaries(adata, run, tmp_path):
    adata.obs["depth"] = np.exp(adata.obsm["X_pca"][:, 4])
    names = ["cell_type", "batch", "depth"]
    expected = dimscan.score_factors(adata, names, embedding="X_pca", split_signs=True).summary()
    for factors in (names, adata.obs):
        comparison = dimscan.compare(adata, ["cell_type", "batch"], factors=factors, split_signs=True, chance=False)
        close(comparison.table.loc["X_pca", expected.index], [expected] * 2)
    pd.DataFrame(adata.obsm["X_pca"], adata.obs_names).add_prefix("z").join(adata.obs).to_csv(tmp_path / "x.csv")
    command = "score", tmp_path / "x.csv", "--labels", "cell_type", "--factors", *names, "--split-signs", "--json"
    close(pd.Series(json.loads(run(*command)[1])[0])[expected.index], expected, 1e-6)
    with pytest.raises(ValueError, match=r"unknown .* 'age'"):
        dimscan.compare(adata, "cell_type", factors=["age"])


def test_other_scores_work_wherever_summaries_do(sweep, tmp_path):
    runs, comparison = sweep
    values = np.random.default_rng(0).normal(-300, 20, len(runs))
    comparison = comparison.with_scores(runs.assign(**{"Log-likelihood $": values})[::-1])
    comparison.save(tmp_path / "all.npz")
    comparison = dimscan.concat([tmp_path / "all.npz"])
    name = "Log-likelihood $"
    close(comparison.table[name], values)
    close(comparison.to_frame().query("summary == @name")["value"], values)
    close(comparison.aggregate(by=["method", "size"], summaries=name)["mean"], values.reshape(-1, 2).mean(axis=1))
    lead = comparison.select(size=2).difference("sharp", "blurred").loc["cell_type", name]
    interval = stats.ttest_ind(values[:2], values[6:8], equal_var=False).confidence_interval()
    close(lead[["low", "high"]], interval, 1e-8)
    (rows,) = ranked(comparison, name).values()
    close([row.ranking_score.merit for row in rows], np.sort(values)[::-1])
    assert f"{values.max():.3g}" in [text.get_text() for text in dimscan.pl.leaderboard(comparison, rank_by=name).texts]
    assert dimscan.pl.methods(comparison, name)[0].get_xlim()[0] < values.min()
    assert dimscan.pl.curves(comparison, "size", name)[0].get_ylabel() == name
    assert len(dimscan.pl.classes(comparison)) == 1


def test_a_score_that_some_runs_lack(sweep):
    runs, comparison = sweep
    runs = runs.assign(other=np.arange(12.0) ** 2)
    found = comparison.with_scores(runs[1:]).aggregate(by="size", summaries="other").loc[(2, "other")]
    close(found[["low", "high"]], stats.ttest_1samp([1, 36, 49], 0).confidence_interval(), 1e-8)
    joined = dimscan.concat(
        [comparison.select(method="sharp").with_scores(runs[:6]), comparison.select(method="blurred")]
    )
    with pytest.warns(UserWarning, match="have no 'other' for some data"):
        assert joined.aggregate(summaries="other")["n_runs"].tolist() == [2, 2, 2, 0, 0, 0]


def test_joining_keeps_every_other_score(sweep):
    comparison = sweep[1]
    parts = [
        comparison.with_scores(comparison.table[[]].assign(**{name: value})) for name, value in (("a", 1), ("b", 2))
    ]
    assert dimscan.concat(parts).table[["a", "b"]].to_numpy().tolist() == [[1, 2]] * 12


def test_other_factors_are_kept_apart(h5ad, tmp_path):
    runs = pd.DataFrame({"file": h5ad, "embedding": ["X_pca", "X_umap"]})
    score = partial(dimscan.benchmark, labels="cell_type", out=tmp_path / "out", metrics="ASC")
    score(runs[:1], factors="batch")
    score(runs[:1])
    score(runs[1:], factors="cell_type")
    assert len(pd.read_csv(tmp_path / "out" / "leaderboard.csv")) == 1
    with pytest.warns(UserWarning, match="of different factors"):
        assert dimscan.concat(tmp_path / "out").table["MIG"].notna().tolist() == [True, True]


def test_the_table_of_runs_can_carry_its_scores(h5ad, tmp_path):
    text = f"file,split_signs,min_abs,method\n{h5ad},TRUE,5E-01,a\n{h5ad},FALSE,,b\nlost.h5ad,TRUE,,c"
    (tmp_path / "runs.csv").write_text(text)
    with pytest.warns(UserWarning, match="failed"):
        comparison = dimscan.benchmark(tmp_path / "runs.csv", "cell_type")
        table = pd.read_csv(tmp_path / "runs.csv").drop(columns="min_abs").assign(other=[1, 2, 3])
        assert comparison.with_scores(table).table["other"].tolist() == [1, 2]


def test_tensors_and_a_mask_for_each_seed(latent):
    tensor = pytest.importorskip("torch").tensor(latent[0])
    rows = [{"data": tensor, "method": "m", "seed": seed, "dims": np.arange(5) != seed} for seed in range(3)]
    comparison = dimscan.benchmark(pd.DataFrame(rows), latent[1])
    same_scores(comparison["m/1", "cell_type"], dimscan.score(*latent, dims=[0, 2, 3, 4]))
    assert comparison.aggregate(summaries="overall")["n_runs"].to_dict() == {("m", "overall"): 3}


def test_a_rerun_draws_only_what_is_missing_or_outdated(h5ad, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("dimscan._out.leaderboard.write_figure", lambda _, path, *others: drawn.append(path.name))
    runs = pd.DataFrame({"file": h5ad, "embedding": ["X_pca", "X_umap"]})
    counts = []
    for rows, deleted in ((1, "none"), (1, "none"), (1, "estimates.csv"), (2, "none"), (2, "none")):
        (tmp_path / "out" / deleted).unlink(missing_ok=True)
        dimscan.benchmark(runs[:rows], "cell_type", out=tmp_path / "out")
        counts.append(len(drawn))
    assert counts == [1, 1, 2, 3, 3]


def test_the_results_of_scib_metrics(adata):
    comparison = dimscan.compare(adata, ["cell_type", "batch"], chance=False)
    results = pd.DataFrame({"Total": [0.7, "Aggregate score"]}, pd.Index(["X_umap", "Metric Type"], name="Embedding"))
    for table in (results, results.rename_axis(None), results["Total"]):
        close(comparison.with_scores(table).table["Total"], [np.nan, np.nan, 0.7, 0.7])
    assert "Total" not in comparison.table


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame({"s": [1, 2]}, ["sharp/2/0", "other"]), "unknown runs: 'other'"),
        (pd.DataFrame({"method": "sharp", "size": [4], "seed": 0, "s": 1}), "unknown runs: 'sharp/4/0'"),
        (pd.DataFrame({"method": ["sharp"], "s": 1}), "fits several runs"),
        (pd.DataFrame({"s": [1, 2]}, ["sharp/2/0"] * 2), "several rows are for"),
        (pd.DataFrame({"s": ["high"]}, ["sharp/2/0"]), "'s' must hold finite numbers.*'high'"),
        (pd.DataFrame({"overall": [1]}, ["sharp/2/0"]), "would clash"),
        (pd.DataFrame({"run": ["sharp/2/0"]}), "no column of scores"),
        ({"s": 1}, "must be a data frame"),
    ],
)
def test_other_scores_that_do_not_fit(table, cause, sweep):
    with pytest.raises(ValueError, match=cause):
        sweep[1].with_scores(table)


@pytest.mark.parametrize("maker", ["ours", "DRVI's"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_benchmark_objects_and_their_files_join(maker, latent, tmp_path, request):
    x, labels = latent
    kind = (
        DiscreteDisentanglementBenchmark
        if maker == "ours"
        else request.getfixturevalue("drvi").DiscreteDisentanglementBenchmark
    )
    benchmark = kind(x, discrete_target=labels, metrics=["SPN", "ASC"])
    scores = dimscan.score(x, labels, metrics=["SPN", "ASC"])
    dimscan.concat(benchmark)
    benchmark.save(tmp_path / "old.pkl")
    joined = dimscan.concat({"object": benchmark, "file": tmp_path / "old.pkl", "new": scores})
    assert list(joined) == [(name, "cell_type") for name in ("object", "file", "new")]
    close(joined.aggregate(summaries="overall")["mean"], [scores.overall] * 3, 1e-6)
    close(joined.difference("file", "new")["difference"], np.zeros(8), 1e-6)
    assert joined.table[["n_cells", "different_cells"]].to_numpy().tolist() == [[300, False], [0, False], [300, False]]
    joined.save(tmp_path / "joined.npz")
    pd.testing.assert_frame_equal(dimscan.load(tmp_path / "joined.npz").table, joined.table)


def test_a_benchmark_file_without_scores(latent, tmp_path):
    DiscreteDisentanglementBenchmark(*latent).save(tmp_path / "empty.pkl")
    with pytest.raises(ValueError, match=r"empty\.pkl: it has no scores"):
        dimscan.concat([tmp_path / "empty.pkl"])


def test_real_runs(real_data):
    models = anndata.read_h5ad(real_data / "facs_models.h5ad")
    runs = pd.DataFrame([{"data": models, "embedding": "X_drvi_seed0", "min_abs": least} for least in (0, 0.5)])
    kept = (abs(models.obsm["X_drvi_seed0"]).max(axis=0) >= 0.5).sum()
    assert dimscan.benchmark(runs, "celltype").table["n_dims"].tolist() == [24, kept]
