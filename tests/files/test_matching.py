"""However a metadata table is laid out, it gives the clean result or a `ValueError`."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimscan
from support import same_scores

pytestmark = pytest.mark.filterwarnings("ignore:cells are matched by position", "ignore:.*names are not unique")
N = 60
X, TYPES = dimscan.datasets.simulate(N, 3, 3)
TYPES = TYPES.astype(str).to_numpy(object)
KEYS = {
    "barcodes": np.array([f"AC{i * 37 % 101}GT-1" for i in range(N)], object),
    "ids": np.arange(N) * 7 + 1000,
    "long ids": np.array([str(10**30 + 7 * i) for i in range(N)], object),
    "padded ids": np.array([f"{i * 3:04}" for i in range(N)], object),
    "from one": np.arange(N) + 1,
    "from zero": np.arange(N),
}
HEADERS = ["barcode", "cell_id", "EntityID", "cell_bc", "soma_joinid"]


def saved(frame, form, path):
    if form in ("frame", "polars"):
        return frame if form == "frame" else pl.from_pandas(frame, include_index=frame.index.name is not None)
    path = path.with_suffix(f".{form}")
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "h5ad":
        anndata.AnnData(obs=frame.rename(index=str)).write_h5ad(path)
    else:
        frame.to_csv(path, sep="\t" if form == "tsv" else ",", index=form != "txt" or frame.index.name is not None)
    return path


@settings(max_examples=250)
@given(st.data())
def test_any_table_gives_the_clean_result_or_an_error(tmp_path_factory, data):
    def draw(*options):
        return data.draw(st.sampled_from(options))

    folder, kind, header = tmp_path_factory.mktemp("tables"), draw(*KEYS), draw(*HEADERS)
    rng, keys, fault = np.random.default_rng(draw(0, 1, 2)), KEYS[kind].copy(), draw(None, None, "repeat", "misspelt")
    if fault == "repeat":
        keys[40] = keys[2]
    rows = rng.permutation(N)[: draw(N, N, N - 1, N // 2)] if draw(True, True, False) else np.arange(N)
    cells = rng.permutation(N)[: draw(N, N - 10)] if draw(True, False) else np.arange(N)

    table = pd.DataFrame({"cell_type": TYPES, "n_genes": rng.integers(1, 90, N), "donor": rng.choice(["a", "b"], N)})
    misspelt = np.array([f"{key}_2" for key in keys], object) if kind == "barcodes" else keys
    table.insert(draw(0, 1, 3), header, misspelt if fault == "misspelt" else keys)
    table = table.iloc[rows].reset_index(drop=True)
    table = table.set_index(header) if draw(True, False) else table
    metadata = saved(table, draw("frame", "polars", "csv", "tsv", "txt", "parquet", "h5ad"), folder / "cells")

    matrix, as_column = pd.DataFrame(X[cells].astype(float), columns=["z1", "z2", "z3"]), draw(True, False)
    form = draw("adata", "csv", "parquet")
    if form == "adata":
        obs = (
            pd.DataFrame({header: keys[cells]}).rename(index=str)
            if as_column
            else pd.DataFrame(index=keys[cells].astype(str))
        )
        source = anndata.AnnData(matrix.to_numpy(), obs)
    else:
        source = saved(
            matrix.assign(**{header: keys[cells]}) if as_column else matrix.set_axis(keys[cells]), form, folder / "x"
        )
    keywords = {"allow_missing": draw(True, False), "match_on": draw(None, None, header)}

    present = np.isin(cells, rows)
    try:
        scores = dimscan.score(source, "cell_type", metadata=metadata, **keywords)
    except ValueError as error:
        is_clear = fault is None and not kind.startswith("from") and (present.all() or keywords["allow_missing"])
        assert not is_clear, error
    else:
        by_key = dict(zip(keys[rows], TYPES[rows], strict=True))
        in_step = np.array_equal(cells, rows)
        same_scores(
            scores,
            dimscan.score(X[cells].astype(float), TYPES[cells] if in_step else list(map(by_key.get, keys[cells]))),
        )
        assert scores.n_dims == 3


@pytest.fixture
def named():
    return pd.DataFrame(X, KEYS["barcodes"]), pd.DataFrame({"cell_type": TYPES})


def test_a_column_that_both_sides_have_can_rule_out_position(named):
    batches = np.arange(N) % 3
    adata = anndata.AnnData(X, pd.DataFrame({"batch": batches}).rename(index=str))
    table = named[1].assign(batch=batches)
    same_scores(dimscan.score(adata, "cell_type", metadata=table), dimscan.score(X, TYPES))
    with pytest.raises(ValueError, match="'batch' holds the same values on both sides, in different orders"):
        dimscan.score(adata, "cell_type", metadata=table.sort_values("cell_type", ignore_index=True))


def test_names_that_all_repeat_are_not_matched_by_position(named):
    names = np.tile(KEYS["barcodes"][:20], 3)
    frame, table = named[0].set_axis(names), named[1].assign(bc=names)
    same_scores(dimscan.score(frame, "cell_type", metadata=table), dimscan.score(X, TYPES))
    with pytest.raises(ValueError, match="duplicate names"):
        dimscan.score(frame, "cell_type", metadata=table[::-1].reset_index(drop=True))


def test_names_in_a_column_of_obs_or_of_a_frame(named):
    table = named[1].assign(bc=KEYS["barcodes"])[::-1].reset_index(drop=True)
    adata = anndata.AnnData(X, pd.DataFrame({"barcode": KEYS["barcodes"]}).rename(index=str))
    for data in (adata, named[0].reset_index(names="barcode")):
        same_scores(dimscan.score(data, "cell_type", metadata=table), dimscan.score(X, TYPES))


@pytest.mark.parametrize("written", ["{}.0", "{:.3e}"])
def test_whole_numbers_written_as_decimals(written, named, tmp_path):
    named[1].assign(key=[written.format(key) for key in KEYS["ids"]])[::-1].to_csv(tmp_path / "m.csv", index=False)
    frame = named[0].set_axis(KEYS["ids"])
    same_scores(dimscan.score(frame, "cell_type", metadata=tmp_path / "m.csv"), dimscan.score(X, TYPES))


def test_rs_row_numbers_are_not_names(named, tmp_path):
    table = named[1].set_axis(range(1, N + 1))
    same_scores(dimscan.score(named[0], "cell_type", metadata=table), dimscan.score(X, TYPES))
    backwards = named[0].set_axis(range(1, N + 1))[::-1]
    with pytest.raises(ValueError, match=r"ambiguous.*--match-on index"):
        dimscan.score(backwards, "cell_type", metadata=table)
    same_scores(dimscan.score(backwards, "cell_type", metadata=table, match_on="index"), dimscan.score(X, TYPES))


@pytest.mark.parametrize(
    "form", [pd.Series, pd.get_dummies, lambda labels: pd.get_dummies(labels).assign(even=[1, 0] * 20)]
)
def test_allow_missing_with_labels_that_are_passed(form, named):
    labels = form(pd.Series(TYPES[:40], KEYS["barcodes"][:40]))
    scores = dimscan.score(named[0][::-1], labels, allow_missing=True)
    same_scores(scores, dimscan.score(X[:40], labels))
    assert scores.n_unlabelled == 20


ORDER, OTHER = (np.random.default_rng(seed).permutation(N) for seed in (1, 2))


def cells(names, rows=slice(None), **obs):
    return anndata.AnnData(X[rows], pd.DataFrame(obs, pd.Index(np.array(names)[rows]).astype(str)))


def table(rows=slice(None), **columns):
    return pd.DataFrame({"cell_type": TYPES, **columns}).iloc[rows].reset_index(drop=True)


REPEATED, SLIDES = np.tile(KEYS["barcodes"][:20], 3), np.repeat(["s1", "s2", "s3"], 20)
ON_SLIDES = REPEATED + "_" + SLIDES.astype(object)


@pytest.mark.parametrize(
    ("data", "metadata", "cause"),
    [
        (cells(range(1, N + 1)), table(rank=ORDER + 1), "ambiguous.*--match-on rank"),
        (cells(range(N), ORDER), table(ORDER).assign(n=range(N)), "ambiguous.*--match-on index"),
        (cells(range(N), slice(5, 40)), table(number=range(1, N + 1)), "lengths differ.*--match-on index"),
        (cells(range(N), ORDER), table(cell_id=range(1, N + 1)), "ambiguous.*mere row numbers"),
        (cells(range(1, N + 1)), table(ORDER, EntityID=range(1, N + 1)), "--match-on EntityID.*--match-on position"),
        (cells(ON_SLIDES), table(ORDER, barcode=REPEATED), "'barcode'.*parts of the cells' names, in another order"),
        (cells(ON_SLIDES), table(ORDER, spot=REPEATED), "'spot'.*parts of the cells' names, in another order"),
        (cells([*REPEATED[:20], *ON_SLIDES[20:]]), table(ORDER, spot=REPEATED), "duplicate names in column 'spot'"),
        (cells(KEYS["barcodes"], rank=ORDER), table(rank=OTHER, bc=KEYS["barcodes"] + "x"), "'bc' matches 0"),
        (cells(KEYS["padded ids"]), table(ORDER, spot=np.arange(N) * 3), "'0000'.*'spot' matches 0"),
    ],
)
@pytest.mark.parametrize("allow_missing", [False, True])
def test_neither_position_nor_a_chance_key_is_taken(data, metadata, cause, allow_missing):
    with pytest.raises(ValueError, match=cause):
        dimscan.score(data, "cell_type", metadata=metadata, allow_missing=allow_missing)


@pytest.mark.parametrize(
    ("data", "metadata"),
    [
        (cells(range(0, 2 * N, 2)), table(number=range(1, N + 1))),
        (cells(range(0, 2 * N, 2)), table(n_counts=ORDER * 50 + 100)),
        (cells(ON_SLIDES), table(barcode=REPEATED, slide=SLIDES)),
        (cells([f"3.{i}" for i in range(N)]), table(ORDER, well=[f"3.{i}" for i in range(N)])),
        (cells(KEYS["barcodes"]), pd.Series(TYPES, KEYS["barcodes"], name="cell_type")[::-1]),
    ],
)
def test_clear_cases_are_not_refused(data, metadata):
    same_scores(dimscan.score(data, "cell_type", metadata=metadata), dimscan.score(X, TYPES))


def test_padded_ids_in_two_text_files(tmp_path):
    pd.DataFrame(X.astype(float)).add_prefix("z").assign(spot=KEYS["padded ids"]).to_csv(
        tmp_path / "x.csv", index=False
    )
    table(ORDER, spot=KEYS["padded ids"]).to_csv(tmp_path / "m.csv", index=False)
    same_scores(
        dimscan.score(tmp_path / "x.csv", "cell_type", metadata=tmp_path / "m.csv"),
        dimscan.score(X.astype(float), TYPES),
    )


def test_match_on_leaves_labels_without_names_in_place():
    data, metadata = cells(range(N), soma_joinid=ORDER), table(OTHER, soma_joinid=ORDER)
    for scores in dimscan.compare(
        data, {"a": "cell_type", "b": TYPES}, metadata=metadata, match_on="soma_joinid"
    ).values():
        same_scores(scores, dimscan.score(X, TYPES))


def test_position_cannot_serve_two_orders(named):
    frame, labels = named[0], pd.Series(TYPES, KEYS["barcodes"])
    for call in (
        lambda: dimscan.compare({"a": frame, "b": frame.iloc[ORDER]}, TYPES),
        lambda: dimscan.compare(X, {"u": labels, "v": labels.iloc[ORDER]}),
        lambda: dimscan.score(X, labels, cells=(frame[0] > 0).iloc[ORDER]),
    ):
        with pytest.raises(ValueError, match="ambiguous"):
            call()
    assert len(dimscan.compare({"a": frame, "b": frame, "c": frame.add_suffix("x", axis=0)}, TYPES)) == 3


ROW_NUMBERS = {
    "from 0": np.arange(N),
    "from 1": np.arange(N) + 1,
    "sorted from 0": ORDER,
    "sorted from 1": OTHER + 1,
    "filtered": np.sort(np.random.default_rng(3).choice(N + 6, N, replace=False)) + 1,
    "filtered and sorted": np.random.default_rng(4).choice(5 * N, N, replace=False),
}


@pytest.mark.parametrize("of_matrix", ROW_NUMBERS)
@pytest.mark.parametrize("of_table", ROW_NUMBERS)
@pytest.mark.parametrize("header", [None, "X", "Unnamed: 0"])
def test_row_numbers_never_reorder_rows_unless_the_user_says_so(of_matrix, of_table, header, tmp_path):
    pd.DataFrame(X.astype(float), ROW_NUMBERS[of_matrix]).add_prefix("V").to_csv(tmp_path / "x.csv")
    metadata = table(cell_id=KEYS["barcodes"]).set_axis(ROW_NUMBERS[of_table])
    metadata.to_csv(tmp_path / "m.csv", index_label=header)
    expected = dimscan.score(X.astype(float), TYPES)
    for keywords in ({}, {"allow_missing": True}, {"match_on": "position"}):
        try:
            scores = dimscan.score(tmp_path / "x.csv", "cell_type", metadata=tmp_path / "m.csv", **keywords)
        except ValueError as error:
            assert ("match_on" in keywords, of_matrix == of_table) == (False, False)
            assert ("--match-on position" in str(error), "allow_missing" in str(error)) == (True, False)
        else:
            same_scores(scores, expected)


def test_row_numbers_as_names_keep_their_own_start(tmp_path):
    table().set_axis(range(1, N + 1)).to_csv(tmp_path / "m.csv")
    data = pd.DataFrame(X).assign(cell_id=range(1, N + 1)).iloc[ORDER[:50]].reset_index(drop=True)
    scores = dimscan.score(data, "cell_type", metadata=tmp_path / "m.csv", match_on="cell_id")
    same_scores(scores, dimscan.score(X[ORDER[:50]], TYPES[ORDER[:50]]))


def test_position_is_not_advised_where_the_names_show_another_order():
    data, spelt_by_r = cells(ON_SLIDES), [name.replace("-", ".") for name in ON_SLIDES]
    for rows, is_advised in ((slice(None), True), (ORDER, False)):
        with pytest.raises(ValueError, match="60 of 60 cells have no row") as refusal:
            dimscan.score(data, "cell_type", metadata=table(rows, barcode=spelt_by_r), allow_missing=True)
        assert ("position" in str(refusal.value)) == is_advised


def test_allow_missing_is_not_advised_for_a_few_chance_matches():
    names = [*KEYS["barcodes"][:2], *(KEYS["barcodes"][2:] + "x")]
    with pytest.raises(ValueError, match=r"58 of 60.*Spell them alike"):
        dimscan.score(cells(KEYS["barcodes"]), "cell_type", metadata=table(barcode=names))


@pytest.mark.parametrize(("shared", "is_key"), [(N // 2, False), (N // 2 + 1, True)])
def test_numbers_are_a_key_only_if_most_of_them_match(shared, is_key):
    numbers = np.where(np.arange(N) < shared, KEYS["ids"], KEYS["ids"] + 1)
    data, metadata = cells(KEYS["ids"]), table(ORDER, cell_id=numbers)
    if is_key:
        assert dimscan.score(data, "cell_type", metadata=metadata, allow_missing=True).n_cells == shared
    else:
        with pytest.raises(ValueError, match="30 of 60 cells have no row"):
            dimscan.score(data, "cell_type", metadata=metadata, allow_missing=True)


@pytest.mark.filterwarnings("error")
def test_position_when_the_user_says_so():
    frame, labels = pd.DataFrame(X, ORDER), pd.Series(TYPES, OTHER)
    mask = pd.Series(np.arange(N) < 40, ORDER[::-1])
    same_scores(dimscan.score(frame, labels, match_on="position"), dimscan.score(X, TYPES))
    scores = dimscan.score(frame, "cell_type", metadata=table(), cells=mask.to_numpy(), match_on="position")
    same_scores(scores, dimscan.score(X[:40], TYPES[:40]))
    same_scores(dimscan.score(frame, TYPES, cells=mask, match_on="position"), scores)
    with pytest.raises(ValueError, match="lengths differ"):
        dimscan.score(frame[:50], labels, match_on="position")
    with pytest.raises(ValueError, match="Rename that column"):
        dimscan.score(frame, "cell_type", metadata=table(position=OTHER), match_on="position")


def test_two_vectors_with_reordered_row_numbers_are_not_both_paired_in_order():
    with pytest.raises(ValueError, match="ambiguous"):
        dimscan.score(X, pd.Series(TYPES, ORDER), cells=pd.Series(np.arange(N) < 40, OTHER))


def test_numbers_under_two_headers_are_matched_only_when_the_user_says_so():
    data = pd.DataFrame(X[ORDER]).add_prefix("V").assign(soma_joinid=ORDER)
    keywords = {"metadata": table(cell_id=range(N)), "embedding": "V"}
    with pytest.raises(ValueError, match="--match-on soma_joinid"):
        dimscan.score(data, "cell_type", **keywords)
    for key in ("cell_id", "soma_joinid"):
        same_scores(dimscan.score(data, "cell_type", match_on=key, **keywords), dimscan.score(X, TYPES))


def test_labels_that_were_filtered_and_then_sorted_are_not_paired_in_order():
    labels = pd.Series(TYPES)[10:]
    same_scores(dimscan.score(pd.DataFrame(X[10:]), labels), dimscan.score(X[10:], TYPES[10:]))
    with pytest.raises(ValueError, match="ambiguous"):
        dimscan.score(pd.DataFrame(X[10:]), labels.sort_values())
