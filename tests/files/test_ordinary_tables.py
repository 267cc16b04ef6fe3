"""Tables that hold more than dimensions and one label column."""

import anndata
import numpy as np
import pandas as pd
import pytest

import dimscan
from support import close, same_factors, same_scores

N = 400
X, TYPES = dimscan.datasets.simulate(N, 4, 3)
X = X.astype(float).round(6)
CELLS = pd.Index([f"cell{i}x" for i in range(N)], name="cell")
RNG = np.random.default_rng(0)
DATES = pd.Series(pd.Timestamp("2020-11-01") + pd.to_timedelta((60 * abs(X[:, 0])).round(), "D"))
EXPECTED = dimscan.score(X, TYPES)


def table(names=("z1", "z2", "z3", "z4"), **more):
    return pd.DataFrame(X, CELLS, list(names)).assign(type=TYPES.array, **more)


@pytest.fixture(params=["frame", "csv", "parquet"])
def saved(request, tmp_path):
    def saved(frame):
        if request.param == "frame":
            return frame
        path = tmp_path / f"table.{request.param}"
        getattr(frame.rename(columns=str), f"to_{request.param}")(path)
        return path

    return saved


@pytest.mark.parametrize("names", [range(4), ["Sst", "Vip", "Gad", "Lyz"]])
def test_text_and_dates_are_not_dimensions(names, saved):
    more = {"batch": RNG.choice(["a", "b"], N), "donor": pd.Categorical(["d1", None] * 200), "date": DATES.array}
    for embedding in (None, ""):
        same_scores(dimscan.score(saved(table(names, **more)), "type", embedding=embedding), EXPECTED)


@pytest.mark.parametrize(
    ("name", "values"),
    [("z5", "failed"), ("Lyz", [f"{i + 1},234.5" for i in range(N)]), ("Lyz", ["1 234", "2 345"] * 200)],
)
def test_a_dimension_that_turned_into_text_is_not_dropped(name, values, saved):
    with pytest.raises(ValueError, match=f"{name}' is not numeric"):
        dimscan.score(saved(table(**{name: values})), "type")


@pytest.mark.parametrize(
    ("names", "prefix"),
    [(["UMAP_1", "UMAP_2", "percent.mt", "S.Score"], "UMAP_"), (["Th1", "Th2", "Treg", "NK"], "Th")],
)
def test_covariates_beside_numbered_columns(names, prefix, saved):
    data = saved(table(names, **{f"score {letter}": X[:, 0] for letter in "abcdefgh"}))
    with pytest.raises(ValueError, match=f"{names[2]}.*To score all columns.*--embedding ''.*--embedding {prefix}"):
        dimscan.score(data, "type")
    assert [dimscan.score(data, "type", embedding=key).n_dims for key in (prefix, "")] == [2, 12]


def test_whole_numbers_beside_decimals_and_labels(saved):
    with pytest.raises(ValueError, match="'cluster' of whole numbers"):
        dimscan.score(saved(table("abcd", cluster=np.arange(N) % 5)), "type")


@pytest.mark.parametrize("header", ["cell", "well", None])
@pytest.mark.parametrize("programmes", [[1, 2, 4, 7], [7, 0, 12, 3]])
def test_a_header_of_numbers(header, programmes, tmp_path):
    pd.DataFrame(X, CELLS.rename(header), programmes).to_csv(tmp_path / "t.csv", index=header is not None)
    scores = dimscan.score(tmp_path / "t.csv", TYPES)
    same_scores(scores, EXPECTED)
    assert scores.dims.tolist() == list(map(str, programmes))


def test_a_first_row_of_zeros_is_no_header(tmp_path):
    np.savetxt(tmp_path / "t.txt", np.vstack([np.zeros(4), X[1:]]), "%g")
    assert dimscan.score(tmp_path / "t.txt", TYPES).n_cells == N


@pytest.mark.parametrize("totals", ["Total,1.5,2,3,4,", ",1.5,2,3,4,Grand Total\n,,,,,"])
def test_a_row_of_totals_is_no_cell(totals, tmp_path):
    (tmp_path / "t.csv").write_text(table().to_csv() + totals)
    scores = dimscan.score(tmp_path / "t.csv", "type")
    same_scores(scores, EXPECTED)
    assert scores.n_unlabelled == 0


def test_a_class_named_total_keeps_its_last_cell(tmp_path):
    pd.DataFrame({"z": X[:, 0], "type": ["Part", "Total"] * 200}).to_csv(tmp_path / "t.csv", index=False)
    assert dimscan.score(tmp_path / "t.csv", "type").sizes.tolist() == [200, 200]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%d-%b-%y",
        "%B %d, %Y",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates_in_text_are_dates(form, saved):
    dates = DATES.mask(np.arange(N) == 3)
    metadata = saved(pd.DataFrame({"date": dates.dt.strftime(form)}))
    scores = dimscan.score_factors(X, "date", metadata=metadata, match_on="position")
    same_factors(scores, dimscan.score_factors(X, {"date": dates}))
    assert scores.factors["kind"].tolist() == ["continuous"]


def test_dates_that_are_unclear_or_few():
    either_way = [f"{i % 12 + 1}/{i // 12 % 12 + 1}/2021" for i in range(N)]
    with pytest.raises(ValueError, match="the day or the month may come first"):
        dimscan.score_factors(X, {"date": either_way})
    with pytest.raises(ValueError, match=r"not all dates.*'unknown'.*ignore_labels"):
        dimscan.score_factors(X, {"date": ["unknown", *DATES[1:].dt.strftime("%Y-%m-%d")]})
    assert dimscan.score_factors(X, {"date": either_way[:4] * 100}).factors["kind"].tolist() == ["discrete"]


@pytest.mark.parametrize("spell", ["{}%".format, lambda value: f"{value} %".replace(".", ",")])
def test_percentages_in_text_are_numbers(spell, saved):
    mito = (3 * abs(X[:, 1])).round(1)
    metadata = saved(pd.DataFrame({"mito": map(spell, mito), "dose": ["5%", "10%"] * 200}))
    scores = dimscan.score_factors(X, ["mito", "dose"], metadata=metadata, match_on="position")
    close(scores["R2"], dimscan.score_factors(X, {"mito": mito, "dose": [5, 10] * 200})["R2"])
    assert scores.factors["kind"].tolist() == ["continuous", "discrete"]


def test_counts_with_spaces_between_the_thousands_are_not_classes():
    with pytest.raises(ValueError, match="marks between the thousands"):
        dimscan.score_factors(X, {"n_counts": [f"3 {100 + i % 150}" for i in range(N)]})


def test_columns_come_from_the_metadata_and_then_from_the_data(saved):
    obs = pd.DataFrame({"donor": RNG.choice(["a", "b"], N), "type": "stale"}, CELLS)
    adata, metadata = anndata.AnnData(X, obs), saved(table()[["type"]][::-1])
    comparison = dimscan.compare(adata, ["type", "donor"], metadata=metadata)
    same_scores(comparison["X", "type"], EXPECTED)
    same_scores(comparison["X", "donor"], dimscan.score(X, obs["donor"]))


@pytest.mark.parametrize("constant", ["a", 0.5, np.nan])
def test_a_constant_factor_is_left_out(constant):
    with pytest.warns(match="left out, factor 'batch'"):
        scores = dimscan.score_factors(X, pd.DataFrame({"batch": constant, "type": TYPES}))
    same_factors(scores, dimscan.score_factors(X, {"type": TYPES}))


def test_an_anndata_without_x_names_its_layers():
    adata = anndata.AnnData(obs=table()[["type"]], var=pd.DataFrame(index=list("abcd")), layers={"compensated": X})
    with pytest.raises(ValueError, match=r"has no X.*layers: 'compensated'"):
        dimscan.score(adata, "type")


def test_partitions_that_differ_only_in_a_leading_zero(tmp_path):
    table().assign(type=TYPES.cat.rename_categories(["01", "1", "2"]).array).to_parquet(
        tmp_path, partition_cols=["type"]
    )
    scores = dimscan.score(tmp_path, "type")
    same_scores(scores, EXPECTED)
    assert scores.classes.tolist() == ["01", "1", "2"]


def test_a_table_of_runs_from_windows(tmp_path):
    (tmp_path / "data").mkdir()
    table().to_csv(tmp_path / "data" / "a.csv")
    (tmp_path / "runs.csv").write_bytes(b"\xef\xbb\xbfFile;Method\r\ndata\\a.csv;PCA\r\n;\r\n")
    same_scores(dimscan.benchmark(tmp_path / "runs.csv", "type")["PCA", "type"], EXPECTED)


@pytest.mark.parametrize("names", [[1, 2, 5, 9], ["PC1", "PC3", "PC5", "PC7"], ["LSI_2", "LSI_3", "S.Score", "mito"]])
def test_covariates_beside_numbered_columns_with_gaps(names, saved):
    with pytest.raises(ValueError, match="not clear which columns are dimensions"):
        dimscan.score(saved(table(names, **{f"score {letter}": X[:, 0] for letter in "abcde"})), "type")


@pytest.mark.parametrize("values", [[f"{i / 10}%" for i in range(N)], ["-", *map(str, np.arange(N - 1) % 9)]])
def test_counts_or_percentages_in_text_are_not_dropped(values):
    with pytest.raises(ValueError, match="'Lyz' is not numeric"):
        dimscan.score(table(Lyz=values), "type")


def test_a_row_of_totals_in_any_table(saved):
    with_totals = pd.concat(
        [table(), pd.DataFrame(dict.fromkeys(["z1", "z2", "z3", "z4"], 1e4) | {"type": "Total"}, ["Total"])]
    )
    same_scores(dimscan.score(saved(with_totals), "type"), EXPECTED)


@pytest.mark.parametrize(("form", "years", "cause"), [("%y-%m-%d", 1, "or the year"), ("%m/%d/%y", 60, "century")])
def test_years_of_two_digits_that_are_unclear(form, years, cause):
    dates = pd.date_range(end="2021-12-28", periods=N, freq=f"{years}D")
    with pytest.raises(ValueError, match=f"{cause}.*discrete"):
        dimscan.score_factors(X, {"date": dates.strftime(form).tolist()})


@pytest.mark.parametrize("name", ["13-{}-{}", "Mouse {}-{}", "21.10{}.0{:02}"])
def test_categories_that_only_look_like_dates_or_numbers(name):
    samples = pd.Categorical([name.format(i % 9 + 1, i % 14 + 10) for i in range(N)])
    assert dimscan.score_factors(X, {"sample": samples}).factors["kind"].tolist() == ["discrete"]
