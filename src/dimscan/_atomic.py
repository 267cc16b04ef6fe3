"""Writes that leave either the earlier files or the new ones, never a part."""

import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
_DRAFT = re.compile(r"\.(?:([0-9a-f]{8})-(\d+)-)?[0-9a-f]{32}\.part")
_ABANDONED_SECONDS = 24 * 3600


@cache
def _machine() -> str:
    """Equal where process numbers mean the same: containers can share a host name."""
    namespace = Path("/proc/self/ns/pid").resolve().name
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}"


def _is_abandoned(draft: Path, machine: str | None, process: str | None) -> bool:
    import psutil

    if machine == _machine() and process is not None:
        return not psutil.pid_exists(int(process))
    return time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS


def _remove(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.unlink(missing_ok=True)


def remove_abandoned_drafts(folder: Path) -> None:
    """A killed process cannot clean up, so the next writer does."""
    for draft in folder.glob(".*.part"):
        with suppress(OSError):
            if (owner := _DRAFT.fullmatch(draft.name)) and _is_abandoned(draft, *owner.groups()):
                _remove(draft)


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    remove_abandoned_drafts(folder)
    draft = folder / f".{_machine()}-{os.getpid()}-{uuid.uuid4().hex}.part"
    try:
        yield draft
    finally:
        _remove(draft)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    with draft_in(target.parent) as draft:
        try:
            with draft.open("x+b") as file:
                with suppress(FileNotFoundError):  # before any content is there to be read
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            if type(error).__module__ != "builtins" or not error.errno:
                raise
            raise OSError(error.errno, error.strerror, str(target)) from None
