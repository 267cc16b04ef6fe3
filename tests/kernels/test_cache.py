"""The cache of compiled code, with a process for each run."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import dimscan_kernels
from support import run_python

# Prints a result, then what was announced: False before compiling, True if the code could not be saved.
PROBE = """
import sys, numpy as np
from dimscan_kernels.codes import renumber
from dimscan_kernels.compiling import compiled, on_compile
notices = []
with on_compile(notices.append):
    total = renumber(np.ones(10_000, (sys.argv[1:] or ["i8"])[0]), 0, np.array([5, 6], np.uint16), 1).sum()
assert notices or not any(jitted.stats.cache_misses for jitted in compiled.values()), "Numba compiled without a notice"
print(total, *notices)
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
    with (tmp_path / "dimscan_kernels" / "simd" / "scalars.py").open("a") as other_file:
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
    assert not [*tmp_path.rglob("*.nb[ci]*")]
    assert [run_python(PROBE, **installed), run_python(full, **installed)] == [COMPILED, LOADED]


def test_a_read_only_install_reads_its_cache_and_writes_to_the_users(installed, tmp_path):
    assert run_python(PROBE, **installed) == COMPILED
    package = tmp_path / "dimscan_kernels"
    # Permissions do not stop root, so the process is told that it has none.
    read_only = f"import os; os.access = lambda path, mode: not str(path).startswith({str(package)!r})" + PROBE
    before = {path: path.read_bytes() for path in package.rglob("*.nb[ci]")}
    assert [run_python(read_only, dtype, **installed) for dtype in ("i8", "i4")] == [LOADED, NOT_SAVED]
    with_home = installed | {"XDG_CACHE_HOME": str(tmp_path / "home")}
    assert [run_python(read_only, "i4", **with_home) for _ in range(2)] == [COMPILED, LOADED]
    assert before == {path: path.read_bytes() for path in package.rglob("*.nb[ci]")}


def test_damaged_files_are_compiled_again(tmp_path):
    assert run_python(PROBE, "i4", NUMBA_CACHE_DIR=str(tmp_path)) == COMPILED
    (of_other_types,) = tmp_path.rglob("*.nbc")
    assert run_python(PROBE, NUMBA_CACHE_DIR=str(tmp_path)) == COMPILED
    (code,) = set(tmp_path.rglob("*.nbc")) - {of_other_types}
    (index,) = code.parent.glob("*.nbi")
    sound = code.read_bytes()
    one_bit_off = sound[:999] + bytes([sound[999] ^ 1]) + sound[1000:]
    for path, damaged in [(index, b""), (code, sound[:-9]), (code, one_bit_off), (code, of_other_types.read_bytes())]:
        path.write_bytes(damaged)
        assert run_python(PROBE, NUMBA_CACHE_DIR=str(tmp_path)) == COMPILED
    assert run_python(PROBE, NUMBA_CACHE_DIR=str(tmp_path)) == LOADED


def test_processes_that_compile_different_things_at_once(tmp_path):
    def probe(dtype):
        return run_python(PROBE, dtype, NUMBA_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(probe, ["i1", "i2", "i4", "i8"])) == [COMPILED] * 4
        assert list(pool.map(probe, ["i1", "i2", "i4", "i8"])) == [LOADED] * 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_compile_leaves_no_process_and_no_temporary_file(tmp_path):
    code = """if True:
    import sys, dimscan
    from numba.core import event
    class Pause(event.Listener):
        def on_start(self, _): pass
        def on_end(self, found):
            if found.data["dispatcher"].__name__ == "count_keys":
                print("compiling", flush=True)
                sys.stdin.read()
    event.register("numba:compile", Pause())
    dimscan.score(*dimscan.datasets.simulate(5_000, 8, 3), n_threads=2)
    """
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "TMPDIR": str(temporary)}
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe, env=environment) as process:
        assert process.stdout.readline() == b"compiling\n"
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    assert (children, list(temporary.iterdir())) == ([], [])
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} == {"", ".nbi", ".nbc"}
