import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import zarr
from scipy import sparse

import dimscan
from support import close, same_scores


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


MATRICES = {
    "read-only": lambda x, _: read_only(x),
    "memory map": mapped,
    "frame": lambda x, _: pd.DataFrame(x),
    "frame of columns": lambda x, _: pd.concat([pd.Series(column) for column in x.T], axis=1),
    "nullable frame": lambda x, _: pd.DataFrame(x).astype("Float32"),
    "Arrow frame": lambda x, _: pd.DataFrame(x).astype("float32[pyarrow]"),
    "sparse frame": lambda x, _: pd.DataFrame(x).astype(pd.SparseDtype("float32", 0)),
    "tensor with a gradient": lambda x, _: torch.tensor(x, requires_grad=True) * 1,
    "sparse tensor": lambda x, _: torch.tensor(x).to_sparse(),
    "sparse matrix": lambda x, _: sparse.lil_matrix(x),
    "HDF5": lambda x, folder: h5py.File(folder / "x.h5", "w").create_dataset("x", data=x, chunks=(64, 2)),
    "Zarr": lambda x, _: zarr.array(x, chunks=(64, 2)),
}
LABELS = {
    "Categorical": lambda labels: labels.array,
    "list": list,
    "text array": lambda labels: np.array(labels, str),
    "Arrow text": lambda labels: labels.astype("string[pyarrow]"),
    "Arrow array": lambda labels: pa.array(list(labels)),
    "integers": lambda labels: labels.cat.codes.to_numpy(int) * 7 - 9,
    "far-apart integers": lambda labels: labels.cat.codes.to_numpy(int) * 10**15,
    "nullable integers": lambda labels: labels.cat.codes.astype("Int64"),
    "whole floats": lambda labels: labels.cat.codes.to_numpy(np.float16),
    "tensor": lambda labels: torch.tensor(labels.cat.codes.to_numpy(int)),
    "one-column frame": pd.DataFrame,
    "0/1 frame": pd.get_dummies,
    "0/1 floats": lambda labels: pd.get_dummies(labels).to_numpy(float),
    "0/1 sparse": lambda labels: sparse.csc_matrix(pd.get_dummies(labels).to_numpy(int)),
}


@pytest.mark.parametrize("kind", MATRICES)
def test_matrix_containers(kind, latent, tmp_path):
    x, labels = latent
    same_scores(dimscan.score(MATRICES[kind](x, tmp_path), labels), dimscan.score(x, labels))


@pytest.mark.parametrize("kind", LABELS)
def test_label_containers(kind, latent):
    x, labels = latent
    same_scores(dimscan.score(x, LABELS[kind](labels)), dimscan.score(x, labels))


def test_bfloat16(latent):
    x, labels = torch.tensor(latent[0]).bfloat16(), latent[1]
    scores, wide = dimscan.score(x, labels), dimscan.score(x.float(), labels)
    close(scores.summary(), wide.summary())
    for (j, c), threshold in np.ndenumerate(scores.thresholds):
        assert torch.equal(x[:, j] > threshold, x[:, j].float() > wide.thresholds.iloc[j, c])


def test_each_column_of_a_frame_keeps_its_type():
    frame = pd.DataFrame({"big": 2**60 + np.arange(4), "real": [0.5, 0.25, 2, 3], "flag": [True, True, False, False]})
    close(dimscan.score(frame, list("AABB"))["BMMI"], np.ones((3, 2)))


def test_inputs_are_not_modified(latent):
    x, labels = np.asfortranarray(latent[0]), latent[1].cat.codes.to_numpy()
    messy = sparse.csc_matrix(([2.0, 0.0, -1.0, 5.0, 1.0], [9, 4, 1, 9, 0], [0, 4, 4, 5]), (len(x), 3))
    arrays = [x, labels, messy.data, messy.indices]
    copies = [array.copy() for array in arrays]
    dimscan.score(x, labels, split_signs=True)
    same_scores(dimscan.score(messy, labels), dimscan.score(messy.toarray(), labels))
    for array, copy in zip(arrays, copies, strict=True):
        close(array, copy, 0)


def test_class_order_and_unused_categories():
    x = np.arange(4.0)
    assert dimscan.score(x, pd.Categorical(list("baab"), ["z", "b", "a"])).classes.tolist() == ["b", "a"]
    assert dimscan.score(x, [10, 9, 9, 10]).classes.tolist() == [9, 10]
    assert dimscan.score(x, [True, False, True, False]).classes.tolist() == [False, True]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_unlabelled_cells_are_left_out_whatever_they_hold(missing, latent):
    x, labels = latent[0].copy(), list(latent[1])
    x[:10], labels[:10] = np.nan, [missing] * 10
    scores = dimscan.score(x, labels)
    assert (scores.n_cells, scores.n_unlabelled) == (290, 10)
    same_scores(scores, dimscan.score(x[10:], labels[10:]))
    close(dimscan.metrics.discrete_scaled_mutual_info_score(x, labels), scores["SMI"])


@pytest.mark.parametrize(
    "form",
    [lambda labels: labels, pd.get_dummies, lambda labels: pd.get_dummies(labels).assign(first=np.arange(300) < 100)],
)
def test_selecting_cells_and_classes(form, latent):
    x, labels = latent
    target, mask, kept = form(labels), x[:, 4] > -1, (labels != "type_1").to_numpy()
    scores = dimscan.score(x, target, cells=mask, ignore_labels="type_1")
    same_scores(scores, dimscan.score(x[mask & kept], target[mask & kept]))
    assert scores.n_unlabelled == (mask & ~kept).sum()
    large = dimscan.score(x, target, min_cells=labels.value_counts()["type_1"])
    assert "type_1" in large.classes
    assert "type_2" not in large.classes
    close(large["SPN"], dimscan.score(x, target)["SPN"][large.classes])


def test_an_ignored_label_given_as_text_matches_a_number():
    assert dimscan.score(np.arange(6), [0, 0, 1, 2, 2, np.nan], ignore_labels="1").classes.tolist() == [0, 2]


def test_a_misspelt_ignored_label_warns(latent):
    with pytest.warns(UserWarning, match="'Dublet'"):
        dimscan.score(*latent, ignore_labels=["Dublet"])


def test_split_signs_names(latent):
    assert dimscan.score(latent[0][:, :2], latent[1], split_signs=True, dim_names=["a", "b"]).dims.tolist() == [
        "a+",
        "a-",
        "b+",
        "b-",
    ]


def test_anndata(adata):
    labels = adata.obs["cell_type"]
    same_scores(dimscan.score(adata, "cell_type", embedding="X_pca"), dimscan.score(adata.obsm["X_pca"], labels))
    same_scores(
        dimscan.score(adata[::2], labels, layer="noisy"), dimscan.score(adata.layers["noisy"][::2], labels[::2])
    )
    assert dimscan.score(adata, "cell_type").dims.equals(adata.var_names)
    with pytest.raises(ValueError, match="unknown embedding 'X_scVI'; available: 'X_pca', 'X_umap'"):
        dimscan.score(adata, "cell_type", embedding="X_scVI")
    with pytest.raises(ValueError, match="available: 'cell_type', 'batch'"):
        dimscan.score(adata, "celltype")


class TestCellNames:
    @pytest.fixture
    def named(self, adata):
        return pd.DataFrame(adata.obsm["X_pca"], adata.obs_names), adata.obs["cell_type"]

    def test_matched_by_name(self, named):
        frame, labels = named
        expected, shuffled = dimscan.score(frame[:200], labels[:200]), labels.sample(frac=1, random_state=0)
        same_scores(dimscan.score(frame[:200], shuffled), expected)
        same_scores(dimscan.score(frame[:200], pd.get_dummies(shuffled)), expected)
        for metadata in (shuffled.to_frame(), shuffled.rename_axis("barcode").reset_index()):
            same_scores(dimscan.score(frame[:200], "cell_type", metadata=metadata), expected)
        same_scores(dimscan.score(frame, labels, cells=pd.Series(np.arange(300) < 200, labels.index)[::-1]), expected)

    def test_cells_without_a_row(self, named):
        with pytest.raises(ValueError, match=r"2 of 300 cells have no row.*'cell-0', 'cell-1'"):
            dimscan.score(named[0], named[1][2:])

    def test_an_index_of_several_levels(self, named):
        with pytest.raises(ValueError, match="300 of 300 cells have no row"):
            dimscan.score(named[0].set_index(named[1], append=True), named[1])

    @pytest.mark.parametrize("step", [1, -1])
    def test_an_unnamed_matrix_beside_a_reordered_one_is_ambiguous(self, named, step):
        frame, labels = named
        runs = dict([("named", frame), ("array", frame.to_numpy())][::step])
        with pytest.raises(ValueError, match=r"^array: the order of its cells is ambiguous.*named has its cells"):
            dimscan.compare(runs, labels.sort_values())
        assert len(dimscan.compare(runs | {"named": frame[:200]}, labels)) == 2

    def test_duplicates_need_identical_indexes(self, named):
        frame, labels = (part.rename(index={"cell-1": "cell-0"}) for part in named)
        same_scores(dimscan.score(frame, labels), dimscan.score(*named))
        with pytest.raises(ValueError, match=r"duplicate names.*'cell-0'"):
            dimscan.score(frame, labels[::-1])

    @pytest.mark.parametrize("kind", [int, str])
    def test_a_default_index_is_not_names(self, named, kind):
        frame, labels = named
        default = pd.RangeIndex(300).astype(kind)
        same_scores(dimscan.score(frame.set_axis(default), labels), dimscan.score(frame, labels))
        with pytest.raises(ValueError, match="ambiguous"):
            dimscan.score(frame.set_axis(default), labels.reset_index(drop=True)[::-1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": np.zeros((0, 3))}, "no cells"),
        ({"data": np.zeros((300, 0))}, "no dimensions"),
        ({"data": np.zeros((300, 2, 2))}, "cells x dimensions"),
        ({"data": np.zeros((300, 2), complex)}, "complex"),
        ({"data": None}, "expected a matrix"),
        ({"data": pd.DataFrame({"a": 1.0, "b": ["0.5"] * 300})}, "'b' is not numeric"),
        ({"data": pd.DataFrame({"a": pd.array([1, None] * 150)})}, "'a'.*NaN, first in row 1"),
        ({"data": np.ma.masked_less(np.arange(300), 1)}, "NaN, first in row 0"),
        ({"data": sparse.csr_array(([np.inf], ([17], [2])), (300, 3))}, "'dim_2'.*infinity, first in row 17"),
        ({"data": np.broadcast_to(np.float32(0), (2**31, 1))}, "limit is 2,147,483,647"),
        (
            {"data": np.broadcast_to(np.float32(0), (10**6, 10**6)), "labels": np.arange(10**6) % 50_000},
            "needs at least.*limit",
        ),
        ({"labels": np.linspace(0, 1, 300)}, "continuous"),
        ({"labels": np.arange(300)}, "continuous"),
        ({"labels": [None] * 300}, "no cells are left"),
        ({"labels": np.full((300, 2), 2)}, "0 or 1"),
        ({"labels": "cell_type"}, "no label column 'cell_type'"),
        ({"labels": None}, "labels must be"),
        ({"metrics": ["MIG"]}, "'MIG'; available: 'SMI'"),
        ({"metrics": []}, "no metric"),
        ({"n_bins": 1}, "n_bins"),
        ({"n_bins": 2.5}, "n_bins"),
        ({"n_bins": 10**9}, "limit"),
        ({"n_bins": [3, 4]}, "one per dimension"),
        ({"binning": "kmeans"}, "'uniform', 'quantile'"),
        ({"dim_names": ["a"]}, "1 dimension names.*5 dimensions"),
        ({"cells": np.arange(300)}, "boolean mask"),
        ({"min_cells": 1000}, "at least 1000 cells"),
        ({"n_threads": 0}, "n_threads"),
        ({"max_memory": "plenty"}, "max_memory"),
        ({"embedding": "X_pca"}, "no embedding"),
        ({"embedding": np.ones((3, 2))}, "must be a key"),
        ({"labels": ["cell_type", "batch"]}, "use compare"),
        ({"client": "tcp://127.0.0.1:1"}, "distributed.Client"),
    ],
)
def test_bad_input_names_its_cause(change, cause, latent):
    with pytest.raises(ValueError, match=cause):
        dimscan.score(**{"data": latent[0], "labels": latent[1]} | change)
