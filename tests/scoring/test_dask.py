import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import sparse

import dimscan
from dimscan._cli import main
from support import close, same_scores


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


def test_unknown_chunk_sizes(latent):
    x, labels = latent
    array, kept = da.from_array(x, (64, 2)), x[:, 0] > 0
    same_scores(dimscan.score(array[array[:, 0] > 0], labels[kept]), dimscan.score(x[kept], labels[kept]))


def test_files_travel_as_paths_and_labels_once(adata, h5ad, client, monkeypatch):
    from dimscan._inputs.stored import Hdf5Array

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
        os.kill(int(victim.read_text()), signal.SIGKILL)
        released.touch()
        for scores in running.result(120).values():
            same_scores(scores, dimscan.score(x, labels))
