"""`max_memory` by the resident size of the process, which includes the buffers of Arrow and HDF5 and mapped pages."""

import gzip
import json
import os
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dimscan
from support import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
CELLS = int(os.environ.get("DIMSCAN_TEST_CELLS", 400_000))

# The same call on a small twin of the input loads the libraries and kernels. Then the budget rises to what each
# refusal asks for, so that the call which succeeds has as little as dimscan accepts, unless a floor is given.
MEASURE = """
import ctypes, gc, json, os, pathlib, re, sys, warnings
import anndata, dask.array as da, numpy as np, pandas as pd, pyarrow as pa, scipy.sparse as sparse
from unittest.mock import patch
from dimscan import compare, explain, score, score_factors
warnings.simplefilter("ignore")
folder, setup, call, budget = *sys.argv[1:4], int(sys.argv[4])

def size(name):
    return int(re.search(name + r":\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024

def attempt(budget):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    pa.default_memory_pool().release_unused()
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    before, needed = size("VmRSS"), None
    try:
        eval(call.replace(")$", f", max_memory={budget})"))
    except ValueError as error:
        needed = int(re.search(r"needs at least (\\d+)MB", str(error))[1]) * 10**6
    return size("VmHWM") - before, needed

for part in ("small", "large"):
    os.chdir(pathlib.Path(folder, part))
    labels = np.load("labels.npy")
    exec(setup)
    if part == "small":
        attempt(10**9)
        for shared_length in (10**9, 1):  # and those that only a long input needs
            with patch("dimscan_kernels.threads._WORTH_THREADS", 0):
                with patch("dimscan._engine.plan._SHARED_LENGTH", shared_length):
                    attempt(10**9)
attempts = []
while budget:
    growth, needed = attempt(budget)
    attempts.append((budget, growth))
    budget = needed
print(json.dumps(attempts))
"""
ROUTES = {
    "npy": ("", "score('x.npy', labels)"),
    "wide npy": ("", "score('wide.npy', labels[: len(labels) // 8])"),
    "memory map": ("x = np.load('x.npy', mmap_mode='r')", "score(x, labels)"),
    "list of text": ("x, labels = np.load('x.npy'), [f'type {code}' for code in labels]", "score(x, labels)"),
    "0/1 matrix": ("x = np.load('x.npy'); labels = x[:, :8] > 1", "score(x, labels)"),
    "frame": ("x = pd.read_parquet('x.parquet')", "score(x, 'k')"),
    "COO": ("x = sparse.coo_array(np.maximum(np.load('x.npy'), 1) - 1)", "score(x, labels)"),
    "Dask": ("x = da.from_array(np.load('x.npy'), (50_000, 8)) + 1", "score(x, labels)"),
    "h5ad": ("", "score('x.h5ad', 'k', embedding='z')"),
    "CSR": ("", "score('x.h5ad', 'k')"),
    "two h5ad": ("", "compare(['x.h5ad', 'twin.h5ad'], ['k', 'text'], embedding='z')"),
    "h5ad and CSV": ("", "score('x.h5ad', 'k', embedding='z', metadata='cells.csv')"),
    "Zarr": ("", "score('x.zarr', 'k', embedding='z')"),
    "Parquet": ("", "score('x.parquet', 'k')"),
    "Parquet lists": ("", "score('lists.parquet', 'k')"),
    "CSV": ("", "score('x.csv', 'k')"),
    "gzip": ("", "score('x.csv.gz', 'k')"),
    "factors": ("y = np.load('x.npy')[:, 0] / 3.0", "score_factors('x.npy', {'k': labels, 'y': y, 'z': -y})"),
    "explain": ("", "explain('x.h5ad', 'k', embedding='z', out='values.npy')"),
    "explain Parquet": ("", "explain('x.parquet', 'k', out='values.npy')"),
}


def write_inputs(folder, cells):
    x, labels = dimscan.datasets.simulate(cells, 16, 8)
    obs = pd.DataFrame(
        {"k": labels.array, "text": labels.astype(str).array}, [f"ACGTACGT{i:08}-1" for i in range(cells)]
    )
    folder.mkdir()
    for name, array in {"x": x, "wide": np.tile(x[: cells // 8], 48), "labels": labels.cat.codes}.items():
        np.save(folder / f"{name}.npy", array)
    adata = anndata.AnnData(sparse.csr_matrix(np.maximum(x, 1) - 1), obs, obsm={"z": x})
    adata.write_h5ad(folder / "x.h5ad", convert_strings_to_categoricals=False)
    (folder / "twin.h5ad").hardlink_to(folder / "x.h5ad")
    adata.write_zarr(folder / "x.zarr")
    obs[::-1].to_csv(folder / "cells.csv")
    table = pd.DataFrame(x, obs.index).add_prefix("z").assign(k=obs["k"])
    table.to_parquet(folder / "x.parquet")
    table.iloc[:, 12:].to_csv(folder / "x.csv")
    pd.DataFrame({"z": list(x), "k": labels}).to_parquet(folder / "lists.parquet")
    (folder / "x.csv.gz").write_bytes(gzip.compress(b"a,b,k\n" + b"1.5,2.5,x\n2.5,0.5,y\n" * cells, 1))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = Path(tmp_path_factory.mktemp("inputs"))
    write_inputs(folder / "small", 24_000)
    write_inputs(folder / "large", CELLS)
    return folder


@pytest.mark.parametrize("route", ROUTES)
def test_growth_stays_within_the_budget(route, inputs):
    setup, call = ROUTES[route]
    floor = os.environ.get("DIMSCAN_TEST_BUDGET", 4_000_000)
    attempts = json.loads(run_python(MEASURE, inputs, setup, call + "$", floor))
    print(route, [(budget // 10**6, round(growth / budget, 2)) for budget, growth in attempts])
    assert all(growth <= 1.3 * budget for budget, growth in attempts)
    assert len(attempts) <= 4
