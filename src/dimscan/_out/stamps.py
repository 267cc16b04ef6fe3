"""What the file system says of an input, to tell whether it has changed or moved. Hashing would outlast scoring."""

from pathlib import Path
from typing import Any, NamedTuple

from .._sources.opening import files_behind
from .finished import digest


class Stamp(NamedTuple):
    """Of a file, and all that it leads to."""

    version: str  # changes when they are written, and survives a move
    exact: str  # also changes when they are moved or copied


class Stamps(dict[Any, Stamp]):
    """By path. A file is stamped when it is first asked about, which is before it is read."""

    def __missing__(self, path: Any) -> Stamp:
        statuses = {str(file): file.stat() for file in files_behind(path) if file.exists()}
        version = digest([(status.st_size, status.st_mtime_ns) for status in statuses.values()])
        exact = digest((version, [(file, status.st_ctime_ns) for file, status in statuses.items()]))
        return self.setdefault(path, Stamp(version, exact))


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
