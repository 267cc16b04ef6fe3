import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from matplotlib import pyplot
from scipy import sparse, stats

import dimscan
from dimscan import consistency, correlate, pl
from support import close, peak_memory

METHODS = ["pearson", "spearman"]
FORMS = {"dense": np.asarray, "csr": sparse.csr_array, "csc": sparse.csc_array}


def expected(x, y, method="pearson"):
    sides = [np.asarray(side, np.float64) if method == "pearson" else stats.rankdata(side, axis=0) for side in (x, y)]
    with np.errstate(invalid="ignore", divide="ignore"):
        table = np.corrcoef(*sides, rowvar=False)[: x.shape[1], x.shape[1] :]
    return np.where(np.outer(*((side != side[0]).any(axis=0) for side in sides)), table, 0)


def awkward(cells, seed):
    """Related float32 columns: plain, tied, with a large offset, mostly zero, of both signs, constant and empty."""
    x = np.random.default_rng(0).normal(size=(cells, 1)) + np.random.default_rng(seed).normal(size=(cells, 8))
    x[:, 1] = x[:, 1].round()
    x[:, 2] += 1e6
    x[:, 3] = np.maximum(x[:, 3] - 1, 0).round(1)
    x[:, 4] *= abs(x[:, 4]) > 1
    x[:, 5] = 0.1
    x[:, 6] = 0
    x[:, 7] = np.where(np.arange(cells) == 0, 1e7, 0.3)
    return x.astype(np.float32)


def named(x, seed=None):
    """An AnnData, whose cells a seed shuffles."""
    order = np.arange(x.shape[0]) if seed is None else np.random.default_rng(seed).permutation(x.shape[0])
    return anndata.AnnData(x[order], obs=pd.DataFrame(index=[f"cell-{i}" for i in order]))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("other_form", FORMS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cells", [3, 30_001])
def test_agrees_with_numpy_and_scipy(cells, form, other_form, method):
    x = awkward(cells, 1)[:, 1:]
    y = awkward(cells, 2)
    first = FORMS[form](x.copy())
    second = FORMS[other_form](y.copy())
    table = expected(x, y, method)
    found = correlate(first, second, method=method).table
    close(found, table, 1e-9)
    assert (found.iloc[:, 5:7] == 0).all(axis=None)
    close(correlate(second, first, method=method).table, table.T, 1e-9)
    close(sparse.csr_array(first).toarray(), x, 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("other_form", FORMS)
@pytest.mark.parametrize("form", ["dense", "csr"])
def test_cells_are_matched_by_name(form, other_form, method):
    x = awkward(500, 1)[:, :4]
    y = awkward(500, 2)[:, :5]
    first = named(FORMS[form](x), 1)
    second = named(FORMS[other_form](y), 2)
    close(correlate(first, second, method=method).table, expected(x, y, method), 1e-9)
    close(correlate(second, first, method=method).table, expected(y, x, method), 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_sparse_matrix_without_values(method):
    empty = sparse.csr_array((50, 3))
    for other in (empty, awkward(50, 1)[:, :3]):
        close(correlate(empty, other, method=method).table, np.zeros((3, 3)), 0)


def test_match_on_position_overrules_the_names():
    x = awkward(50, 1)
    shuffled = named(x, 1)
    close(correlate(named(x), shuffled, match_on="position").table, expected(x, shuffled.X), 1e-9)


def test_files_whose_chunks_differ(tmp_path):
    x = awkward(150_000, 1)[:, [0, 1, 2, 3, 7]]
    y = awkward(150_000, 2)[:, :4]
    np.save(tmp_path / "x.npy", x)
    stored = zarr.create_array(tmp_path / "y.zarr", data=y, chunks=(70_001, 4))
    close(correlate(tmp_path / "x.npy", stored).table, expected(x, y), 1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scale", [1e200, 1e-200, 1e-310])
def test_huge_and_tiny_values(scale, form):
    x = awkward(200, 1)[:, [0, 1, 3]].astype(np.float64)
    close(correlate(FORMS[form](x * scale), x).table, expected(x, x), 1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_a_table_whose_columns_differ_in_type(method):
    x = awkward(200, 1)
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1].astype(np.int64), "c": x[:, 3] > 0, "d": x[:, 4].astype("f2")})
    close(correlate(frame, x, method=method).table, expected(frame.to_numpy(float), x, method), 1e-9)


def test_whole_numbers_in_a_dimension_are_not_cell_names():
    rng = np.random.default_rng(0)
    first, second = (pd.DataFrame({"z1": 7 * rng.permutation(50), "z2": rng.permutation(50)}) for _ in range(2))
    close(correlate(first, second).table, expected(first.to_numpy(), second.to_numpy()))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", ["dense", "csr"])
def test_a_memory_limit_holds_and_changes_nothing(form, method, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 90)).astype(np.float32).clip(0)
    genes = sparse.random_array((len(x), 400), density=0.02, format="csr", dtype=np.float32, random_state=rng)
    named(genes, 1).write_h5ad(tmp_path / "genes.h5ad")
    data = named(FORMS[form](x))
    found, peak = peak_memory(lambda: correlate(data, tmp_path / "genes.h5ad", method=method, max_memory="20MB"))
    assert peak < 20e6
    close(found.table, correlate(x, genes, method=method).table)
    with pytest.raises(ValueError, match=r"needs at least .*MB of memory"):
        correlate(x, genes, method=method, max_memory="1MB")


@pytest.mark.parametrize("method", METHODS)
def test_sparse_matrices_stay_sparse(method):
    rng = np.random.default_rng(0)
    genes = sparse.random_array((100_000, 300), density=0.002, format="csr", random_state=rng)
    for first in (genes, rng.normal(size=(100_000, 2))):
        _, peak = peak_memory(lambda first=first: correlate(first, genes, method=method))
        assert peak < 100_000 * 300


def test_keys_choose_the_values_of_each_side(adata, h5ad):
    found = correlate(adata, h5ad, embedding="X_pca", dims=[3, 1], other_layer="noisy", other_dims=["gene5", "gene0"])
    assert (found.table.index.tolist(), found.table.columns.tolist()) == (["dim_3", "dim_1"], ["gene5", "gene0"])
    close(found.table, expected(adata.obsm["X_pca"][:, [3, 1]], adata.layers["noisy"][:, [5, 0]]))
    found = correlate(adata, adata, layer="noisy", other_embedding="X_umap")
    close(found.table, expected(adata.layers["noisy"], adata.obsm["X_umap"]))


def test_matches_are_one_to_one_by_absolute_r():
    """Both of the first two dimensions are closest to `dim_0`, and the weaker must make do with `dim_2`."""
    a, b, c = np.linalg.qr(np.random.default_rng(0).normal(size=(100, 4)) * [0, 1, 1, 1] + [1, 0, 0, 0])[0].T[1:]
    found = correlate(np.c_[0.8 * a + 0.6 * b, -a], np.c_[a, c, b])
    assert found.matches()["other"].to_dict() == {"dim_0": "dim_2", "dim_1": "dim_0"}
    close(found.matches()["r"], [0.6, -1])
    close(found.mcc, 0.8)
    assert found.top(2).loc["dim_0", "other"].to_dict() == {1: "dim_0", 2: "dim_2"}
    close(found.top(1)["r"], [0.8, -1])
    assert len(found.top(10)) == 6
    assert "2 x 3 dimensions, 100 cells, Pearson, MCC 0.800" in repr(pickle.loads(pickle.dumps(found)))


def test_a_constant_dimension_lowers_the_mcc(latent):
    x = latent[0] * [1, 1, 1, 1, 0]
    close(correlate(x, x).mcc, 0.8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cells: cells[:290], "same cells, but 10 of 300 cells have no row in other, such as 'cell-290'"),
        (lambda cells: named(np.ones((310, 2))), "same cells, but 10 of the 310 cells of other have no row in data"),
        (lambda cells: pd.DataFrame(cells.X, "x" + cells.obs_names), "300 of 300 cells have no row in other"),
        (lambda cells: cells.X[:290], "same cells, but lengths differ: .* 300 rows but 290 are in other"),
        (lambda cells: {"a": 1}, "^other: "),
    ],
)
def test_other_cells_are_refused(change, message, adata):
    with pytest.raises(ValueError, match=message):
        correlate(adata, change(adata))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"embedding": "X_no"}, "^data: unknown embedding 'X_no'; available: 'X_pca'"),
        ({"other_embedding": "X_no"}, "^other: unknown embedding 'X_no'"),
        ({"other_dims": ["CD4"]}, "^other: unknown dimension 'CD4'"),
        ({"other_layer": 3}, "^other: layer must be a key"),
        ({"method": "kendall"}, "unknown method 'kendall'; available: 'pearson', 'spearman'"),
    ],
)
def test_unknown_keys_are_refused(keywords, message, adata):
    with pytest.raises(ValueError, match=message):
        correlate(adata, adata, **keywords)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused(value, word, form, method, latent):
    x = latent[0]
    spoilt = x.copy()
    spoilt[7, 2] = value
    for side, sides in (("data", (FORMS[form](spoilt), x)), ("other", (x, FORMS[form](spoilt)))):
        with pytest.raises(ValueError, match=rf"^{side}: dimension 'dim_2' \(column 2\) holds {word} in row 7"):
            correlate(*sides, method=method)


@pytest.mark.parametrize("method", METHODS)
def test_consistency_has_the_mcc_of_each_two_runs(method):
    runs = {seed: named(awkward(200, seed)[:, : 2 + seed], seed) for seed in (1, 2, 3)}
    table = consistency(runs, method=method)
    assert table.index.tolist() == table.columns.tolist() == [1, 2, 3]
    close(table, [[correlate(first, second, method=method).mcc for second in runs.values()] for first in runs.values()])


def test_consistency_names_runs_as_compare_does(adata, h5ad, tmp_path):
    adata.write_h5ad(tmp_path / "again.h5ad")
    files = [h5ad, tmp_path / "again.h5ad"]
    for data, keys in ((adata, None), (files, "X_pca"), (files, ["X_pca", "X_umap"])):
        compared = dimscan.compare(data, "cell_type", embeddings=keys, chance=False).table.index.get_level_values(0)
        assert sorted(consistency(data, embeddings=keys).index) == sorted(compared)


def test_consistency_names_the_run_that_is_at_fault(latent):
    x = latent[0]
    with pytest.raises(ValueError, match="at least two runs, but was given 'a'"):
        consistency({"a": x})
    with pytest.raises(ValueError, match=r"^c: dimension 'dim_0' .* holds NaN"):
        consistency({"a": x, "b": x, "c": x * np.nan})
    with pytest.raises(ValueError, match="a and c must have the same cells"):
        consistency({"a": x, "b": x, "c": x[1:]})
    with pytest.raises(ValueError, match="a and c have no names to match by, and a and b list the same cells in"):
        consistency({"a": named(x), "b": named(x, 1), "c": x})


@pytest.mark.parametrize(("model", "mcc"), [("drvi", 0.739), ("scvi", 0.398)])
def test_real_seeds(model, mcc, real_data):
    table = consistency(real_data / "facs_models.h5ad", embeddings=[f"X_{model}_seed{seed}" for seed in (0, 1)])
    assert round(table.iloc[0, 1], 3) == mcc


@pytest.fixture
def draw():
    def draw(found, **keywords):
        """(the values, the names of the rows, those of the columns)"""
        ax = pl.correlations(found, **keywords)
        ax.figure.canvas.draw()  # raises if a name is read as mathtext
        names = ([label.get_text() for label in labels] for labels in (ax.get_yticklabels(), ax.get_xticklabels()))
        return ax.images[0].get_array(), *names

    yield draw
    pyplot.close("all")


def test_the_figure_has_the_matches_on_its_diagonal(draw, adata):
    adata.obsm["$\\bad{$"] = adata.obsm["X_pca"]
    found = correlate(adata, adata, other_embedding="$\\bad{$")
    values, rows, columns = draw(found)
    close(values, found.table.loc[columns, rows].T)
    close(np.diag(values), found.matches()["r"].sort_values(key=abs, ascending=False))


def test_the_figure_of_many_genes_has_each_dimensions_strongest(draw, latent):
    found = correlate(latent[0], np.random.default_rng(0).normal(size=(300, 500)))
    values, rows, columns = draw(found, n_top=2)
    close(values, found.table.loc[rows, columns])
    assert set(columns) == set(found.top(2)["other"])
    assert draw(found, max_dims=4)[0].shape == (4, 4)


def test_the_figure_of_consistency(draw, latent):
    x = latent[0]
    table = consistency({"$\\bad{$": x, "b": x**3, "c": abs(x)})
    values, rows, _ = draw(table, ax=pyplot.subplots()[1])
    close(values, table)
    assert rows == table.index.tolist()
    with pytest.raises(ValueError, match="takes the result of correlate, or"):
        pl.correlations(correlate(x, -x).table)
