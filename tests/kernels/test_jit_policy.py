"""Each trap needs a process of its own."""

import ast
import sys
from pathlib import Path

import pytest

import dimscan_kernels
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


@needs_fork
def test_fork_while_another_thread_compiles(tmp_path):
    code = """
    import os, signal, threading, numpy as np
    from numba.core import event
    from dimscan_kernels.codes import renumber
    def job(dtype):
        return renumber(np.ones(10_000, dtype), 0, np.uint16([5, 6]), 1).sum()
    compiling, forking = threading.Event(), threading.Event()
    class Pause(event.Listener):
        def on_start(self, _):
            compiling.set()
            forking.wait()
        def on_end(self, _): pass
    event.register("numba:compile", Pause())
    os.register_at_fork(before=forking.set)
    threading.Thread(target=job, args=["i8"]).start()
    compiling.wait()
    if os.fork() == 0:
        signal.alarm(60)
        print(job("i4"), flush=True)
        os._exit(0)
    os.wait()
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "60000"


def test_the_pool_is_started_by_the_calling_thread():
    """TBB warns at every fork from any other thread than the one that started it."""
    code = """
import threading, numba
callers = set()
numba.get_num_threads = lambda real=numba.get_num_threads: callers.add(threading.get_ident()) or real()
job()
print(callers == {threading.get_ident()})
"""
    assert run_python(SETUP + code) == "True"


def test_scoring_in_a_thread_that_outlives_the_main_one():
    code = """
import threading
score = dimscan.score
threading.Thread(target=lambda: threading.main_thread().join() or print(score(x, labels, n_threads=2).n_cells)).start()
"""
    assert run_python(SETUP + code) == "30000"


def test_compiling_in_a_thread_that_outlives_the_main_one(tmp_path):
    code = """
    import threading, numpy as np
    from dimscan_kernels.codes import renumber
    def job():
        threading.main_thread().join()
        print(renumber(np.ones(10**6, "i8"), 0, np.uint16([5, 6]), 2).sum())
    threading.Thread(target=job).start()
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "6000000"


def test_a_profile_names_each_phase():
    code = """
import cProfile, pstats
job()
with cProfile.Profile() as profile:
    job()
print(*pstats.Stats(profile).get_stats_profile().func_profiles)
"""
    names = run_python(SETUP + code, NUMBA_ENABLE_SYS_MONITORING="1").split()
    assert {"sort_buckets", "find_ties", "list_members", "nn_alignment", "threshold_search"} <= set(names)


def test_only_numbas_public_modules_are_imported():
    allowed = {"numba.prange", "numba.types", "numba.extending", "numba.core.cgutils"}
    imported = set()
    for path in Path(dimscan_kernels.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {module + alias.name for alias in node.names}
    of_numba = {name for name in imported if name.startswith("numba.") and not name.startswith("numba.extending.")}
    assert of_numba == allowed


def test_host_thread_settings_are_left_as_found():
    code = """
import numba
job()
numba.set_num_threads(1)
dimscan.score(x, labels, n_threads=2)
print(torch.get_num_threads(), numba.get_num_threads())
"""
    assert run_python("import torch; torch.set_num_threads(1); torch.ones(9).sum()" + SETUP + code) == "1 1"


def test_torch_that_is_imported_later_gets_its_default_thread_count():
    assert run_python(SETUP + "job(); import torch; print(torch.get_num_threads())", OMP_NUM_THREADS="1") == "1"


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP")
@pytest.mark.parametrize(
    ("chosen", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "77"}, 77), ({"OMP_WAIT_POLICY": "passive"}, 0)]
)
def test_idle_threads_soon_sleep_unless_the_user_has_chosen(chosen, spins):
    code = f"""
    import os
    os.dup2(1, 2)  # OpenMP prints its settings as errors
    os.environ.pop("GOMP_SPINCOUNT", None)
    os.environ.pop("OMP_WAIT_POLICY", None)
    os.environ.update({chosen}, OMP_DISPLAY_ENV="verbose", NUMBA_THREADING_LAYER="omp")
    from dimscan_kernels.threads import start_pool
    before = dict(os.environ)
    start_pool()
    assert dict(os.environ) == before
    """
    assert f"GOMP_SPINCOUNT = '{spins}'" in run_python(code)


def test_with_bounds_checks():
    tests = Path(__file__).parents[1]
    chosen = [
        tests / "kernels" / "test_against_reference.py",
        tests / "kernels" / "test_parts.py",
        tests / "evidence" / "test_tails.py",
    ]
    report = run_python(
        "import sys, pytest; sys.exit(pytest.main(['-qx', *sys.argv[1:]]))",
        *chosen,
        timeout=900,
        NUMBA_BOUNDSCHECK="1",
        NUMBA_NUM_THREADS="1",  # Numba can lose an exception from a parallel loop. Columns are still run in parts.
    )
    assert " passed" in report
