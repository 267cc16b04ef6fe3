"""A block of the wrong type or length is scored by its true values or refused, and never gives other numbers."""

import anndata
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet
from scipy import sparse

import dimscan
from dimscan._sources.hdf5 import Hdf5Array
from support import close, same_scores

X, LABELS = dimscan.datasets.simulate(90, 4, 3)
X = (8 * abs(X)).round()
TYPES = ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64", "complex64", "U4"]
CHANGES = st.one_of(
    st.sampled_from(TYPES).map(lambda kind: lambda block: block.astype(kind)),
    st.sampled_from(
        [
            lambda block: block[1:],
            lambda block: block[:, 1:],
            lambda block: block[:0],
            lambda block: np.vstack([block, block[:1]]),
            lambda block: np.hstack([block, block]),
            lambda block: block.ravel(),
            lambda block: np.ma.masked_greater(block, 3),
        ]
    ),
)


def is_right_or_refused(data, x):
    for function, result in ((dimscan.score, lambda own: own.summary()), (dimscan.explain, lambda own: own.values)):
        try:
            found = function(data, LABELS)
        except ValueError as error:
            assert "object" not in str(error)
        else:
            close(result(found), result(function(x, LABELS)), 1e-9)


@settings(max_examples=120)
@given(st.sampled_from(TYPES[1:9]), CHANGES, st.sampled_from([(0, 0), (1, 1), (2, 0), None]), st.booleans())
def test_dask_blocks(declared, change, spoilt, is_sparse):
    x, is_sparse = X.astype(declared), is_sparse and declared != "float16"

    def make(block, block_id=None):
        block = change(block) if spoilt in (None, block_id) else block
        can_be_sparse = type(block) is np.ndarray and block.ndim == 2 and block.dtype.char not in "eU"
        return sparse.csr_array(block) if is_sparse and can_be_sparse else block

    meta = sparse.csr_array(x[:0, :0]) if is_sparse else x[:0, :0]
    is_right_or_refused(da.from_array(x, (30, 2)).map_blocks(make, meta=meta), x)


def test_dask_blocks_whose_wrong_lengths_add_up():
    array = da.from_array(X, (45, 4)).map_blocks(lambda _, block_id=None: X[40:] if block_id[0] else X[:40], meta=X[:0])
    with pytest.raises(ValueError, match=r"shape \((40|50), 4\) where \(45, 4\)"):
        dimscan.score(array, LABELS)


@settings(max_examples=60)
@given(st.sampled_from(TYPES[1:9]), CHANGES)
def test_stored_blocks(tmp_path_factory, declared, change):
    x, read = X.astype(declared), Hdf5Array.__getitem__
    with h5py.File(tmp_path_factory.mktemp("blocks") / "x.h5", "w") as file, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Hdf5Array, "__getitem__", lambda *arguments: change(read(*arguments)))
        is_right_or_refused(file.create_dataset("x", data=x, chunks=(30, 2)), x)


DAMAGE = {
    "short data": ("data", lambda values: values[: len(values) * 9 // 10]),
    "short indices": ("indices", lambda values: values[:-1]),
    "an index too high": ("indices", lambda values: np.append(values[1:], 90)),
    "a negative index": ("indices", lambda values: np.append(-1, values[1:])),
    "an index that wraps": ("indices", lambda values: values.astype(np.int64) + 2**32),
    "fractional indices": ("indices", lambda values: values + 0.5),
    "short pointers": ("indptr", lambda values: values[:-1]),
    "pointers past the end": ("indptr", lambda values: np.append(values[:-1], values[-1] + 9)),
    "falling pointers": ("indptr", lambda values: np.append(values[[0, 2, 1]], values[3:])),
    "negative pointers": ("indptr", lambda values: values - 1),
}


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_sparse_arrays(damage, layout, tmp_path):
    (name, change), matrix = DAMAGE[damage], layout(X)
    anndata.AnnData(matrix).write_h5ad(tmp_path / "x.h5ad")
    setattr(matrix, name, change(getattr(matrix, name)))
    with h5py.File(tmp_path / "x.h5ad", "r+") as file:
        del file["X"][name]
        file["X"][name] = getattr(matrix, name)
    for function in (dimscan.score, dimscan.explain):
        for arguments in ((matrix, LABELS), (X, matrix)):
            with pytest.raises(ValueError, match=r"damaged|0 or 1"):
                function(*arguments)
        with pytest.raises(ValueError, match=r"x\.h5ad.*damaged"):
            function(tmp_path / "x.h5ad", LABELS)


def test_damaged_coordinates_and_codes():
    matrix = sparse.coo_array(X)
    matrix.col[3] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        dimscan.score(matrix, LABELS)
    with pytest.raises(ValueError, match="codes do not fit"):
        dimscan.score(X, pd.Categorical.from_codes(np.arange(90), ["a", "b"], validate=False))


def with_a_null(kind, values, folder):
    missing = np.arange(len(values)) == len(values) - 2
    if kind == "masked":
        return np.ma.masked_array(values, missing)
    table = pa.table({"z": pa.array(values, mask=missing)})
    if kind == "parquet":
        parquet.write_table(table, folder / "x.parquet", row_group_size=50_000)
        return folder / "x.parquet"
    frame = table.to_pandas(types_mapper=pd.ArrowDtype if kind == "Arrow frame" else lambda _: pd.Int64Dtype())
    if kind == "csv":
        frame.assign(cell=frame.index).to_csv(folder / "x.csv", index=False)
        return folder / "x.csv"
    return frame


@pytest.mark.parametrize("kind", ["masked", "nullable frame", "Arrow frame", "parquet", "csv"])
def test_a_null_among_integers_leaves_their_ranks_exact(kind, tmp_path):
    values = 2**60 + np.arange(300_000)
    labels, data = pd.Series(np.arange(300_000) // 150_001, dtype=float), with_a_null(kind, values, tmp_path)
    with pytest.raises(ValueError, match=r"NaN, first in row 299998\. 1 of"):
        dimscan.score(data, labels)
    labels[299_998] = np.nan
    scores = dimscan.score(data, labels, max_memory="30MB")
    same_scores(scores, dimscan.score(values, labels))
    close(scores["BMMI"], [[1, 1]])


def test_a_matrix_that_does_not_fit_its_obs(h5ad):
    with h5py.File(h5ad, "r+") as file:
        file["obsm/short"] = file["obsm/X_pca"][1:]
        file["obs/batch/codes"][0] = 7
    with pytest.raises(ValueError, match="300 cells, but the matrix 299 rows"):
        dimscan.score(h5ad, "cell_type", embedding="short")
    with pytest.raises(ValueError, match=r"cells\.h5ad.*codes do not fit"):
        dimscan.score(h5ad, "batch")


def test_a_virtual_dataset_that_has_lost_its_source(h5ad):
    layout = h5py.VirtualLayout((300, 2), float)
    layout[:] = h5py.VirtualSource("gone.h5", "x", (300, 2))
    with h5py.File(h5ad, "r+") as file:
        file["obsm"].create_virtual_dataset("virtual", layout)
    with pytest.raises(ValueError, match=r"gone\.h5, which is missing"):
        dimscan.score(h5ad, "cell_type", embedding="virtual")


def test_too_many_dimensions_are_refused_before_any_is_named(tmp_path):
    zarr.create_array(tmp_path / "x.zarr", shape=(90, 300_000_000), chunks=(90, 1000), dtype="f4")
    with pytest.raises(ValueError, match="300,000,000 dimensions; the limit is 16,777,216"):
        dimscan.score(tmp_path / "x.zarr", LABELS)


@pytest.mark.parametrize("name", ["x.h5ad", "x.parquet", "x.npy", "x.csv.gz", "x.zarr"])
def test_a_damaged_file_is_named_in_our_own_words(name, adata, tmp_path):
    path, frame = tmp_path / name, pd.DataFrame(adata.X).add_prefix("g")
    writers = {"x.h5ad": adata.write_h5ad, "x.zarr": adata.write_zarr, "x.parquet": frame.to_parquet}
    (writers | {"x.npy": lambda path: np.save(path, adata.X), "x.csv.gz": frame.to_csv})[name](path)
    for file in [path] if path.is_file() else [own for own in (path / "X").rglob("[0-9]*") if own.is_file()]:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(ValueError, match=rf"^cannot read .*{name}: it is truncated, damaged or not [\w .]+$"):
        dimscan.score(path, adata.obs["cell_type"])
