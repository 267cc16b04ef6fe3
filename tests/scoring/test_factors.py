import json

import anndata
import numpy as np
import pandas as pd
import polars
import pytest
from matplotlib import pyplot
from scipy import sparse, stats
from sklearn.metrics import mutual_info_score, roc_auc_score

import dimscan
from support import FIXTURES, close, same_factors


@pytest.fixture
def table(latent):
    (x, labels), rng = latent, np.random.default_rng(0)
    depth = np.exp(7 + x[:, 4] / 2 + rng.normal(size=len(x)) / 10).round().astype(int)
    return pd.DataFrame({"type": labels, "depth": depth, "mito": rng.random(len(x)), "batch": np.arange(len(x)) % 3})


def awkward(origin):
    rng, n = np.random.default_rng(1), 3000
    codes, y = rng.integers(6, size=n), rng.normal(size=n)
    columns = [y + codes, (y + codes).round(), np.maximum(y - 1.5, 0), np.where(np.arange(n) < 2, -origin, y)]
    factors = {"discrete": np.where(rng.random(n) < 0.1, np.nan, codes), "smooth": np.exp(y) + origin}
    factors |= {"tied": np.where(rng.random(n) < 0.1, np.inf, y.round(1)), "mostly zero": np.maximum(y - 1, 0)}
    return np.column_stack(columns) + origin, pd.DataFrame(factors)


@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_agrees_with_scipy_numpy_and_scikit_learn(origin, layout):
    x, factors = awkward(origin)
    found = dimscan.score_factors(layout(x), factors)
    for name, values in factors.items():
        known = np.isfinite(values).to_numpy()
        y = values[known].to_numpy()
        assert found.factors.loc[name, ["n_cells", "n_missing"]].tolist() == [known.sum(), (~known).sum()]
        levels = y if name == "discrete" else (2 * stats.rankdata(y) - 1) * 20 // (2 * len(y))
        for j, column in enumerate(x[known].T):
            bins = np.digitize(column, np.histogram(column, 20)[1][:-1])
            close(found["MI"][name].iloc[j], mutual_info_score(bins, levels) / mutual_info_score(levels, levels), 1e-9)
            fitted = pd.Series(column - origin).groupby(y).transform("mean") if name == "discrete" else y
            close(found["R2"][name].iloc[j], np.corrcoef(column, fitted)[0, 1] ** 2, 1e-9)
            close(found["Spearman"][name].iloc[j], stats.spearmanr(column, y).statistic, 1e-9)
    np.testing.assert_allclose(found.dimensions()["sd"], x.std(axis=0), 1e-9)
    close(found.dimensions()["max_abs"], abs(x).max(axis=0))


def test_dimensions_say_what_each_is_about(latent, table):
    x = np.column_stack([latent[0], -table["mito"], np.full(300, 7.0)])
    found = dimscan.score_factors(x, table)
    about = found.dimensions()
    assert about["factor"].tolist() == [*["type"] * 4, "depth", "mito", None]
    assert about["class"].tolist() == ["type_0", "type_1", "type_2", "type_3", None, None, None]
    assert about["direction"].tolist() == ["+", "-", "+", "-", "+", "-", None]
    assert about.iloc[-1][["explained", "sd", "max_abs"]].tolist() == [0, 0, 7]
    assert not any(found[name].iloc[-1].any() for name in ("MI", "R2", "Spearman"))
    leads = [abs(2 * roc_auc_score(latent[1] == name, x[:, 1]) - 1) for name in latent[1].cat.categories]
    assert np.argmax(leads) == 1
    assert found.factors["kind"].tolist() == ["discrete", "continuous", "continuous", "discrete"]


def test_a_close_second_factor_is_named(latent):
    x, labels = latent
    found = dimscan.score_factors(x[:, ::4], {"type": labels, "echo": -x[:, 0], "noise": x[::-1, 4]})
    assert [found._rivals(0), found._rivals(1)] == [["type (confounded)"], []]


def test_a_tiny_class_is_not_named_for_its_luck(latent):
    labels = latent[1].astype(str)
    labels[latent[0][:, 0].argmax()] = "rare"
    assert dimscan.score_factors(latent[0], labels).dimensions()["class"].iloc[0] == "type_0"


def test_a_second_embedding_is_refused(run):
    with pytest.raises(SystemExit):
        run("factors", "x.h5ad", "--factor", "k", "--embedding", "a", "--embedding", "b")


def test_of_two_classes_the_higher_is_named(latent):
    about = dimscan.score_factors(latent[0][:, [1, 1]] * [1, -1], latent[1] == "type_1").dimensions()
    assert about[["class", "direction"]].to_numpy().tolist() == [[False, "+"], [True, "+"]]


def test_summaries_of_a_perfect_embedding():
    grid = np.indices((4, 5)).reshape(2, -1).T.repeat(3, axis=0)
    close(dimscan.score_factors(grid, grid).summary(), [1, 1, 1])
    close(dimscan.score_factors(grid[:, :1], grid[:, :1]).summary(), [np.nan] * 3)
    close(dimscan.score_factors(np.column_stack([grid, 0 * grid]), grid).summary()["modularity"], 0.5)


@pytest.mark.parametrize(
    ("values", "keywords", "kind"),
    [
        (np.arange(300) % 100, {}, "discrete"),
        (np.arange(300) % 101, {}, "continuous"),
        (np.where(np.arange(300) % 7, np.arange(300) % 5, np.nan), {}, "discrete"),
        (np.where(np.arange(300) < 60, np.arange(300), np.nan), {}, "continuous"),
        (np.arange(300) % 3 / 2, {}, "continuous"),
        (np.arange(300) % 3 / 2, {"discrete": "F"}, "discrete"),
        (np.arange(300) % 3, {"continuous": ["f"]}, "continuous"),
        (np.arange(300) % 2 == 0, {}, "discrete"),
        (pd.Categorical(np.arange(300) % 120), {}, "discrete"),
        (pd.Categorical(np.arange(300) % 120), {"continuous": "f"}, "continuous"),
        ((np.arange(300) % 3).astype(str), {}, "discrete"),
        ([None, *np.arange(299) / 7], {}, "continuous"),
        (pd.array([None, *range(299)], "Int64"), {}, "continuous"),
    ],
)
def test_kinds(values, keywords, kind, latent):
    found = dimscan.score_factors(latent[0], {"f": values}, **keywords)
    plain = pd.Series(values).astype(float) if kind == "continuous" else values
    assert found.factors.loc["f", "kind"] == kind
    close(found["R2"]["f"], dimscan.reference.factor_tables(latent[0], plain, kind == "continuous")["R2"])


def test_large_integers_keep_their_differences(latent, table):
    same_factors(*(dimscan.score_factors(latent[0], table["depth"] + origin) for origin in (2**62, 0)))


@pytest.mark.parametrize(
    ("factors", "keywords", "cause"),
    [
        ({"f": np.full(300, 0.5)}, {}, "factor 'f': it is constant"),
        ({"f": ["a"] * 300}, {}, "factor 'f': it is constant"),
        ({"f": np.full(300, np.nan)}, {}, "factor 'f': no cell"),
        ({"f": [f"cell {i}" for i in range(300)]}, {}, "300 classes among 300 cells"),
        ({"f": ["a", "b"] * 150}, {"continuous": "f"}, "not all numbers: it holds 'a'"),
        ({"f": np.arange(300)}, {"continuous": "f", "discrete": "f"}, "cannot be both"),
        ({"f": np.arange(300)}, {"continuous": "g"}, "unknown factor 'g'"),
        ({"f": np.arange(299)}, {}, "lengths differ"),
        ({"f": np.arange(600).reshape(300, 2) % 3 > 0}, {}, "overlap"),
        (pd.DataFrame(np.ones((300, 2)), columns=["f", "f"]), {}, "several factors are named 'f'"),
        ([], {}, "from 1 to 1,000 factors"),
        (np.zeros((5, 3000)), {}, "from 1 to 1,000 factors"),
        ({"f": np.arange(300)}, {"n_bins": [3, 4]}, "one per dimension"),
    ],
)
def test_refusals(factors, keywords, cause, latent):
    with pytest.raises(ValueError, match=cause):
        dimscan.score_factors(latent[0], factors, **keywords)


def test_nan_matters_only_in_cells_that_have_a_factor(latent, table):
    x = latent[0].copy()
    x[0, 2] = np.nan
    with pytest.raises(ValueError, match=r"'dim_2' .* holds NaN"):
        dimscan.score_factors(x, table)
    expected = dimscan.score_factors(x[1:], table[1:].reset_index(drop=True))
    same_factors(dimscan.score_factors(x, table, cells=np.arange(300) > 0), expected)
    close(dimscan.score_factors(x, table[1:].reindex(table.index))["MI"], expected["MI"])


def test_small_classes_are_pooled_and_ignored_ones_left_out(latent):
    x, labels = latent[0], latent[1].astype(str)
    pooled = labels.replace({"type_2": "type_3", "type_1": None})
    found = dimscan.score_factors(x, labels, ignore_labels="type_1", min_cells=100)
    close(found["R2"], dimscan.score_factors(x, pooled)["R2"])
    assert set(found.dimensions()["class"].dropna()) == {"type_0"}


def test_every_route_gives_the_same(latent, table, tmp_path):
    x, names = np.maximum(latent[0], 0).astype(float), [f"cell-{i}" for i in range(300)]
    table.loc[::9, "mito"] = np.nan
    expected, keys, dims = dimscan.score_factors(x, table), list(table), [f"dim_{j}" for j in range(5)]
    obs = table.set_axis(names)
    adata = anndata.AnnData(sparse.csr_matrix(x), obs, pd.DataFrame(index=dims), obsm={"z": x})
    adata.write_h5ad(tmp_path / "x.h5ad")
    adata.write_zarr(tmp_path / "x.zarr")
    whole = pd.DataFrame(x, names, dims).join(obs)
    whole.to_parquet(tmp_path / "x.parquet")
    whole.to_csv(tmp_path / "x.csv", sep=";", decimal=",")
    obs[::-1].to_csv(tmp_path / "cells.csv", na_rep="NA")
    for data in (adata, whole, *(tmp_path / f"x.{suffix}" for suffix in ("h5ad", "zarr", "parquet", "csv"))):
        same_factors(dimscan.score_factors(data, keys, max_memory="60MB"), expected)
    same_factors(dimscan.score_factors(adata, keys, embedding="z", metadata=tmp_path / "cells.csv"), expected)
    same_factors(dimscan.score_factors(adata, obs[::-1]), expected)
    same_factors(dimscan.score_factors(x, polars.from_pandas(table)), expected)


@pytest.mark.parametrize(
    ("last", "cause"), [("failed", "it holds 'failed'"), ('"1,234"', "comma may mark"), ("1.234", "point may mark")]
)
def test_doubtful_numbers_in_a_text_file(last, cause, latent, tmp_path):
    (path := tmp_path / "cells.csv").write_text("\n".join(["depth", *map(str, np.arange(299) % 120), last]))
    with pytest.raises(ValueError, match=cause):
        dimscan.score_factors(latent[0], "depth", metadata=path)


def test_a_continuous_label_points_here(latent):
    with pytest.raises(ValueError, match=r"score_factors \(dimscan factors\)"):
        dimscan.score(latent[0], latent[0][:, 0])


def test_saving(latent, table, tmp_path):
    found = dimscan.score_factors(latent[0], table)
    found.save(tmp_path / "factors.npz")
    without_trend = dimscan.score_factors(latent[0], table.astype({"batch": "category"}))  # as 0.2.0 read it
    for path, expected in ((tmp_path / "factors.npz", found), (FIXTURES / "factors_v2.npz", without_trend)):
        same_factors(dimscan.load(path), expected)
        assert dimscan.load(path).parameters == found.parameters


def test_the_plot_groups_the_dimensions(latent, table):
    found = dimscan.score_factors(latent[0][:, ::-1], table.rename(columns={"depth": "$\\bad{$"}))
    ax = dimscan.pl.factors(found, max_dims=3)
    ax.figure.canvas.draw()
    rows = {text.get_text(): int(text.get_position()[1]) for text in ax.texts if text.get_position()[0] < 0}
    assert rows == {"type": 0, "dim_4": 0, "dim_3": 1, "$\\bad{$": 2, "dim_0": 2}
    widths = np.array([bar.get_width() for bar in ax.patches])
    close(widths / widths[0], found.dimensions()["sd"].iloc[[4, 3, 0]] / found.dimensions()["sd"].iloc[4])
    pyplot.close("all")


def test_the_command(run, latent, table, tmp_path):
    pd.DataFrame(latent[0]).add_prefix("z").join(table).to_parquet(path := tmp_path / "t.parquet")
    expected, command = dimscan.score_factors(path, list(table)), ("factors", path, "--factor", *table)
    status, out, _ = run(*command, "--out", tmp_path / "out")
    assert (status, [line.split()[1:3] for line in out.splitlines() if line.startswith("z4")]) == (0, [["depth", "+"]])
    same_factors(dimscan.load(tmp_path / "out" / "factors.npz"), expected)
    close(pd.read_csv(tmp_path / "out" / "R2.csv", index_col=0), expected["R2"])
    printed = json.loads(run(*command, "--json")[1], parse_constant=pytest.fail)
    close(pd.DataFrame([row["tables"]["Spearman"] for row in printed["dimensions"]]), expected["Spearman"])
    assert printed["summary"] == expected.summary().to_dict()


def from_a_file(values, folder, x, **keywords):
    pd.Series(np.resize(values, len(x)), name="f").to_csv(folder / "cells.csv", index=False)
    return dimscan.score_factors(x, "f", metadata=folder / "cells.csv", **keywords)


@pytest.mark.parametrize(
    ("texts", "values", "keywords"),
    [
        (["0.0", "1.0", "inf", "2.0", "-Inf"], [0, 1, np.nan, 2, np.nan], {}),
        (["0", "1", "1.0"], [0, 1, 1], {}),
        (["1", "2", "3a", "Inf"], [1, 2, 3, np.nan], {}),
        (["Inf", "naive", "memory"], [1, 2, 3], {}),
        (["1" + "0" * 20, "1" + "0" * 19 + "1"], [0, 1], {}),
        (["0", "0.5", "10", "NULL"], [0, 0.5, 10, np.nan], {"ignore_labels": ["NULL", 0]}),
        (["1.1", "1.10", "1.2"], [1, 2, 3], {"discrete": "f"}),
    ],
)
@pytest.mark.filterwarnings("ignore:ignore_labels names")
def test_numbers_in_a_text_file_count_as_numbers(texts, values, keywords, latent, tmp_path):
    found = from_a_file(texts, tmp_path, latent[0], **keywords)
    expected = dimscan.score_factors(latent[0], {"f": np.resize(values, 300)})
    pd.testing.assert_frame_equal(found.factors, expected.factors)
    close(found["R2"], expected["R2"])


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["1.1", "1.10", "1.2"], "'1.1', '1.10', which may be numbers or the names"),
        (["0", "1,0", "1,1", "2"], "which may be numbers or the names"),
        (["0", "0.5", "10", "#DIV/0!"], "it holds '#DIV/0!'.*ignore_labels"),
    ],
)
def test_what_may_be_classes_or_numbers_is_refused(texts, cause, latent, tmp_path):
    with pytest.raises(ValueError, match=cause):
        from_a_file(texts, tmp_path, latent[0])


@pytest.mark.parametrize(
    ("values", "advice"),
    [(np.arange(3000) % 120, "discrete="), ((np.arange(3000) % 120 / 8).astype(str), "continuous=")],
)
def test_a_doubtful_kind_is_pointed_out(values, advice):
    with pytest.warns(UserWarning, match=advice):
        dimscan.score_factors(np.arange(3000.0)[:, None], {"f": values})


@pytest.mark.parametrize("origin", [pd.Timestamp("2020-01-01"), pd.Timestamp("2020-01-01", tz="UTC"), pd.Timedelta(0)])
def test_times_are_numbers(origin, latent, tmp_path):
    days = pd.DataFrame({"many": [np.nan, *range(299)], "few": np.arange(300) % 3})
    times = days.apply(lambda own: origin + pd.to_timedelta(own, "D"))
    times.to_parquet(tmp_path / "cells.parquet")
    expected = dimscan.score_factors(latent[0], days)["R2"]
    close(dimscan.score_factors(latent[0], times)["R2"], expected)
    close(dimscan.score_factors(latent[0], list(days), metadata=tmp_path / "cells.parquet")["R2"], expected)


@pytest.mark.parametrize("dtype", ["boolean", object])
def test_flags_with_gaps_can_be_continuous(dtype, latent):
    flags = pd.Series([True, False, None] * 100, dtype=dtype, name="f")
    numbers = pd.Series([1, 0, np.nan] * 100, name="f")
    same_factors(*(dimscan.score_factors(latent[0], own, continuous="f") for own in (flags, numbers)))


def test_a_transient_programme_has_no_direction():
    time = np.random.default_rng(0).random(2000)
    found = dimscan.score_factors(np.column_stack([-abs(time - 0.5), -abs(time - 0.1)]), {"time": time})
    assert found.dimensions()["direction"].tolist() == [None, "-"]
    assert "rises and falls with it" in [text.get_text() for text in dimscan.pl.factors(found).texts]
    pyplot.close("all")


@pytest.mark.parametrize("known", [21, 40, 100])
def test_a_factor_of_few_cells_claims_no_noise(known):
    rng = np.random.default_rng(0)
    x, batch = rng.normal(size=(5000, 50)), np.arange(5000) % 2
    x[:, 0] += batch
    sparse_factor = np.where(np.arange(5000) < known, x[:, 1], np.nan)
    found = dimscan.score_factors(x, {"batch": batch, "few": sparse_factor})
    groups = {factor.name: dims.tolist() for factor, dims in found._grouped() if factor}
    assert groups == {"batch": [0]} | ({"few": [1]} if known > 21 else {})


def test_the_marker_of_a_rare_class_is_about_it():
    x, cell = np.random.default_rng(0).normal(size=(5000, 2)), np.arange(5000)
    x[:100, 0] += 20
    x[:, 0] += 0.6 * (cell % 3 == 0)
    found = dimscan.score_factors(x, {"batch": cell % 3, "type": np.where(cell < 100, "rare", cell % 2)})
    assert found["explained"].iloc[0].max() < 0.1
    assert found.dimensions().iloc[0][["factor", "class", "direction"]].tolist() == ["type", "rare", "+"]
    assert [(factor and factor.name, dims.tolist()) for factor, dims in found._grouped()] == [
        ("type", [0]),
        (None, [1]),
    ]


def test_names_stay_apart_in_given_axes(latent, table):
    figure, ax = pyplot.subplots(figsize=(4.5, 4))
    dimscan.pl.factors(dimscan.score_factors(latent[0], table), ax=ax)
    figure.canvas.draw()
    title, name = (next(text for text in ax.texts[::-1] if text.get_text() == own) for own in ("depth", "dim_4"))
    assert title.get_window_extent().x1 < name.get_window_extent().x0
    pyplot.close("all")


def test_out_must_be_a_folder(run, h5ad):
    status, _, err = run("factors", h5ad, "--factor", "cell_type", "--out", h5ad)
    assert (status, "--out must name a folder" in err) == (1, True)
