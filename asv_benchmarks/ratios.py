"""The figures of docs/performance.md: each is timed beside its yardstick in the same run.

python asv_benchmarks/ratios.py [SECTION ...], where a section is one of the functions listed at the end.
"""

import json
import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from benchmarks import correlating, doors, suite, workloads

import dimscan

THREADS = numba.config.NUMBA_NUM_THREADS
AVX512 = "X86_V4 AVX512_ICL AVX512_SPR"  # with these, the sort's speed differs severalfold between processors


def seconds(call: Callable[[], Any], repeat: int = 5) -> float:
    return min(timeit.repeat(call, number=1, repeat=repeat))


def _sort_on_all_cores(columns: np.ndarray) -> float:
    def sort_share(first: int) -> None:
        for column in columns[first::THREADS]:
            np.sort(column)

    with ThreadPoolExecutor(THREADS) as pool:
        return seconds(lambda: list(pool.map(sort_share, range(THREADS))))


def bare_sort(x: np.ndarray) -> float:
    """NumPy's sort of columns that are already contiguous. NumPy picks it at import, hence the new process."""
    with patch.dict(os.environ, NPY_DISABLE_CPU_FEATURES=AVX512), get_context("spawn").Pool(1) as process:
        return process.apply(_sort_on_all_cores, [np.ascontiguousarray(x.T)])


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def scores() -> None:
    for name, make in workloads.DENSE.items():
        x, labels = make()
        calls = [partial(dimscan.score, x, labels, n_threads=threads) for threads in (THREADS, 1)]
        # In turns, so that a slow spell of the machine does not fall on one side.
        floor, own, alone = np.min([[bare_sort(x), *(seconds(call, 3) for call in calls)] for _ in range(5)], axis=0)
        row(name, f"{own:.3f}", f"{own / floor:.2f}", f"{alone / own:.2f}")


def interfaces() -> None:
    x, labels = workloads.latent()
    usual = seconds(partial(dimscan.score, x, labels))
    row("score", f"{usual:.4f}", f"bare sort {bare_sort(x):.4f}")
    for name in suite.Interfaces.params:
        row(name, f"{seconds(suite.Interfaces().make(name)):.4f}")
    joining = suite.Joining()
    row("concat and aggregate", f"{seconds(joining.make(''), 2):.2f}")
    for name, make in workloads.SPARSE.items():
        row(name, f"{seconds(partial(dimscan.score, *make())):.4f}")


def files_and_commands() -> None:
    for name, make in doors.DOORS.items():
        with tempfile.TemporaryDirectory() as folder:
            door = make(Path(folder))
            own, floor = np.min([[seconds(call, 1) for call in door] for _ in range(5)], axis=0)
            row(name, f"{own:.2f}", f"{floor:.2f}", f"{own / floor:.2f}")


def uncertainty() -> None:
    calls = {name: suite.Uncertainty().make(name) for name in suite.Uncertainty.params}
    times = {name: seconds(call, 3) for name, call in calls.items()}
    for name, call in calls.items():
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(name, f"{times[name]:.2f}", f"{times[name] / times['plain']:.1f}", f"{peak / 1e6:.0f}")


def other_work() -> None:
    for benchmark in (suite.ManyClasses, correlating.Correlate, suite.Rerun):
        for name in benchmark.params:
            instance = benchmark()  # it may own the files that the call reads
            row(name, f"{seconds(instance.make(name), 2):.2f}")


def factors() -> None:
    from scipy import stats
    from sklearn.metrics import mutual_info_score

    x, columns = workloads.with_factors()
    plain, part = seconds(partial(dimscan.score, x, columns["type"])), x[:, 0]

    def by_scipy() -> None:
        """One dimension. Each factor's bins are made once for all dimensions, and are not timed."""
        bins = np.digitize(part, np.histogram(part, 20)[1][:-1])
        for name, own in levels.items():
            mutual_info_score(bins, own)
            if name in ("depth", "time", "mito"):
                stats.spearmanr(part, columns[name]), np.corrcoef(part, columns[name])

    levels = {name: stats.rankdata(own.cat.codes if name == "type" else own) for name, own in columns.items()}
    levels = {name: (20 * own / (len(x) + 1)).astype(int) for name, own in levels.items()}
    peers = seconds(by_scipy, 2) * x.shape[1]
    for name in suite.Factors.params:
        own = seconds(suite.Factors().make(name))
        row(name, f"{own:.2f}", f"{own / plain:.1f}", f"{peers / own:.0f}")


def evidence() -> None:
    import torch
    from spflow import measures

    for name in workloads.CIRCUITS:
        model, rows = workloads.circuit(name)

        def per_row(module: Any, count: int, repeat: int, model: Any = model, rows: Any = rows) -> float:
            call = partial(module.weight_of_evidence_leave_one_out, model, y_index=64, y_value=0, n=1000, k=30)
            with torch.no_grad():
                return seconds(partial(call, x_instance=rows[:count]), repeat) / count

        ours, theirs = per_row(dimscan.evidence, len(rows), 5), per_row(measures, 1000, 2)
        single = per_row(measures, 1, 3) / per_row(dimscan.evidence, 1, 3)
        row(name, f"{theirs * 1e6:,.0f}", f"{ours * 1e6:.2f}", f"{theirs / ours:,.0f}", f"{single:.0f}")


def _write_h5ad(path: Path, cells: int, dims: int) -> None:
    """A million cells at a time, so that the matrix is never in memory."""
    import anndata
    import h5py
    import pandas as pd

    x, labels = workloads.latent(1_000_000, dims)
    repeats, rng = cells // len(x), np.random.default_rng(0)
    anndata.AnnData(x[:1]).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        del file["X"], file["obs/_index"]
        file["obs/_index"] = np.arange(cells).astype("S9")
        file["obs"].attrs["column-order"] = ["type"]
        anndata.io.write_elem(
            file["obs"], "type", pd.Categorical.from_codes(np.tile(labels.cat.codes, repeats), labels.cat.categories)
        )
        stored = file.create_dataset("X", (cells, dims), np.float32)
        for start in range(0, cells, len(x)):
            stored[start : start + len(x)] = x + rng.standard_normal(x.shape, np.float32) / 10


_IN_A_NEW_PROCESS = """
import json, pathlib, sys, timeit, dimscan, h5py, anndata
path, max_memory = sys.argv[1:]
def whole():
    with h5py.File(path) as file:
        dimscan.score(file["X"][:], anndata.io.read_elem(file["obs/type"]))
call = whole if max_memory == "whole" else lambda: dimscan.score(path, "type", max_memory=max_memory)
time = min(timeit.repeat(call, number=1, repeat=2))
peak = pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(json.dumps([time, int(peak) * 1024]))
"""


def _from_a_file(cells: int, dims: int, *budgets: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _write_h5ad(path := Path(folder, "atlas.h5ad"), cells, dims)
        os.sync()  # so that writing the file out is not timed
        for budget in budgets:
            time, peak = json.loads(subprocess.check_output([sys.executable, "-c", _IN_A_NEW_PROCESS, path, budget]))
            row(f"{cells:,} x {dims}", budget, f"{time:.2f}", f"{time / cells / dims * 1e9:.1f}", f"{peak / 1e9:.2f}")


def scale() -> None:
    for cells in (1_000_000, 10_000_000, 50_000_000):
        _from_a_file(cells, 32, "3.5GB")


def files() -> None:
    _from_a_file(8_000_000, 64, "whole", "600MB")


if __name__ == "__main__":
    every = scores, interfaces, files_and_commands, uncertainty, other_work, factors, evidence, scale, files
    sections = {section.__name__: section for section in every}
    for chosen in sys.argv[1:] or sections:
        print(chosen)
        sections[chosen]()
