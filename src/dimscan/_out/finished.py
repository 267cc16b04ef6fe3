"""The finished results in an output folder: a subfolder each, with a `done.json` that describes it."""

import hashlib
import io
import json
import zipfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .._load import read_result
from .._messages import InputError
from .._results.archive import decode, read_header
from .._results.boards import RowKey
from .._results.comparison import Comparison
from .._results.repeats import identity_of, without_repeats
from .._results.runs import described, run_names
from .._results.scores import Scores

DONE, SCORES, COMPARISON = "done.json", "scores.npz", "comparison.npz"


def digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


class Finished(NamedTuple):
    folder: Path
    done: dict[str, Any]

    @property
    def description(self) -> dict[str, Any]:
        return {name: self.done[name] for name in ("file", "embedding")} | dict(decode(self.done.get("run", [])))

    def scores(self) -> Scores:
        content, files = (self.folder / SCORES).read_bytes(), self.done["files"]
        if isinstance(files, Mapping) and digest(content) != files[SCORES]:  # 0.1.0 lists them without digests
            raise InputError(f"{self.folder / SCORES} is not the file that {DONE} describes: score that run again")
        if not isinstance(scores := read_result(io.BytesIO(content), self.folder / SCORES), Scores):
            raise InputError(f"{self.folder / SCORES} does not hold scores")
        return scores


def finished_at(folder: Path) -> Finished | None:
    with suppress(OSError, ValueError):
        done = json.loads((folder / DONE).read_bytes())
        if isinstance(done, dict) and {"file", "embedding", "labels", "key", "cell_set", "files"} <= set(done):
            return Finished(folder, done)
    return None


def finished_in(path: Path) -> list[Finished]:
    """In an order that does not depend on who wrote them, or when."""
    found = (finished_at(folder) for folder in path.iterdir() if not folder.name.startswith("."))
    return sorted(
        filter(None, found), key=lambda own: ([*map(str, described(own.description).values())], own.folder.name)
    )


def last_header(path: Path) -> dict[str, Any]:
    """Of the comparison that was last written to a folder, if there is one."""
    with suppress(OSError, ValueError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path / COMPARISON) as archive:
        return read_header(archive)
    return {}


def last_failures(path: Path) -> dict[RowKey, str]:
    return dict(decode(last_header(path).get("failures", [])))


def joined(results: list[tuple[Finished, Scores]]) -> tuple[Comparison, dict[RowKey, str]]:
    """With the folder of each."""
    identities = [identity_of(own.description, own.done["labels"]) for own, _ in results]
    results = [results[place] for place in without_repeats(identities, [scores for _, scores in results])]
    # Jobs that ran in different folders may have called different files alike.
    meanings = Counter(file for file, _ in {(own.done["file"], own.done.get("path")) for own, _ in results})
    descriptions = [
        own.description | ({"file": own.done.get("path", own.folder.name)} if meanings[own.done["file"]] > 1 else {})
        for own, _ in results
    ]
    keys = [(name, own.done["labels"]) for name, (own, _) in zip(run_names(descriptions), results, strict=True)]
    copies = Counter(keys)
    keys = [key if copies[key] == 1 else (own.folder.name, key[1]) for key, (own, _) in zip(keys, results, strict=True)]
    found = dict(zip(keys, results, strict=True))
    comparison = Comparison(
        {key: scores for key, (_, scores) in found.items()},
        {key: own.done["cell_set"] for key, (own, _) in found.items()},
        dict(zip(keys, descriptions, strict=True)),
    )
    return comparison, {key: own.folder.name for key, (own, _) in found.items()}
