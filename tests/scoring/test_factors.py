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
            spearman = np.nan if name == "discrete" else stats.spearmanr(column, y).statistic
            close(found["Spearman"][name].iloc[j], spearman, 1e-9)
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
    assert [found._rivals(0), found._rivals(1)] == [["type"], []]


def test_a_tiny_class_is_not_named_for_its_luck(latent):
    labels = latent[1].astype(str)
    labels[latent[0][:, 0].argmax()] = "rare"
    assert dimscan.score_factors(latent[0], labels).dimensions()["class"].iloc[0] == "type_0"


def test_a_second_embedding_is_refused(run):
    with pytest.raises(SystemExit):
        run("factors", "x.h5ad", "--factor", "k", "--embedding", "a", "--embedding", "b")


def test_of_two_classes_the_higher_is_named(latent):
    about = dimscan.score_factors(latent[0][:, :2], latent[1] == "type_1").dimensions()
    assert about[["class", "direction"]].to_numpy().tolist() == [[False, "+"]] * 2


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
    assert set(found.dimensions()["class"]) == {"type_0"}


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
    for path in (tmp_path / "factors.npz", FIXTURES / "factors_v2.npz"):
        same_factors(dimscan.load(path), found)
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
