"""Gzip datasets, which dimscan inflates itself."""

import threading
import zlib

import anndata
import h5py
import numpy as np
import pytest
from scipy import sparse

import dimscan
from dimscan._sources import inflating
from support import run_python, same_scores


@pytest.fixture(autouse=True)
def however_small(monkeypatch):
    monkeypatch.setattr(inflating, "_WORTH_THREADS", 0)


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "i2"])
@pytest.mark.parametrize("filters", [{}, {"shuffle": True}, {"fletcher32": True}])
@pytest.mark.parametrize("chunks", [(64, 2), (7, 5)])
def test_equals_the_values(dtype, filters, chunks, latent, tmp_path):
    x, labels = (100 * latent[0]).astype(dtype), latent[1]
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=x, chunks=chunks, compression="gzip", **filters)
        assert inflating.is_only_gzip(stored) == ("fletcher32" not in filters)
        for dims in (None, [1, 2, 3], [4, 0]):
            same_scores(dimscan.score(stored, labels, dims=dims), dimscan.score(x, labels, dims=dims))


def test_a_sparse_h5ad(adata, tmp_path):
    adata.X = sparse.csr_matrix(adata.X)
    adata.write_h5ad(tmp_path / "x.h5ad", compression="gzip")
    same_scores(dimscan.score(tmp_path / "x.h5ad", "cell_type"), dimscan.score(adata, "cell_type"))


def test_chunks_that_were_never_written_or_not_compressed(latent, tmp_path):
    x, labels = latent[0].copy(), latent[1]
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", x.shape, x.dtype, chunks=(100, 5), compression="gzip", fillvalue=7)
        stored[:100], x[200:] = x[:100], 7
        stored.id.write_direct_chunk((100, 0), x[100:200].tobytes(), filter_mask=1)
    for _ in range(2):
        with h5py.File(tmp_path / "x.h5", "r+") as file:
            same_scores(dimscan.score(file["x"], labels), dimscan.score(x, labels))
            file["x"][200:] = 7


@pytest.mark.parametrize(
    "content", [b"junk", zlib.compress(bytes(2000))[:-3], *map(zlib.compress, (bytes(8), bytes(10**6)))], ids=len
)
def test_a_damaged_chunk_is_refused(content, latent, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=latent[0], chunks=(100, 5), compression="gzip")
        file.flush()
        stored.id.write_direct_chunk((100, 0), content)
        with pytest.raises(ValueError, match="damaged"):
            dimscan.score(stored, latent[1])


def test_values_that_are_not_flushed_yet(latent, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=np.ones_like(latent[0]), chunks=(100, 5), compression="gzip")
        file.flush()
        stored[:150], stored[150:] = latent[0][:150], latent[0][150:]
        same_scores(dimscan.score(stored, latent[1]), dimscan.score(*latent))


def test_only_the_calling_thread_enters_h5py(latent, tmp_path):
    """It may hold h5py's lock, for which any other thread would wait for ever."""

    class Watched:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            threads.add(threading.get_ident())
            return Watched(self.inner.id) if name == "id" else getattr(self.inner, name)

        def __getitem__(self, key):
            return self.__getattr__("__getitem__")(key)

    threads = set()
    with h5py.File(tmp_path / "x.h5", "w") as file:
        stored = file.create_dataset("x", data=latent[0], chunks=(10, 5), compression="gzip")
        file.flush()
        stored.id.write_direct_chunk((100, 0), latent[0][100:110].tobytes(), filter_mask=1)
        np.testing.assert_array_equal(inflating.read_gzip(Watched(stored), (slice(None),) * 2, 4), latent[0])
    assert threads == {threading.get_ident()}


def test_an_edge_chunk_that_is_stored_as_it_is(latent):
    """HDF5 writes such chunks on request, but h5py cannot ask for that."""
    x = latent[0]

    class Stored:
        shape = x.shape
        dtype = x.dtype
        chunks = (200, 5)
        shuffle = False
        id = property(lambda self: self)

        def read_direct_chunk(self, corner):
            return 0, np.resize(x[200:], (200, 5)).tobytes() if corner[0] else zlib.compress(x[:200].tobytes())

        def __getitem__(self, key):
            return x[key]

    np.testing.assert_array_equal(inflating.read_gzip(Stored(), (slice(None),) * 2, 2), x)


def test_work_in_a_thread_that_outlives_the_main_one(tmp_path):
    x, labels = dimscan.datasets.simulate(20_000)
    anndata.AnnData(x, labels.to_frame().rename(index=str)).write_h5ad(tmp_path / "x.h5ad", compression="gzip")
    code = """
    import sys, threading, dimscan

    def work():
        threading.main_thread().join()
        for call in (dimscan.score, dimscan.explain, dimscan.score_factors):
            print(len(call(sys.argv[1], "cell_type", n_threads=2).dims))

    threading.Thread(target=work).start()
    """
    assert run_python(code, tmp_path / "x.h5ad").split() == ["16"] * 3
