"""The finished results in an output folder: a subfolder each, with a `done.json` that describes it."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .._core.options import Method, Selection
from .._load import read_result
from .._messages import InputError
from .._results.archive import decode, read_header
from .._results.identity import Entry, Origin, described
from .._results.runs import run_names
from .._results.scores import Scores

DONE = "done.json"
SCORES = "scores.npz"
COMPARISON = "comparison.npz"
_ALWAYS_RECORDED = {"file", "embedding", "labels", "key", "cell_set", "files"}


def digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} is damaged, or is being written: delete its folder, and score that run again")


class Finished(NamedTuple):
    folder: Path
    done: dict[str, Any]  # empty if the file is damaged

    def _scores(self) -> Scores:
        if not self.done:
            raise _damaged(self.folder / DONE)
        file = self.folder / SCORES
        content = file.read_bytes() if file.exists() else b""
        files = self.done["files"]
        if isinstance(files, Mapping) and digest(content) != files[SCORES]:  # 0.1.0 lists them without digests
            raise _damaged(file)
        if not isinstance(scores := read_result(io.BytesIO(content), file), Scores):
            raise _damaged(file)
        return scores

    def _origin(self, scores: Scores) -> Origin | None:
        if "origin" in self.done:
            return Origin.unpack(self.done["origin"], self.folder.resolve().parent)
        if "path" not in self.done:
            return None
        # Release 0.2.0 recorded no way from the folder to the file, and only the options that the scores carry.
        file = Path(self.done["path"])
        beside_table = self.folder.resolve().parent / (self.done["table"] or "../table") / ".." / self.done["file"]
        file = beside_table.resolve() if not file.exists() and beside_table.resolve().exists() else file
        options = Method.of(scores.parameters).identity() | Selection.of(scores.parameters).identity()
        return Origin(file, self.done["embedding"], options | {"metadata": None}, 0)

    def entry(self) -> Entry:
        """It has no name yet, since that depends on the others."""
        scores = self._scores()
        done = self.done
        description = {"file": done["file"], "embedding": done["embedding"]} | dict(decode(done.get("run", [])))
        return Entry(
            None, done["labels"], scores, done["cell_set"], description, self._origin(scores), self.folder.name
        )


def finished_at(folder: Path) -> Finished | None:
    try:
        done = json.loads((folder / DONE).read_bytes())
    except OSError:
        return None
    except ValueError:
        done = None
    if isinstance(done, dict) and set(done) >= _ALWAYS_RECORDED:
        return Finished(folder, done)
    return Finished(folder, {}) if (folder / SCORES).exists() else None


def finished_in(path: Path) -> list[Finished]:
    folders = sorted(folder for folder in path.iterdir() if not folder.name.startswith("."))
    return list(filter(None, map(finished_at, folders)))


def with_names(entries: Sequence[Entry]) -> list[Entry]:
    """Named as the runs of one table are, in an order that does not depend on who wrote them, or when."""
    entries = sorted(entries, key=lambda entry: [*map(str, described(entry.description).values())])
    spellings = {entry.origin.file: entry.description["file"] for entry in reversed(entries) if entry.origin}
    files = [spellings[entry.origin.file] if entry.origin else entry.description["file"] for entry in entries]
    names = run_names([{**entry.description, "file": file} for entry, file in zip(entries, files, strict=True)])
    return [entry._replace(name=name) for entry, name in zip(entries, names, strict=True)]


def leaderboard_header(path: Path) -> dict[str, Any]:
    """Of the folder's `comparison.npz`, if that was written as part of its leaderboard."""
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path / COMPARISON) as archive:
        if "beside" in (header := read_header(archive)):
            return header
    return {}
