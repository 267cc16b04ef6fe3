"""Compile in several processes at once, which hand their code over through the cache.

Nothing depends on the others: whatever they have not cached by the end, the first process compiles itself.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import numba

from . import cache

Unit = TypeVar("Unit")
_MOST_PROCESSES = 6
_UNITS_PER_PROCESS = 2  # a process takes about as long to start as a unit to compile
_PATIENCE_SECONDS = 60
_CHILD = f"""
import os, pickle, sys
with open(sys.argv[1], "rb") as file:
    sys.path[:], units = pickle.load(file), file.read()
from {__package__}.side_by_side import claimed
from {__package__}.units import compile_to_cache
for unit in claimed(pickle.loads(units), sys.argv[1]):
    compile_to_cache(unit)
os._exit(0)
"""


def claimed(units: Sequence[Unit], plan: str) -> Iterator[Unit]:
    """Those that no other process has taken yet."""
    for number, unit in enumerate(units):
        try:
            Path(f"{plan}.{number}").touch(exist_ok=False)
        except OSError:
            continue
        yield unit


def _start(units: Sequence[Unit], count: int, stack: ExitStack) -> tuple[str, list["subprocess.Popen[bytes]"]]:
    plan = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dimscan-", ignore_cleanup_errors=True)), "plan")
    plan.write_bytes(pickle.dumps(sys.path) + pickle.dumps(units))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR), "OPENBLAS_NUM_THREADS": "1"}
    quiet = subprocess.DEVNULL
    children = []
    for _ in range(count):
        command = [sys.executable, "-P", "-c", _CHILD, str(plan)]
        children.append(stack.enter_context(subprocess.Popen(command, 0, None, quiet, quiet, quiet, env=environment)))
        stack.callback(children[-1].kill)
    return str(plan), children


def shared_out(units: Sequence[Unit], processes: int) -> Iterator[Unit]:
    """The units, those that this process is to compile first. The rest come when the others have cached them."""
    others = min(processes, _MOST_PROCESSES, len(units) // _UNITS_PER_PROCESS) - 1
    done = []
    if others > 0 and sys.executable and not hasattr(sys, "frozen") and cache.writable_folder():
        with ExitStack() as stack, suppress(OSError, subprocess.TimeoutExpired):
            plan, children = _start(units, others, stack)
            for unit in claimed(units, plan):
                done.append(unit)
                yield unit
            for child in children if len(done) < len(units) else ():
                child.wait(_PATIENCE_SECONDS)
    yield from (unit for unit in units if unit not in done)
