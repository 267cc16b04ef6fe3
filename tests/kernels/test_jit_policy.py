"""Each trap needs a process of its own."""

import shutil
import sys
from pathlib import Path

import pytest

import dimscan_kernels
from support import run_python

SETUP = """
import dimscan
x, labels = dimscan.datasets.simulate(30_000, 8, 5)
def job(_=None):
    return dimscan.score(x, labels).summary().round(12).tolist()
"""
PROBE = """
import numpy as np
from dimscan_kernels.codes import renumber
from dimscan_kernels.jit import on_compile
compiled = []
with on_compile(lambda: compiled.append(1)):
    print(renumber(np.array([1]), 0, np.array([5, 6], np.uint16), 1)[0], bool(compiled))
"""
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")


def test_import_and_scoring_load_nothing_heavy():
    loaded = run_python(SETUP + "job(); import sys; print(*sys.modules)").split()
    assert "numba" in loaded
    assert not {"torch", "anndata", "matplotlib", "sklearn", "dask", "spflow"} & set(loaded)


def test_kernels_never_import_the_api():
    code = """
    import pkgutil, sys, dimscan_kernels
    for module in pkgutil.walk_packages(dimscan_kernels.__path__, "dimscan_kernels."):
        __import__(module.name)
    print("dimscan" in sys.modules, "pandas" in sys.modules)
    """
    assert run_python(code) == "False False"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_python_threads(layer):
    code = """
from concurrent.futures import ThreadPoolExecutor
print(list(ThreadPoolExecutor(4).map(job, range(40))) == [job()] * 40)
"""
    assert run_python(SETUP + code, NUMBA_THREADING_LAYER=layer) == "True"


@needs_fork
def test_fork_after_a_parallel_call():
    code = """
import multiprocessing
first = job()
print(multiprocessing.get_context("fork").Pool(2).map_async(job, range(4)).get(120) == [first] * 4)
"""
    assert run_python(SETUP + code) == "True"


@needs_fork
def test_first_import_in_a_child_forked_after_torch():
    code = f"""
    import os, signal, torch
    torch.randn(1000, 1000).exp().sum()
    if os.fork() == 0:
        signal.alarm(120)
        exec({SETUP!r})
        print(len(job()), flush=True)
        os._exit(0)
    os.wait()
    """
    assert run_python(code) == "12"


def test_host_thread_settings_are_left_as_found():
    code = """
import numba
job()
numba.set_num_threads(1)
dimscan.score(x, labels, n_threads=2)
print(torch.get_num_threads(), numba.get_num_threads())
"""
    assert run_python("import torch; torch.set_num_threads(1); torch.ones(9).sum()" + SETUP + code) == "1 1"


@pytest.fixture
def installed(tmp_path):
    shutil.copytree(
        Path(dimscan_kernels.__file__).parent,
        tmp_path / "dimscan_kernels",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    return tmp_path


def test_upgrade_over_a_warm_cache(installed):
    assert run_python(PROBE, PYTHONPATH=str(installed)) == "6 True"
    assert run_python(PROBE, PYTHONPATH=str(installed)) == "6 False"
    with (installed / "dimscan_kernels" / "intrinsics.py").open("a") as other_file:
        other_file.write("# a newer release\n")
    assert run_python(PROBE, PYTHONPATH=str(installed)) == "6 True"


def test_read_only_install(installed):
    # Files where the cache folders would go stop root too, which permissions do not.
    blocked = installed / "dimscan_kernels" / "__pycache__"
    blocked.touch()
    environment = {
        "PYTHONPATH": str(installed),
        "HOME": str(blocked),
        "XDG_CACHE_HOME": str(blocked),
        "NUMBA_CACHE_DIR": "",
    }
    assert [run_python(PROBE, **environment) for _ in range(2)] == ["6 True"] * 2


def test_with_bounds_checks():
    tests = Path(__file__).parents[1]
    chosen = [tests / "kernels" / "test_against_reference.py", tests / "evidence" / "test_tails.py"]
    # One thread, since an error inside a parallel loop is not reliably raised; the tests still split columns in parts.
    report = run_python(
        "import sys, pytest; sys.exit(pytest.main(['-qx', *sys.argv[1:]]))",
        *chosen,
        timeout=600,
        NUMBA_BOUNDSCHECK="1",
        NUMBA_NUM_THREADS="1",
    )
    assert " passed" in report
