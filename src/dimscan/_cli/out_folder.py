"""The `--out` folder of `dimscan score`: a subfolder for each result, which a rerun can skip.

Several processes may share it without a lock. Each moves its files in only when all are whole, and `done.json` holds a
digest of every one, so a result is reused only if all its files are those that one run wrote.
"""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .. import __version__, pl
from .._atomic import atomic_files, atomic_write, remove_abandoned_drafts
from .._core.metrics import METRICS
from .._engine.jobs import Result
from .._engine.sweep import Sweep
from .._load import read_result
from .._results.comparison import Comparison
from .._results.scores import Scores
from .._sources.opening import files_behind
from .exports import write_figure, write_table

_TABLES = [f"{name}.csv" for name in (*METRICS, "thresholds", *(f"{metric}_se" for metric in METRICS))]


class Entry(NamedTuple):
    file: str
    embedding: str
    labels: str


def _digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def _file_stamp(name: str) -> str:
    """Changes whenever the file, or any that it leads to, is written. Hashing would cost more than scoring."""
    stats = [(str(file), file.stat()) for file in files_behind(name) if file.exists()]
    return _digest([(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats])


class OutFolder:
    def __init__(self, path: Path, sweep: Sweep) -> None:
        self.path, self._labels, selection = path, sorted(map(str, sweep.request.columns)), sweep.request.selection
        options = sweep.method.values() | sweep.resampling.values() | sweep.dimensions.values() | selection.values()
        self._options = sorted((options | {"metadata": selection.metadata and _file_stamp(selection.metadata)}).items())
        self._stamps: dict[str, str] = {}
        path.mkdir(parents=True, exist_ok=True)

    def folder(self, entry: Entry) -> Path:
        file = Path(entry.file).expanduser().resolve()
        words = (re.sub(r"[^A-Za-z0-9_]+", "_", word)[:40] for word in (file.stem, entry.embedding, entry.labels))
        return self.path / "-".join([*words, _digest((str(file), entry.embedding, entry.labels))[:8]])

    def _key(self, entry: Entry, embedding: str | None) -> str:
        """Of all that a result depends on. A file is stamped when first asked for, which is before it is read."""
        if entry.file not in self._stamps:
            self._stamps[entry.file] = _file_stamp(entry.file)
        # In a table, the columns that are not labels are the dimensions.
        tabular = not entry.file.lower().rstrip("/").endswith((".h5ad", ".h5mu", ".zarr", ".zarr.zip", ".npy"))
        return _digest((self._stamps[entry.file], embedding, tabular and self._labels, self._options, __version__))

    def finished(self, entry: Entry, embedding: str | None) -> Result | None:
        folder, key = self.folder(entry), self._key(entry, embedding)
        remove_abandoned_drafts(folder)
        with suppress(OSError, ValueError, LookupError, TypeError):
            done = json.loads((folder / "done.json").read_bytes())
            contents = {name: (folder / name).read_bytes() for name in done["files"]} if done["key"] == key else {}
            if {name: _digest(content) for name, content in contents.items()} == done["files"]:
                scores = read_result(io.BytesIO(contents["scores.npz"]), folder / "scores.npz")
                return (
                    Result(scores, done["cell_set"], done["order"], done["sequence"])
                    if isinstance(scores, Scores)
                    else None
                )
        return None

    def write(self, entry: Entry, embedding: str | None, result: Result) -> None:
        folder, scores = self.folder(entry), result.scores
        folder.mkdir(exist_ok=True)
        with atomic_files(folder, stale=_TABLES) as drafts:
            scores.save(drafts / "scores.npz")
            for metric in scores.metrics:
                write_table(scores[metric], drafts / f"{metric}.csv", "dim")
                if scores.splits:
                    write_table(scores.standard_errors(metric), drafts / f"{metric}_se.csv", "dim")
            write_table(scores.estimates(), drafts / "estimates.csv", "summary")
            if scores.cuts is not None:
                write_table(scores.thresholds, drafts / "thresholds.csv", "dim")
            matches = pd.concat([scores.matches(metric).assign(metric=metric) for metric in scores.metrics])
            write_table(matches, drafts / "matches.csv", "class")
            write_figure(lambda: pl.heatmap(scores), drafts / "heatmap.png")
            done = entry._asdict() | {
                "key": self._key(entry, embedding),
                "cell_set": result.cell_set,
                "order": result.order,
                "sequence": result.sequence,
                "files": {path.name: _digest(path.read_bytes()) for path in sorted(drafts.iterdir())},
            }
            with atomic_write(drafts / "done.json") as file:
                file.write(json.dumps(done, indent=1).encode())

    def write_leaderboard(self, comparison: Comparison, records: Mapping[Entry, Mapping[str, Any]]) -> None:
        rows = [{**entry._asdict(), **record, "folder": self.folder(entry).name} for entry, record in records.items()]
        with atomic_files(self.path) as drafts:
            comparison.save(drafts / "comparison.npz")
            write_table(pd.DataFrame(rows), drafts / "leaderboard.csv")
            write_figure(lambda: pl.leaderboard(comparison), drafts / "leaderboard.png", drafts / "leaderboard.pdf")
