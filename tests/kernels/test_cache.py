"""The cache of compiled code, with a process for each run."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dimscan_kernels
from support import run_python

# Prints a result, then what was announced: False before compiling, True if the code could not be saved.
PROBE = """
import sys, numpy as np
from dimscan_kernels.codes import renumber
from dimscan_kernels.runtime.units import on_compile
notices = []
with on_compile(notices.append):
    print(renumber(np.ones(10_000, (sys.argv[1:] or ["i8"])[0]), 0, np.array([5, 6], np.uint16), 1).sum(), *notices)
"""
COMPILED, LOADED, NOT_SAVED = "60000 False", "60000", "60000 False True"


@pytest.fixture
def installed(tmp_path):
    """The environment of a copy of the kernels, whose user has no home."""
    source = Path(dimscan_kernels.__file__).parent
    shutil.copytree(source, tmp_path / "dimscan_kernels", ignore=shutil.ignore_patterns("__pycache__"))
    (home := tmp_path / "no folder").touch()
    return {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_CACHE_DIR": ""}


def test_upgrade_over_a_warm_cache(installed, tmp_path):
    assert [run_python(PROBE, **installed) for _ in range(2)] == [COMPILED, LOADED]
    with (tmp_path / "dimscan_kernels" / "runtime" / "intrinsics.py").open("a") as other_file:
        other_file.write("# a newer release\n")
    assert run_python(PROBE, **installed) == COMPILED


def test_nowhere_to_write(installed, tmp_path):
    # Files where the cache folders would go stop root too, which permissions do not.
    (tmp_path / "dimscan_kernels" / "__pycache__").touch()
    assert [run_python(PROBE, **installed) for _ in range(2)] == [NOT_SAVED] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_full_disk_is_survived_and_a_warm_cache_is_still_read(installed, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))" + PROBE
    assert run_python(full, **installed) == NOT_SAVED
    assert not [*tmp_path.rglob("*.nbc"), *tmp_path.rglob("*.part")]
    assert [run_python(PROBE, **installed), run_python(full, **installed)] == [COMPILED, LOADED]


def test_damaged_files_are_compiled_again(tmp_path):
    assert run_python(PROBE, NUMBA_CACHE_DIR=str(tmp_path)) == COMPILED
    first, second = tmp_path.rglob("*.nbc")
    sound, other = first.read_bytes(), second.read_bytes()
    for damaged in (b"", sound[:-9], sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:], other):
        first.write_bytes(damaged)
        assert run_python(PROBE, NUMBA_CACHE_DIR=str(tmp_path)) == COMPILED
    assert run_python(PROBE, NUMBA_CACHE_DIR=str(tmp_path)) == LOADED


def test_processes_that_compile_different_things_at_once(tmp_path):
    def probe(dtype):
        return run_python(PROBE, dtype, NUMBA_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(probe, ["i1", "i2", "i4", "i8"])) == [COMPILED] * 4
        assert list(pool.map(probe, ["i1", "i2", "i4", "i8"])) == [LOADED] * 4


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("python", "own_share"), [(sys.executable, range(1, 7)), (shutil.which("false"), [7]), ("none", [7])]
)
def test_other_processes_help_but_are_not_needed(python, own_share, tmp_path):
    code = """
    import sys, numpy as np
    from dimscan_kernels import codes
    from dimscan_kernels.runtime import stages, units
    sys.executable, own, compile_to_cache = sys.argv[1], [], units.compile_to_cache
    units.compile_to_cache = lambda unit: own.append(unit) or compile_to_cache(unit)
    def slowly(unit):
        import time; time.sleep(0.6 * (sys.argv[2] == "True"))
        return unit
    units.shared_out = lambda *arguments, real=units.shared_out: map(slowly, real(*arguments))
    outs = np.zeros((6, 1), np.uint16)
    kinds = zip(["i1", "i2", "i4", "i8", "u1", "u2"], outs)
    calls = [codes._renumber(np.ones(1, kind), 0, np.uint16([5, 6]), 1, out) for kind, out in kinds]
    stages.Schedule(calls, 2).run(2, range(1))
    print(outs.sum(), len(own))
    """
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    total, compiled_here = map(int, run_python(code, python, python == sys.executable, **environment).split())
    assert (total, compiled_here in own_share) == (36, True)
