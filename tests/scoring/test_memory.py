"""Budgets, and the routes that keep to them."""

import re
import tempfile

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import dimscan
from dimscan import _threads
from dimscan._engine import cpu
from dimscan._machine import container_room
from dimscan._memory import parse_size
from dimscan._sources.hdf5 import Hdf5Array
from support import close, peak_memory, same_scores

MB = 10**6


@pytest.fixture(scope="module")
def large():
    x, labels = dimscan.datasets.simulate(120_000, 70, 12)
    return x, labels, dimscan.score(x, labels)


def stored(kind, x, folder):
    if kind.startswith("npy"):
        np.save(folder / "x.npy", np.asarray(x, order=kind[-1]))
        return folder / "x.npy"
    if kind == "parquet":
        pd.DataFrame(x).rename(columns=str).to_parquet(folder / "x.parquet", row_group_size=50_000)
        return folder / "x.parquet"
    if kind == "zarr":
        return zarr.create_array(folder / "x.zarr", data=x, chunks=(9_000, 32), compressors=None)
    if kind == "chunked hdf5":
        return h5py.File(folder / "x.h5", "w").create_dataset("x", data=x, chunks=(30_000, 3))
    anndata.AnnData(x).write_h5ad(folder / "x.h5ad")
    return folder / "x.h5ad"


@pytest.mark.parametrize("kind", ["h5ad", "npy C", "npy F", "zarr", "chunked hdf5", "parquet"])
def test_files_keep_to_the_budget(kind, large, tmp_path):
    x, labels, expected = large
    source = stored(kind, x, tmp_path)
    scores, peak = peak_memory(lambda: dimscan.score(source, labels, max_memory="12MB"))
    same_scores(scores, expected)
    assert peak <= 12 * MB < x.nbytes


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("suffix", ["h5ad", "zarr", None])
def test_sparse_keeps_to_the_budget(layout, suffix, large, tmp_path):
    x, labels, _ = large
    x = np.where(abs(x) > 1.2, x, 0)
    source = sparse.coo_matrix(x).asformat(layout)
    source.indices, source.indptr = source.indices.astype(np.int64), source.indptr.astype(np.int64)
    if suffix:
        getattr(anndata.AnnData(source), f"write_{suffix}")(source := tmp_path / f"x.{suffix}")
    scores, peak = peak_memory(lambda: dimscan.score(source, labels, max_memory="20MB"))
    same_scores(scores, dimscan.score(x, labels))
    assert peak <= 20 * MB


def test_sparse_is_never_made_dense():
    x = sparse.random_array((200_000, 3_000), density=1e-4, format="csr", random_state=np.random.default_rng(0))
    scores, peak = peak_memory(lambda: dimscan.score(x, np.arange(200_000) % 3))
    same_scores(
        dimscan.score(x[:, :4], np.arange(200_000) % 3), dimscan.score(x[:, :4].toarray(), np.arange(200_000) % 3)
    )
    assert scores.n_dims == 3_000
    assert peak < 60 * MB


@pytest.mark.parametrize(("budget", "passes"), [("10MB", 1), ("30MB", 2), ("1GB", 1)])
def test_a_row_major_file_is_read_once_or_a_few_times(budget, passes, large, tmp_path, monkeypatch):
    x, labels, _ = large
    path, read, values = stored("h5ad", x, tmp_path), Hdf5Array.__getitem__, []
    monkeypatch.setattr(Hdf5Array, "__getitem__", lambda *arguments: values.append(read(*arguments)) or values[-1])
    dimscan.score(path, labels, max_memory=budget, n_threads=1)
    assert sum(piece.size for piece in values) == passes * x.size


def test_the_budget_that_an_error_asks_for_is_enough(large, tmp_path):
    x, labels, expected = large
    path = stored("h5ad", x, tmp_path)
    with pytest.raises(ValueError, match=r"needs at least \d+MB") as error:
        dimscan.score(path, labels, max_memory="1MB")
    needed = re.search(r"\d+MB", str(error.value))[0]
    scores, peak = peak_memory(lambda: dimscan.score(path, labels, max_memory=needed))
    same_scores(scores, expected)
    assert peak <= parse_size(needed)


@pytest.mark.parametrize("failure", [None, KeyboardInterrupt, RuntimeError])
def test_scratch_files_go_away(failure, large, tmp_path, monkeypatch):
    x, labels, _ = large
    path, opened, make = stored("h5ad", x, tmp_path), [], tempfile.TemporaryFile
    (scratch := tmp_path / "scratch").mkdir()
    dimscan.score(path, labels)
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **keywords: opened.append(make(dir=scratch, **keywords)) or opened[-1]
    )
    if failure:
        monkeypatch.setattr(cpu, "thresholds", lambda *_: (_ for _ in ()).throw(failure))
        with pytest.raises(failure):
            dimscan.score(path, labels, max_memory="10MB")
    else:
        dimscan.score(path, labels, max_memory="10MB")
    assert [file.closed for file in opened] == [True]
    assert not list(scratch.iterdir())


def test_memory_does_not_grow_with_the_classes(large):
    x, labels, _ = large
    _, few = peak_memory(lambda: dimscan.score(x, labels, n_threads=2))
    _, many = peak_memory(lambda: dimscan.score(x, np.arange(len(x)) % 1_000, n_threads=2))
    assert few < x.nbytes
    assert many - few < 2 * 6 * 8 * 70 * 1_000  # two copies of five scores and a threshold


def test_scratch_is_bounded_on_many_threads(monkeypatch):
    x, labels = dimscan.datasets.simulate(1_000_000, 32, 5)
    monkeypatch.setattr(cpu, "thread_count", lambda _: 64)
    assert peak_memory(lambda: dimscan.score(x, labels))[1] < x.nbytes


def test_other_elements_of_a_file_are_not_read(large, tmp_path):
    x, labels, _ = large
    obs = pd.DataFrame({"type": labels.array}, labels.index.astype(str))
    anndata.AnnData(x, obs, obsm={"small": x[:, :2], "big": x}, layers={"copy": x}).write_h5ad(tmp_path / "x.h5ad")
    assert (
        peak_memory(lambda: dimscan.score(tmp_path / "x.h5ad", "type", embedding="small", n_threads=1))[1]
        < x.nbytes / 5
    )


def test_explain_streams_to_disk(large, tmp_path):
    x, labels, _ = large
    path, expected = stored("h5ad", x, tmp_path), dimscan.explain(x, labels)
    streamed, peak = peak_memory(lambda: dimscan.explain(path, labels, max_memory="12MB", out=tmp_path / "values.npy"))
    close(np.load(tmp_path / "values.npy"), expected.values, 1e-9)
    close(streamed.by_class(), expected.by_class(), 1e-9)
    assert peak <= 12 * MB
    with pytest.raises(ValueError, match="`out` writes the values to a file"):
        dimscan.explain(path, labels, max_memory="12MB")


def test_sizes():
    assert [parse_size(size) for size in ("600MB", "1.5 GiB", "2g", 1e6, "4096")] == [6e8, 1.5 * 2**30, 2e9, 1e6, 4096]


@pytest.mark.parametrize(
    ("folder", "limit", "usage", "cache"),
    [
        ("", "memory.max", "memory.current", "inactive_file"),
        ("", "memory.max", "memory.current", "active_file"),
        ("", "memory.high", "memory.current", "active_file"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
    ],
)
def test_the_limit_of_an_enclosing_control_group_counts(folder, limit, usage, cache, tmp_path):
    job = f"sys/fs/cgroup/{folder}/job"
    files = {
        "proc/self/cgroup": "0::/job/step\n",
        f"{job}/{limit}": "1000\n",
        f"{job}/{usage}": "700\n",
        f"{job}/memory.stat": f"{cache} 200\n",
        f"{job}/step/{limit}": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(container_room(tmp_path)) == [500]


def test_a_cpu_quota_caps_only_the_default_thread_count(monkeypatch):
    monkeypatch.setattr(_threads, "_quota", lambda: 3)
    monkeypatch.setattr(_threads, "available_threads", lambda requested: requested or 64)
    assert (_threads.thread_count(), _threads.thread_count(8)) == (3, 8)
