"""A guard around Numba's cache, which by itself has four traps.

It misses a change to a helper in another file; it trusts a damaged file; two processes that add signatures to one
function can mix them up; and it does not read a folder that it cannot write. So each signature of a kernel gets a
folder to itself, which is named after all that the code depends on, and which holds a checksum of Numba's files.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numba
from llvmlite import binding

_PACKAGE = Path(__file__).parent
# Read at import, so that an upgrade under a running process cannot label old code as new.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).hexdigest()
_CHECKSUM = "checksum"


def _roots() -> list[Path]:
    """All are read, so a read-only install finds what was compiled into it. The first that can be is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "dimscan")]
    user = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [_PACKAGE / "__pycache__" / "kernels", Path(user, "numba", "dimscan")]


@cache
def _toolchain() -> str:
    config = numba.config
    cpu = config.CPU_NAME or binding.get_host_cpu_name()
    features = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
    settings = bool(config.BOUNDSCHECK), int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE
    return repr((_PACKAGE, _SOURCES, sys.version_info[:2], numba.__version__, cpu, features, settings))


def digest(description: str) -> str:
    """Of the code that is so described, as this process would compile it."""
    return hashlib.sha256((_toolchain() + description).encode()).hexdigest()[:16]


def _checksum(folder: Path) -> bytes:
    files = sorted(folder.rglob("*.nb[ci]"))
    return hashlib.sha256(folder.name.encode() + b"".join(path.read_bytes() for path in files)).digest()


def intact_folder(name: str) -> Path | None:
    """The folder of this name whose files match their checksum, if there is one."""
    for root in _roots():
        with suppress(OSError):
            if (root / name / _CHECKSUM).read_bytes() == _checksum(root / name):
                return root / name
    return None


def empty_folder(name: str) -> Path | None:
    """A folder of this name that can be written to, cleared of whatever a damaged disk or a killed process left."""
    for root in _roots():
        folder = root / name
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            for path in filter(Path.is_file, list(folder.rglob("*"))):
                path.unlink(missing_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@contextmanager
def caching_in(folder: Path) -> Iterator[None]:
    """A function that is given `cache=True` within this uses the folder, whose checksum is then brought up to date."""
    if os.access(folder, os.W_OK):
        with _numba_cache_dir(folder):
            yield
        if intact_folder(folder.name) != folder:
            (folder / _CHECKSUM).write_bytes(_checksum(folder))
    else:
        with tempfile.TemporaryDirectory(prefix="dimscan-") as copy, _numba_cache_dir(Path(copy)):
            for path in folder.rglob("*.nb[ci]"):  # not `copytree`, which would copy the permissions too
                Path(copy, path.parent.name).mkdir(exist_ok=True)
                shutil.copyfile(path, Path(copy, path.relative_to(folder)))
            yield


@contextmanager
def _numba_cache_dir(folder: Path) -> Iterator[None]:
    found = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        yield
    finally:
        numba.config.CACHE_DIR = found
