import csv
import gzip

import numpy as np
import pandas as pd
import pytest

import dimscan
from support import same_scores


@pytest.fixture
def table(adata):
    frame = pd.DataFrame(adata.obsm["X_pca"][:, :3].astype(float), adata.obs_names, ["PC_1", "PC_2", "PC_3"])
    return frame.assign(cell_type=adata.obs["cell_type"].astype(str) + " cell")


def by_r(frame, sep):
    return frame.to_csv(sep=sep, quoting=csv.QUOTE_NONNUMERIC)


SAVED = {
    "pandas": lambda t: t.to_csv(),
    "pandas without names": lambda t: t.to_csv(index=False),
    "row numbers": lambda t: t.reset_index(drop=True).to_csv(),
    "row numbers and names": lambda t: t.reset_index(names="sample key").to_csv(),
    "row numbers under a header": lambda t: t.set_axis(range(1, 301)).to_csv(index_label="X"),
    "numeric cell ids": lambda t: t.set_axis(np.arange(300) * 7 + 5).to_csv(index_label="cell_id"),
    "names last": lambda t: t.assign(barcode=t.index).to_csv(index=False),
    "labels first": lambda t: t.iloc[:, ::-1].iloc[:, [0, 3, 2, 1]].to_csv(index=False),
    "tabs": lambda t: t.to_csv(sep="\t"),
    "write.csv": lambda t: by_r(t, ","),
    "write.table": lambda t: by_r(t, " ").removeprefix('"" '),
    "write.table with tabs": lambda t: t.to_csv(sep="\t").removeprefix("\t"),
    "decimal commas": lambda t: t.to_csv(sep=";", decimal=","),
    "spreadsheet": lambda t: "\ufeff" + t.to_csv(lineterminator="\r\n") + ",,,,\r\n,,,,\r\n",
    "title": lambda t: "Latent space, run 7\n\n" + t.to_csv(),
    "padded title": lambda t: "Latent space,,,,\n,,,,\n" + t.to_csv(),
    "separator hint": lambda t: "sep=;\n" + t.to_csv(sep=";"),
    "empty lines": lambda t: "\n" + t.to_csv().replace("\n", "\n\n", 9),
    "trailing separator": lambda t: t.to_csv(lineterminator="\n").replace("\n", ",\n"),
    "spaces after commas": lambda t: t.to_csv().replace(",", ", "),
    "a no-break space": lambda t: t.to_csv().replace(" cell", "\xa0cell", 1),
    "Single Cell Portal": lambda t: t.to_csv(sep="\t", index_label="NAME").replace(
        "\n", "\nTYPE\tnumeric\tnumeric\tnumeric\tgroup\n", 1
    ),
    "one repeated name": lambda t: t.rename(index={"cell-9": "cell-8"}).to_csv(index_label="cell_bc"),
    "capital headers": lambda t: t.rename(columns=str.upper).to_csv(),
}


@pytest.mark.parametrize("style", SAVED)
def test_as_people_save_it(style, table, tmp_path):
    (tmp_path / "t.CSV").write_bytes(SAVED[style](table).encode())
    scores, expected = dimscan.score(tmp_path / "t.CSV", "cell_type"), dimscan.score(table, "cell_type")
    same_scores(scores, expected)
    assert scores.dims.tolist() == ["PC_1", "PC_2", "PC_3"]
    assert scores.classes.tolist() == expected.classes.tolist()


@pytest.mark.parametrize("columns", [1, 3])
@pytest.mark.parametrize(
    "save",
    [
        lambda x, path: np.savetxt(path, x),
        lambda x, path: np.savetxt(path, x, delimiter=",", header="made by a script"),
        lambda x, path: pd.DataFrame(x).to_csv(path),
        lambda x, path: pd.DataFrame(x).to_csv(path, index=False),
        lambda x, path: pd.DataFrame(x).rename(index="c{}".format).to_csv(path, header=False),
    ],
)
def test_matrices_without_column_names(save, columns, latent, tmp_path):
    x, labels = latent[0][:, :columns].astype(float), latent[1]
    save(x, tmp_path / "x.txt")
    same_scores(dimscan.score(tmp_path / "x.txt", labels), dimscan.score(x, labels))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "csv.gz"])
@pytest.mark.parametrize("names_as_column", [False, True])
def test_metadata_is_matched_by_name(suffix, names_as_column, table, tmp_path):
    def save(frame, name):
        frame = frame.reset_index(names="barcode") if names_as_column else frame
        getattr(frame, f"to_{suffix.split('.')[0]}")(tmp_path / f"{name}.{suffix}", index=not names_as_column)
        return tmp_path / f"{name}.{suffix}"

    metadata = table[["cell_type"]].assign(n_counts=1.5, donor="d1", keep=np.arange(300) < 150)[::-1]
    scores = dimscan.score(save(table.iloc[:200, :3], "x"), "cell_type", metadata=save(metadata, "cells"), cells="keep")
    same_scores(scores, dimscan.score(table[:150], "cell_type"))


def test_a_list_of_labels_with_spaces(table, tmp_path):
    table["cell_type"].to_csv(tmp_path / "labels.csv", index=False)
    same_scores(
        dimscan.score(table.iloc[:, :3], "cell_type", metadata=tmp_path / "labels.csv"),
        dimscan.score(table, "cell_type"),
    )


@pytest.mark.filterwarnings("ignore:cells are matched by position")
@pytest.mark.parametrize("text", ["cell type\n" + "cluster {}\n" * 4, "cell type,genes\n" + "{},CD3;CD4\n" * 4])
def test_the_label_column_settles_the_separator(text, tmp_path):
    (tmp_path / "m.csv").write_text(text.format(1, 1, 2, 2))
    assert dimscan.score(np.arange(4.0), "cell type", metadata=tmp_path / "m.csv").sizes.tolist() == [2, 2]


def test_labels_and_names_are_text(tmp_path):
    (tmp_path / "x.csv").write_text(
        ",a\n"
        + "".join(f"{name},{i}.5\n" for i, name in enumerate(["1.1", "1.10", "007", "7", "None", "nan", "e", "f"]))
    )
    (tmp_path / "m.csv").write_text('cell,k\n7,None\n007,None\n1.10,1.10\n1.1,1.1\nNone,"NA"\nnan,nan\ne,NA\nf,\n')
    scores = dimscan.score(tmp_path / "x.csv", "k", metadata=tmp_path / "m.csv")
    assert scores.classes.tolist() == ["1.1", "1.10", "NA", "None"]
    assert (scores.n_unlabelled, scores.thresholds.loc["a", "1.1"]) == (3, 1.0)


def test_labels_that_look_alike_are_named(table, tmp_path):
    (tmp_path / "t.csv").write_text(table.to_csv().replace("type_0 cell", "Type_0 cell.", 1))
    with pytest.warns(UserWarning, match=r"'Type_0 cell\.', 'type_0 cell' in 'cell_type' look alike"):
        dimscan.score(tmp_path / "t.csv", "cell_type")


def test_a_misspelt_key_lists_the_headers_of_a_table_of_text(table, tmp_path):
    table[["cell_type"]].to_csv(tmp_path / "cells.csv")
    with pytest.raises(ValueError, match=r"available: 'cell_type', 'PC_1', 'PC_2', 'PC_3'$"):
        dimscan.score(table.iloc[:, :3], "type", metadata=tmp_path / "cells.csv")


def test_a_column_of_lists(latent, tmp_path):
    pd.DataFrame({"k": latent[1], "vector": list(latent[0])}).to_parquet(tmp_path / "t.parquet")
    for embedding in (None, "vector"):
        same_scores(dimscan.score(tmp_path / "t.parquet", "k", embedding=embedding), dimscan.score(*latent))
    vectors, labels = [None, *latent[0][1:]], [None, *latent[1][1:]]
    pd.DataFrame({"k": labels, "vector": vectors, "depth": 1.5}).to_parquet(tmp_path / "t.parquet", row_group_size=70)
    chosen = dimscan.score(tmp_path / "t.parquet", "k", embedding="vector", dims=[3, 1])
    same_scores(chosen, dimscan.score(latent[0][:, [3, 1]], labels))
    with pytest.raises(ValueError, match="the lists in 'vector', or 'depth'"):
        dimscan.score(tmp_path / "t.parquet", "k")
    pd.DataFrame({"k": latent[1], "vector": [*latent[0][1:], np.ones(2, "f")]}).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match="differ in length: some have 5, some 2"):
        dimscan.score(tmp_path / "t.parquet", "k")


def test_embedding_picks_columns_by_prefix(table, tmp_path):
    table.assign(donor="d1", n_genes=3).to_parquet(tmp_path / "t.parquet")
    same_scores(dimscan.score(tmp_path / "t.parquet", "cell_type", embedding="PC_"), dimscan.score(table, "cell_type"))
    with pytest.raises(ValueError, match="'n_genes' of whole numbers beside decimal ones"):
        dimscan.score(
            table.assign(n_genes=3).set_axis(["Sst", "Vip", "Gad", "cell_type", "n_genes"], axis=1), "cell_type"
        )
    table.assign(donor="d1").to_parquet(tmp_path / "t.parquet")
    same_scores(dimscan.score(tmp_path / "t.parquet", "cell_type"), dimscan.score(table, "cell_type"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b,k\n", "no rows"),
        (b"a,k\n1.5,caf\xe9\n2.5,b\n", "not UTF-8"),
        (b"a,b,k\n1.5,2.5,x\n3.5,4.5,y\n1.5,x\n3.5,4.5,y\n", "Expected 3 columns, got 2"),
        (b"a,b,k\n1.5,2.5,x\nn/a,4.5,y\n2.5,2.5,x\n3.5,4.5,y\n", "'a' is not numeric: data row 2 holds 'n/a'"),
        (b"a,b,k\n1.5,2.5,x\n2.5,,y\n", "'b'.*NaN, first in row 1"),
        (b"a;k\n1,234;x\n5,678;y\n", "decimals or thousands"),
        (b"code,a,k\n17,1.5,x\n4,2.5,y\n9,0.5,y\n", "may be cell numbers or a dimension"),
        (b"a,b,type\n1.5,2.5,x\n2.5,1.5,y\n0.5,0.5,y\n", "unknown label column 'k'; available: .*'type'"),
        (b"a,k,k\n1.5,x,x\n2.5,y,y\n", "ambiguous"),
    ],
)
def test_unreadable_or_ambiguous(content, cause, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(content))
    with pytest.raises(ValueError, match=cause):
        dimscan.score(tmp_path / "t.csv.gz", "k")


@pytest.mark.parametrize("name", ["x.h5ad", "x.npy", "x.parquet", "x.zarr", "x.rds"])
def test_a_file_that_is_something_else(name, tmp_path):
    with pytest.raises(FileNotFoundError, match=name):
        dimscan.score(tmp_path / name, "k")
    (tmp_path / name).write_text("not what its name says")
    with pytest.raises(ValueError, match=name):
        dimscan.score(tmp_path / name, "k")


def test_points_that_may_part_thousands(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b;k\n1.641;987;x\n312;2.044;y\n1.002;1.500;x\n")
    with pytest.raises(ValueError, match="its point may mark decimals or thousands"):
        dimscan.score(path, "k")
