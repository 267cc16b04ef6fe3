"""Each trap needs a process of its own."""

import sys
from pathlib import Path

import pytest

from support import FIXTURES, run_python

SETUP = """
import dimscan
x, labels = dimscan.datasets.simulate(30_000, 8, 5)
def job(_=None):
    return dimscan.score(x, labels).summary().round(12).tolist()
"""
needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork")


def test_import_and_scoring_load_nothing_heavy():
    loaded = run_python(SETUP + "job(); import sys; print(*sys.modules)").split()
    assert "numba" in loaded
    assert not {"torch", "anndata", "matplotlib", "sklearn", "dask", "spflow"} & set(loaded)


def test_results_and_help_need_no_numba():
    code = f"""
    import sys, dimscan
    from dimscan._cli import build_parser
    build_parser().format_help()
    print("numpy" in sys.modules, end=" ")
    dimscan.load({str(FIXTURES / "comparison_v1.npz")!r}).table
    print("numba" in sys.modules)
    """
    assert run_python(code) == "False False"


def test_without_the_compiler():
    code = "import sys; from dimscan._cli import main; sys.stderr = sys.stdout; main(['demo'])"
    assert run_python(code, NUMBA_DISABLE_JIT="1").endswith("without Numba's compiler: unset NUMBA_DISABLE_JIT")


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


def test_with_bounds_checks():
    tests = Path(__file__).parents[1]
    chosen = [
        tests / "kernels" / "test_against_reference.py",
        tests / "kernels" / "test_stages.py",
        tests / "evidence" / "test_tails.py",
    ]
    report = run_python(
        "import sys, pytest; sys.exit(pytest.main(['-qx', *sys.argv[1:]]))",
        *chosen,
        timeout=600,
        NUMBA_BOUNDSCHECK="1",
    )
    assert " passed" in report
