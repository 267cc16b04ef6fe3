"""Each container and format gives the plain array's result."""

import shutil
import subprocess
import sys
from importlib.metadata import version

import anndata
import dask.array as da
import h5py
import hdf5plugin
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from pyarrow import parquet
from scipy import sparse

import dimscan
from support import close, same_scores

NAMES = list("abcde")


def in_hdf5(values, folder, **options):
    return h5py.File(folder / "x.h5", "w").create_dataset("x", data=values, **options)


def as_npy(x, folder):
    np.save(folder / "x.npy", x)
    return folder / "x.npy"


def as_table(suffix):
    def write(x, folder):
        getattr(pd.DataFrame(x.astype(float), columns=NAMES), f"to_{suffix}")(folder / f"x.{suffix}")
        return folder / f"x.{suffix}"

    return write


MATRICES = {
    "Polars": lambda x, _: pl.DataFrame(x, NAMES),
    "Polars lists": lambda x, _: pl.DataFrame({"z": x}),
    "Arrow": lambda x, _: pa.table(list(x.T), NAMES),
    "xarray": lambda x, _: xr.DataArray(x),
    "JAX": lambda x, _: jnp.asarray(x),
    "batches": lambda x, _: [x[:128], x[128:256], x[256:]],
    "sparse batches": lambda x, _: [sparse.csr_array(x[:128]), x[128:]],
    "batches of frames": lambda x, _: [pd.DataFrame(x[:128]), pd.DataFrame(x[128:])],
    "rows": lambda x, _: list(x),
    "NumPy's matrix": lambda x, _: x.view(np.matrix),
    "frame": lambda x, _: pd.DataFrame(x, columns=NAMES),
    "raw": lambda x, _: anndata.AnnData(x[:, :1], raw={"X": x}).raw,
    "CSR": lambda x, _: sparse.csr_array(x),
    "CSC": lambda x, _: sparse.csc_array(x),
    "Dask": lambda x, _: da.from_array(x, (70, 2)),
    "sparse Dask": lambda x, _: da.from_array(x, (70, 2)).map_blocks(sparse.csr_array),
    "Zarr": lambda x, _: zarr.array(x, chunks=(64, 2)),
    "HDF5": in_hdf5,
    "npy": as_npy,
    "npy by column": lambda x, folder: as_npy(np.asfortranarray(x), folder),
    "Parquet": as_table("parquet"),
    "CSV": as_table("csv"),
}


@pytest.mark.parametrize("kind", MATRICES)
def test_matrices_and_their_dims(kind, latent, tmp_path):
    (x, labels), data = latent, MATRICES[kind](latent[0], tmp_path)
    x = x.astype(float) if kind in ("Parquet", "CSV") else x
    whole = dimscan.score(data, labels)
    same_scores(whole, dimscan.score(x, labels))
    for places in ([4, 0, 3], [1, 2]):
        for dims in (places, whole.dims[places]):
            scores = dimscan.score(data, labels, dims=dims)
            same_scores(scores, dimscan.score(x[:, places], labels))
            assert scores.dims.equals(whole.dims[places])
        close(dimscan.explain(data, labels, dims=places).values, dimscan.explain(x[:, places], labels).values, 1e-9)


LABELS = {
    "Polars": lambda labels, _: pl.Series(list(labels)),
    "Polars categories": lambda labels, _: pl.Series(list(labels), dtype=pl.Enum(list(labels.cat.categories))),
    "Polars frame": lambda labels, _: pl.DataFrame({"k": list(labels)}),
    "Polars 0/1": lambda labels, _: pl.Series("k", list(labels)).to_dummies(),
    "Arrow dictionary": lambda labels, _: pa.chunked_array([pa.array(labels[:9]), pa.array(labels[9:])]),
    "xarray": lambda labels, _: xr.DataArray(np.array(labels, str)),
    "JAX": lambda labels, _: jnp.asarray(labels.cat.codes.to_numpy(int)),
    "JAX values": lambda labels, _: list(jnp.asarray(labels.cat.codes.to_numpy(int))),
    "Zarr": lambda labels, _: zarr.array(labels.cat.codes.to_numpy(), chunks=(64,)),
    "HDF5 text": lambda labels, folder: in_hdf5(np.array(labels, "S"), folder),
    "Dask": lambda labels, _: da.from_array(labels.cat.codes.to_numpy(), 64),
    "bytes": lambda labels, _: np.array(labels, "S"),
    "(N, 1)": lambda labels, _: labels.cat.codes.to_numpy()[:, None],
    "(N, 1) list": lambda labels, _: [[code] for code in labels.cat.codes],
    "batches": lambda labels, _: np.array_split(labels.cat.codes.to_numpy(), 3),
    "batches of series": lambda labels, _: [labels[:99], labels[99:].reset_index(drop=True)],
    "dates": lambda labels, _: pd.to_datetime(labels.cat.codes, unit="D").to_numpy(),
    "big-endian": lambda labels, _: labels.cat.codes.to_numpy(">i4"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels(kind, latent, tmp_path):
    same_scores(dimscan.score(latent[0], LABELS[kind](latent[1], tmp_path)), dimscan.score(*latent))


def test_polars_and_xarray_keep_their_names(latent):
    x, labels = latent
    comparison = dimscan.compare(pl.DataFrame(x, NAMES), pl.Series("kind", list(labels)))
    assert comparison["X", "kind"].dims.tolist() == NAMES
    cells = [f"c{i}" for i in range(len(x))]
    matrix = xr.DataArray(x, {"cell": cells, "dim": NAMES})
    scores = dimscan.score(matrix, xr.DataArray(np.array(labels, str), {"cell": cells})[::-1])
    same_scores(scores, dimscan.score(x, labels))
    assert scores.dims.tolist() == NAMES
    beside = xr.DataArray(x, {"barcode": ("cell", cells)}, ("cell", "dim"))
    same_scores(dimscan.score(beside, labels.set_axis(cells)[::-1]), scores)


@pytest.mark.parametrize("value", [{"a": 1}, {1, 2}, iter([1.0]), pl.LazyFrame({"a": [1.0]}), xr.Dataset(), object()])
def test_anything_else_is_refused_by_type(value, latent):
    for arguments in ((value, latent[1]), (latent[0], value), ([value] * 300, latent[1])):
        with pytest.raises(ValueError, match=f"type {type(value).__name__}"):
            dimscan.score(*arguments)


def test_nothing_is_converted_on_the_chance_that_it_works(latent):
    class Endless:
        shape = (300, 5)
        __array__ = __len__ = __getitem__ = pytest.fail

    with pytest.raises(ValueError, match="type Endless"):
        dimscan.score(Endless(), latent[1])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("suffix", [None, "h5mu", "zarr"])
def test_mudata(suffix, adata, tmp_path):
    try:
        import mudata
    except TypeError:
        pytest.skip("mudata 0.4 cannot be imported beside anndata 0.14")
    protein = anndata.AnnData(
        adata.obsm["X_umap"][:200][::-1], adata.obs[["cell_type"]][:200][::-1].add_prefix("gated_")
    )
    data = mudata.MuData({"rna": adata, "protein": protein})
    data.obs["shared"], data.obsm["X_joint"] = adata.obs["cell_type"], adata.obsm["X_pca"]
    if suffix:
        getattr(data, f"write_{suffix}")(data := tmp_path / f"x.{suffix}")
    labels = adata.obs["cell_type"]
    for key, element, x in [
        ("shared", {"embedding": "X_joint"}, adata.obsm["X_pca"]),
        ("rna:cell_type", {"embedding": "X_joint"}, adata.obsm["X_pca"]),
        ("protein:gated_cell_type", {"embedding": "X_joint"}, adata.obsm["X_pca"][:200]),
        ("cell_type", {"layer": "rna:noisy"}, adata.layers["noisy"]),
        ("shared", {"embedding": "protein:X"}, adata.obsm["X_umap"][:200]),
        ("rna:cell_type", {"embedding": "protein:X"}, adata.obsm["X_umap"][:200]),
    ]:
        same_scores(dimscan.score(data, key, **element), dimscan.score(x, labels[: len(x)]))
    assert list(dimscan.compare(data, "shared")) == [("X_joint", "shared")]
    with pytest.raises(ValueError, match=r"no X.*'X_joint'.*'rna:X'"):
        dimscan.score(data, "shared")


@pytest.mark.parametrize("with_its_folder", [False, True])
def test_zipped_zarr(with_its_folder, adata, tmp_path):
    adata.write_zarr(tmp_path / "x.zarr")
    shutil.make_archive(
        tmp_path / "x.zarr", "zip", *((tmp_path, "x.zarr") if with_its_folder else (tmp_path / "x.zarr",))
    )
    same_scores(dimscan.score(tmp_path / "x.zarr.zip", "batch"), dimscan.score(adata, "batch"))


@pytest.mark.skipif(version("anndata").split(".")[:2] in (["0", "12"], ["0", "13"]), reason="needs anndata 0.14")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_keys_stored_by_index(suffix, adata, tmp_path):
    adata.obs["a/b"] = adata.obs["cell_type"]
    adata.obsm["c/d"] = pd.DataFrame(adata.obsm["X_pca"], adata.obs_names, NAMES)
    getattr(adata, f"write_{suffix}")(path := tmp_path / f"x.{suffix}", compat="0.14")
    for labels in ("a/b", adata.obs["batch"][::-1]):
        for element in ({}, {"layer": "noisy"}, {"embedding": "c/d"}, {"embedding": "X_pca"}):
            scores, expected = dimscan.score(path, labels, **element), dimscan.score(adata, labels, **element)
            same_scores(scores, expected)
            assert scores.dims.equals(expected.dims)


def test_hdf5_filters(adata, tmp_path):
    adata.write_h5ad(path := tmp_path / "x.h5ad", compression=hdf5plugin.FILTERS["zstd"])
    code = "import sys, dimscan; {}; print(dimscan.score(sys.argv[1], 'batch').summary().iloc[0])"
    found, without = (
        subprocess.run([sys.executable, "-c", code.format(setup), path], capture_output=True, text=True)
        for setup in ("pass", "sys.modules['hdf5plugin'] = None")
    )
    close(float(found.stdout), dimscan.score(adata, "batch").summary().iloc[0])
    assert "install hdf5plugin" in without.stderr.splitlines()[-1]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_read_lazy(suffix, adata, tmp_path):
    adata.obsm["frame"] = pd.DataFrame(adata.obsm["X_pca"], adata.obs_names, NAMES)
    adata.obs["text"], adata.obs["keep"] = adata.obs["cell_type"].astype(str), np.arange(300) > 9
    adata.X = sparse.csr_matrix(adata.X)
    getattr(adata, f"write_{suffix}")(path := tmp_path / f"x.{suffix}", convert_strings_to_categoricals=False)
    lazy = anndata.experimental.read_lazy(path)
    for embedding in (None, "X_pca", "frame"):
        for key in ("batch", "text"):
            expected = dimscan.score(adata, key, embedding=embedding, cells="keep")
            same_scores(dimscan.score(lazy, key, embedding=embedding, cells="keep"), expected)
            same_scores(dimscan.score(adata[::-1], lazy.obs[key], embedding=embedding, cells="keep"), expected)
    same_scores(
        dimscan.score(lazy.obsm["frame"], "batch", metadata=lazy.obs), dimscan.score(adata, "batch", embedding="frame")
    )


def test_raw_has_its_cells_labels(adata):
    adata.raw = adata
    same_scores(dimscan.score(adata[:, :2].raw, "batch"), dimscan.score(adata, "batch"))


def test_compare_takes_each_numeric_table_of_obsm(adata, tmp_path):
    adata.obsm.update(scVI=adata.X, cube=np.ones((300, 2, 2)), words=adata.obs.copy())
    adata.write_h5ad(tmp_path / "x.h5ad")
    for data in (adata, tmp_path / "x.h5ad"):
        with pytest.warns(UserWarning, match="not scored: 'cube'.*'words'"):
            assert {key for key, _ in dimscan.compare(data, "batch")} == {"X_pca", "X_umap", "scVI"}


class TestParquet:
    @pytest.fixture
    def frame(self, latent):
        return pd.DataFrame(latent[0], columns=NAMES).assign(k=latent[1].astype(str))

    def test_parts_are_in_the_order_of_their_numbers(self, frame, latent, tmp_path):
        for part in range(12):
            own = frame[NAMES][25 * part : 25 * part + 25]
            own.astype({"a": float} if part == 3 else {}).to_parquet(tmp_path / f"part.{part}.parquet", index=False)
        (tmp_path / "_SUCCESS").touch()
        same_scores(dimscan.score(tmp_path, latent[1]), dimscan.score(frame.astype({"a": float}), "k"))

    def test_partitions(self, frame, latent, tmp_path):
        frame.to_parquet(tmp_path / "t", partition_cols=["k"], index=False)
        same_scores(dimscan.score(tmp_path / "t", "k"), dimscan.score(frame, "k"))
        with pytest.raises(ValueError, match="is partitioned"):
            dimscan.score(tmp_path / "t", latent[1], dims=NAMES)

    def test_a_dropped_index_and_a_binary_column(self, frame, tmp_path):
        table = pa.Table.from_pandas(frame.assign(blob=b"\xff\xfe").rename(index="c{}".format))
        parquet.write_table(table.drop_columns("__index_level_0__"), tmp_path / "t.parquet")
        same_scores(dimscan.score(tmp_path / "t.parquet", "k", dims=NAMES), dimscan.score(frame, "k"))
        with pytest.warns(UserWarning, match="position"):
            same_scores(dimscan.score(frame[NAMES], "k", metadata=tmp_path / "t.parquet"), dimscan.score(frame, "k"))
        with pytest.raises(ValueError, match="'blob' is not numeric"):
            dimscan.score(tmp_path / "t.parquet", "k", dims=["blob"])

    def test_the_footer_is_parsed_once(self, tmp_path, monkeypatch):
        columns = {f"z{j}": np.arange(20, dtype=["i4", "f4", "f8"][j % 3]) for j in range(300)}
        parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
        opened, make = [], parquet.ParquetFile
        monkeypatch.setattr(parquet, "ParquetFile", lambda *given, **named: opened.append(1) or make(*given, **named))
        assert dimscan.score(tmp_path / "t.parquet", np.arange(20) // 10, embedding="z").n_dims == 300
        assert len(opened) == 1
