"""What the file system says of an input, to tell whether it has changed or moved. Hashing would outlast scoring."""

from pathlib import Path
from typing import Any

from .._sources.opening import files_behind
from .finished import digest


class Stamps(dict[Any, str]):
    """By path. A stamp changes whenever the file, or any that it leads to, is written or moved.

    A file is stamped when it is first asked about, which is before it is read.
    """

    def __missing__(self, path: Any) -> str:
        statuses = [(str(file), file.stat()) for file in files_behind(path) if file.exists()]
        facts = [(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for file, status in statuses]
        return self.setdefault(path, digest(facts))


def mark_of(file: Path) -> str | None:
    """Stays with a file that is moved, but not with a copy or a new version. None if the file is gone."""
    try:
        status = file.stat()
    except OSError:
        return None
    return digest((file.name, status.st_ino, status.st_size, status.st_mtime_ns))


def moved_folder(old: Path, new: Path) -> tuple[Path, Path]:
    """From a file's two paths, those of the folder that was moved with it."""
    while old.name == new.name != "":
        old = old.parent
        new = new.parent
    return old, new
