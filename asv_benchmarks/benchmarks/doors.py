"""Files and commands, each with its floor: the work that any program would have to do."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import h5py
import numpy as np
import pandas as pd
from pyarrow import csv, parquet

import dimscan

from . import workloads


class Door(NamedTuple):
    call: Callable[[], Any]
    floor: Callable[[], Any]


def _obs(labels: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"type": labels.array}, [f"AAACCTGA{cell:08}-1" for cell in range(len(labels))])


def _python(*arguments: Any) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _table(suffix: str, folder: Path) -> Door:
    """Against pyarrow's read of both files, one pandas lookup of the names, and the score in memory."""
    (x, labels), path, metadata = workloads.latent(400_000, 40, 30), folder / f"x.{suffix}", folder / "cells.csv"
    obs = _obs(labels).rename_axis("cell")
    shuffled, table = obs.sample(frac=1, random_state=0), pd.DataFrame(x, obs.index).add_prefix("z").reset_index()
    shuffled.to_csv(metadata)
    getattr(table, f"to_{suffix}")(path, index=False)
    values = x if suffix == "parquet" else table.iloc[:, 1:].astype(str).to_numpy(float)

    def floor() -> None:
        (parquet.read_table if suffix == "parquet" else csv.read_csv)(path), csv.read_csv(metadata)
        pd.Index(shuffled.index.to_numpy()).get_indexer(obs.index)
        dimscan.score(values, labels)

    return Door(partial(dimscan.score, path, "type", metadata=metadata), floor)


def _gzip(kind: str, folder: Path) -> Door:
    """Against h5py's read of the same arrays."""
    x, labels = workloads.latent(1_000_000, 32) if kind == "dense" else workloads.gene_counts()
    x, path = x if kind == "dense" else x[:, : x.shape[1] // 2], folder / "x.h5ad"
    anndata.AnnData(x, _obs(labels)).write_h5ad(path, compression="gzip")

    def floor() -> None:
        with h5py.File(path) as file:
            for name in ("X",) if kind == "dense" else ("X/data", "X/indices"):
                file[name][...]

    return Door(partial(dimscan.score, path, "type"), floor)


def _small_command(folder: Path) -> Door:
    """Against importing numba, pandas and h5py."""
    x, labels = workloads.latent(700, 50, 10)
    anndata.AnnData(obs=_obs(labels), obsm={"X_pca": x}).write_h5ad(path := folder / "x.h5ad")
    command = "-m", "dimscan", "score", path, "--labels", "type", "--embedding", "X_pca"
    return Door(partial(_python, *command), partial(_python, "-c", "import numba, pandas, h5py"))


def _many_runs(folder: Path) -> Door:
    """Against the same command without --out."""
    (x, labels), rng = workloads.latent(100_000, 32, 20), np.random.default_rng(0)
    runs = {
        f"run{number}": x + rng.standard_normal(x.shape, np.float32) for number in range(40 // workloads.SHRINK or 2)
    }
    anndata.AnnData(obs=_obs(labels), obsm=runs).write_h5ad(path := folder / "x.h5ad")
    command = "-m", "dimscan", "score", path, "--labels", "type", *(f"--embedding={key}" for key in runs)

    def call() -> None:
        shutil.rmtree(folder / "out", ignore_errors=True)
        _python(*command, "--out", folder / "out")

    return Door(call, partial(_python, *command))


DOORS: dict[str, Callable[[Path], Door]] = {
    "Parquet and metadata": partial(_table, "parquet"),
    "CSV and metadata": partial(_table, "csv"),
    "gzip, dense": partial(_gzip, "dense"),
    "gzip, sparse": partial(_gzip, "sparse"),
    "small command": _small_command,
    "40 runs with --out": _many_runs,
}
