"""dimscan replaces only files that it wrote itself, and never an input.

Before files move into a folder, a receipt with their fingerprints goes into its hidden `.dimscan`. Receipts are only
ever added, so jobs that share the folder need no lock, and one that is killed leaves no file unaccounted for.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ._atomic import atomic_write, draft_in
from ._messages import InputError, warn

_RECEIPTS = ".dimscan"
_MOST_HASHED_BYTES = 1 << 24


def _fingerprint(file: Path) -> str:
    """A large file is known by its size and time, since hashing it would take as long as the work."""
    status = file.stat()
    if status.st_size > _MOST_HASHED_BYTES:
        return f"{status.st_size} {status.st_mtime_ns}"
    return hashlib.sha256(file.read_bytes()).hexdigest()


def add_receipt(folder: Path, files: Iterable[Path]) -> None:
    """From now on, dimscan may replace files in `folder` that have the names and contents of these."""
    receipt = json.dumps({file.name: _fingerprint(file) for file in files}).encode()
    (folder / _RECEIPTS).mkdir(exist_ok=True)
    with atomic_write(folder / _RECEIPTS / f"{hashlib.sha256(receipt).hexdigest()[:16]}.json") as file:
        file.write(receipt)


def claim(folder: Path, files: Collection[Path]) -> None:
    """For files that dimscan seems to have written, but cannot be sure of. A copy of each is kept."""
    copies = folder / _RECEIPTS / "replaced"
    copies.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copyfile(file, copies / f"{_fingerprint(file)[:8]}-{file.name}")
    add_receipt(folder, files)
    warn(f"the files that an earlier release left in {folder} will be replaced. Copies are in {copies}")


def foreign(folder: Path, names: Iterable[str]) -> list[Path]:
    """Whatever has one of these names in the folder, and is not as dimscan wrote it."""
    found: dict[str, str | None] = {}
    for name in names:
        path = folder / name
        with suppress(FileNotFoundError):  # another job may be clearing it away
            path.lstat()
            found[name] = None if path.is_symlink() or not path.is_file() else _fingerprint(path)
    for receipt in (folder / _RECEIPTS).glob("*.json") if found else ():
        with suppress(ValueError):  # a damaged receipt proves nothing
            written = json.loads(receipt.read_bytes())
            found = {name: fingerprint for name, fingerprint in found.items() if written.get(name, "") != fingerprint}
        if not found:
            break
    return [folder / name for name in found]


def _is_among(path: Path, inputs: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in inputs)


def refuse_in_the_way(folder: Path, names: Collection[str], inputs: Collection[Path] = ()) -> None:
    """Unless files of these names can be written to the folder without any loss."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"--out must name a folder, but {folder} is a file")
    resolved = folder.resolve()
    for store in {resolved, *resolved.parents}.intersection(inputs):
        raise InputError(f"the results would be written into the input {store}: choose another place for them")
    for path in (folder / name for name in names):
        if _is_among(path, inputs):
            raise InputError(f"the results would overwrite the input {path}: choose another place for them")
    if in_the_way := foreign(folder, names):
        raise InputError(
            f"the results would overwrite {', '.join(map(str, in_the_way))}, which dimscan did not write or which "
            "changed since. Move or delete that, or choose another place for them"
        )


def remove_written(folder: Path, names: Collection[str], inputs: Collection[Path] = ()) -> None:
    """Delete those of these files that dimscan wrote."""
    kept = foreign(folder, names)
    for path in (folder / name for name in names):
        if path not in kept and not _is_among(path, inputs):
            path.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: Path, outdated: Iterable[str] = (), inputs: Collection[Path] = ()) -> Iterator[Path]:
    """An empty folder to write in. Its files move to `folder` once all are whole, and any `outdated` others go."""
    with draft_in(folder) as drafts:
        drafts.mkdir()
        try:
            yield drafts
        except OSError as error:
            if not error.filename:
                raise
            failed = folder / Path(error.filename).name
            raise OSError(f"cannot write {failed}: {error.strerror}. The files in {folder} are as they were") from None
        files = sorted(path for path in drafts.iterdir() if path.is_file())
        names = [file.name for file in files]
        refuse_in_the_way(folder, names, inputs)  # again, since the work may have taken hours
        add_receipt(folder, files)
        remove_written(folder, set(outdated).difference(names), inputs)
        for file in files:
            with suppress(FileNotFoundError):
                shutil.copymode(folder / file.name, file)
            file.replace(folder / file.name)
