import importlib
import importlib.util
import os
import sys
import types
from pathlib import Path

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import dimscan
from dimscan._cli import main

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "DIMSCAN_TEST_DATA" not in os.environ:
        pytest.skip("DIMSCAN_TEST_DATA does not name the folder of real files")
    return Path(os.environ["DIMSCAN_TEST_DATA"])


@pytest.fixture(scope="session")
def drvi():
    """`drvi.utils.metrics`. Its parent packages are left empty, since they import scvi-tools."""
    found = importlib.util.find_spec("drvi")
    if found is None:
        pytest.skip("drvi-py is not installed")
    for name in ("drvi", "drvi.utils"):
        package = sys.modules[name] = types.ModuleType(name)
        package.__path__ = [str(Path(found.origin).parent.joinpath(*name.split(".")[1:]))]
    return importlib.import_module("drvi.utils.metrics")


@pytest.fixture
def run(capsys):
    """The command, giving (status, standard output, standard error)."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return (status, *capsys.readouterr())

    return run


@pytest.fixture
def latent():
    return dimscan.datasets.simulate(300, 5, 4)


@pytest.fixture
def adata(latent):
    x, labels = latent
    rng = np.random.default_rng(1)
    obs = pd.DataFrame(
        {"cell_type": labels.array, "batch": pd.Categorical(rng.choice(["a", "b", None], len(x)))},
        index=[f"cell-{i}" for i in range(len(x))],
    )
    counts = rng.poisson(0.4, (len(x), 7)).astype(np.float32)
    return anndata.AnnData(
        counts,
        obs=obs,
        var=pd.DataFrame(index=[f"gene{j}" for j in range(7)]),
        obsm={"X_pca": x, "X_umap": x[:, :2].astype(np.float64)},
        layers={"noisy": counts + rng.random(counts.shape, np.float32)},
    )


@pytest.fixture
def h5ad(adata, tmp_path):
    adata.write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"
