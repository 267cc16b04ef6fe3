"""Compiled code on disk, in a form that cannot hurt.

Numba's own cache has an index for each function, which processes update without a lock, and trusts what it reads. Here
each piece of code has a file of its own, named by a digest of all that it depends on, and moved into place when whole.
A file that fails its checksum is a miss, and a write that fails is no error.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

_PACKAGE = Path(__file__).parents[1]
# Read at import, so that an upgrade under a running process cannot label old code as new.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).hexdigest()
_CHECKSUM_BYTES = 32


def folders() -> list[Path]:
    """All are read, so a read-only install finds what was compiled into it. The first that can be is written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "dimscan")]
    return [_PACKAGE / "__pycache__" / "kernels", Path(AppDirs("numba", appauthor=False).user_cache_dir, "dimscan")]


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@cache
def _toolchain() -> str:
    config, cpu = numba.config, cpu_target.target_context.codegen().magic_tuple()
    settings = (bool(config.BOUNDSCHECK), int(config.OPT), config.LOOP_VECTORIZE, config.SLP_VECTORIZE)
    return repr((_SOURCES, sys.version_info[:2], numba.__version__, llvmlite.__version__, cpu, settings))


def digest(name: str) -> str:
    """Of the code that `name` describes, as this process would compile it."""
    return hashlib.sha256((_toolchain() + name).encode()).hexdigest()[:32]


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def load(name: str) -> Any:
    """What was saved under this name, or None."""
    key = digest(name)
    for folder in folders():
        with suppress(OSError):
            stored = (folder / f"{key}.nbc").read_bytes()
            if stored[:_CHECKSUM_BYTES] == _checksum(key, stored[_CHECKSUM_BYTES:]):
                return pickle.loads(stored[_CHECKSUM_BYTES:])
    return None


def save(name: str, value: Any) -> bool:
    """Whether it could be saved."""
    key, content = digest(name), numba.core.serialize.dumps(value)
    for folder in folders():
        draft = folder / f"{uuid.uuid4().hex}.part"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(folder / f"{key}.nbc")
        except OSError:
            with suppress(OSError):
                draft.unlink()
        else:
            return True
    return False
