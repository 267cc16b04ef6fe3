import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import dimscan
from dimscan._cli import main
from support import close, same_factors, same_scores, same_uncertainty


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("chunks", [(-1, -1), (64, 2), (-1, 1), ((1, 200, 99), (4, 1))])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_any_chunking(chunks, on_cluster, latent, client):
    x, labels = np.maximum(latent[0], -0.5).round(), latent[1]
    keywords = {"client": client if on_cluster else None, "split_signs": True, "n_bins": [3, 4, 5, 6, 7]}
    expected = dimscan.score(x, labels, **keywords | {"client": None})
    same_scores(dimscan.score(da.from_array(x, chunks), labels, **keywords), expected)
    same_scores(dimscan.score(da.from_array(x, chunks).map_blocks(sparse.csr_matrix), labels, **keywords), expected)


@pytest.mark.parametrize("on_cluster", [False, True])
@pytest.mark.parametrize("dims", [5, 200])
def test_chance_and_splits(on_cluster, dims, client):
    (x, labels), keywords = (
        dimscan.datasets.simulate(300, dims, 4),
        {"chance": True, "n_splits": 3, "split_signs": True},
    )
    found = dimscan.score(da.from_array(x, (64, 50)), labels, client=client if on_cluster else None, **keywords)
    same_uncertainty(found, dimscan.score(x, labels, **keywords))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_factors(on_cluster, latent, client):
    (x, labels), keywords = latent, {"split_signs": True, "n_bins": [3, 4, 5, 6, 7]}
    factors = {"type": labels, "depth": np.where(x[:, 0] > 1, np.nan, x[:, 1] + x[:, 2])}
    found = dimscan.score_factors(da.from_array(x, (64, 2)), factors, client=client if on_cluster else None, **keywords)
    same_factors(found, dimscan.score_factors(x, factors, **keywords))


def test_benchmark(h5ad, client):
    runs = pd.DataFrame(
        {"file": h5ad, "embedding": ["X_pca", "X_umap", "gone"], "labels": ["cell_type", *["batch"] * 2]}
    )
    with pytest.warns(match="'gone'"):
        close(*(dimscan.benchmark(runs, client=own).table for own in (client, None)))


def test_unknown_chunk_sizes(latent):
    x, labels = latent
    array, kept = da.from_array(x, (64, 2)), x[:, 0] > 0
    same_scores(dimscan.score(array[array[:, 0] > 0], labels[kept]), dimscan.score(x[kept], labels[kept]))


def test_files_travel_as_paths_and_labels_once(adata, h5ad, client, monkeypatch):
    from dimscan._sources.hdf5 import Hdf5Array

    expected = dimscan.compare(adata, ["cell_type", "batch"])
    sent, submit = [], client.submit
    monkeypatch.setattr(client, "submit", lambda *a, **k: sent.append(k["key"]) or submit(*a, **k))
    monkeypatch.setattr(Hdf5Array, "__getitem__", lambda *_: pytest.fail("the client read the matrix"))
    for key, scores in dimscan.compare(h5ad, ["cell_type", "batch"], client=client).items():
        same_scores(scores, expected[key])
    assert len(sent) == 1


def test_a_bad_value_is_named_by_its_place_in_the_whole_matrix(latent, client):
    x, labels = latent
    x[9, 4] = np.nan
    with pytest.raises(ValueError, match=r"'dim_4'.*row 9"):
        dimscan.score(x, labels, client=client)


def test_command_line(h5ad, client, capsys):
    assert (
        main(
            [
                "score",
                str(h5ad),
                "--labels",
                "batch",
                "--embedding",
                "X_pca",
                "--json",
                "--scheduler",
                client.scheduler.address,
            ]
        )
        == 0
    )
    close(
        json.loads(capsys.readouterr().out)[0]["LMS-SPN"],
        dimscan.score(h5ad, "batch", embedding="X_pca").summary()["LMS-SPN"],
    )


@pytest.mark.parametrize("convert", [np.array, sparse.csr_matrix])
def test_a_file_that_the_user_holds_open_for_writing(convert, adata, client, tmp_path):
    adata.X = convert(adata.X)
    adata.write_h5ad(tmp_path / "x.h5ad")
    backed = anndata.read_h5ad(tmp_path / "x.h5ad", backed=True)
    same_scores(dimscan.score(backed, "batch", client=client), dimscan.score(adata, "batch"))


@pytest.mark.parametrize("form", ["csv", "parquet", "frame", "csc"])
def test_tables_and_chosen_dimensions(form, latent, client, tmp_path):
    data = frame = pd.DataFrame(latent[0].astype(float)).add_prefix("z").astype({"z2": int})
    if form in ("csv", "parquet"):
        getattr(frame, f"to_{form}")(data := tmp_path / f"x.{form}")
    data = sparse.csc_array(frame.to_numpy()) if form == "csc" else data
    same_scores(
        dimscan.score(data, latent[1], dims=[4, 2, 0], client=client),
        dimscan.score(frame.iloc[:, [4, 2, 0]], latent[1]),
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda block: block[1:], "shape"),
        (np.float64, "declared as float32"),
        (lambda block: np.ma.masked_less(block, 0), "masked"),
    ],
)
def test_blocks_are_checked_on_the_workers(change, cause, latent, client):
    with pytest.raises(ValueError, match=cause):
        dimscan.score(da.from_array(latent[0], 100).map_blocks(change, meta=latent[0][:0]), latent[1], client=client)


def test_a_cluster_without_workers_yet_gets_many_tasks(latent, client, monkeypatch):
    counts, compute = [], client.compute
    monkeypatch.setattr(client, "nthreads", dict)
    monkeypatch.setattr(client, "compute", lambda tasks: counts.append(len(tasks)) or compute(tasks))
    same_scores(dimscan.score(*latent, client=client), dimscan.score(*latent))
    assert counts == [5]


def test_losing_a_worker(latent, client, tmp_path):
    x, labels = latent
    victim, released = tmp_path / "victim", tmp_path / "released"

    def hold_up(block):
        (tmp_path / f"draft{os.getpid()}").write_text(str(os.getpid()))
        (tmp_path / f"draft{os.getpid()}").replace(victim)
        for _ in range(600):
            if not released.exists():
                time.sleep(0.1)
        return block

    runs = {"plain": x, "held up": da.from_array(x, (100, 2)).map_blocks(hold_up, meta=x[:0, :0])}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(dimscan.compare, runs, labels, client=client)
        while not victim.exists() and not running.done():
            time.sleep(0.05)
        psutil.Process(int(victim.read_text())).kill()
        released.touch()
        for scores in running.result(120).values():
            same_scores(scores, dimscan.score(x, labels))
