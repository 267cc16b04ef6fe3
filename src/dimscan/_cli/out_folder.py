"""The `--out` folder of `dimscan score`: a subfolder for each result, which a rerun can skip."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dimscan_kernels.scores.layout import METRICS

from .. import __version__
from .._atomic import atomic_write
from .._results.comparison import Comparison
from .._results.scores import Scores
from .._results.storage import load
from .exports import write_figure, write_table


class Job(NamedTuple):
    file: str
    embedding: str
    labels: str


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def file_stamp(name: str) -> str:
    """Changes whenever a file, or any file in a Zarr folder, is written. Hashing would cost more than scoring."""
    path = Path(name).expanduser().resolve()
    stats = [(str(file), file.stat()) for file in [path, *sorted(path.rglob("*"))]]
    return _digest([(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats])


class OutFolder:
    def __init__(self, path: str, parameters: Mapping[str, Any]) -> None:
        self.path, self._parameters = Path(path).expanduser(), sorted(parameters.items())
        self.path.mkdir(parents=True, exist_ok=True)

    def folder(self, job: Job) -> Path:
        file = Path(job.file).expanduser().resolve()
        words = (re.sub(r"[^A-Za-z0-9_]+", "_", word)[:40] for word in (file.stem, job.embedding, job.labels))
        return self.path / "-".join([*words, _digest((str(file), job.embedding, job.labels))[:8]])

    def _key(self, stamp: str) -> str:
        return _digest((stamp, self._parameters, __version__))

    def finished(self, job: Job, stamp: str) -> tuple[Scores, str] | None:
        """The saved scores and their cell set, if they are from this input, these parameters and this version."""
        folder = self.folder(job)
        with suppress(OSError, ValueError, KeyError):
            done = json.loads((folder / "done.json").read_bytes())
            if done["key"] == self._key(stamp) and all((folder / name).exists() for name in done["files"]):
                scores = load(folder / "scores.npz")
                return (scores, done["cell_set"]) if isinstance(scores, Scores) else None
        return None

    def write(self, job: Job, stamp: str, scores: Scores, cell_set: str) -> None:
        from .. import pl

        folder = self.folder(job)
        folder.mkdir(exist_ok=True)
        (folder / "done.json").unlink(missing_ok=True)
        scores.save(folder / "scores.npz")
        tables = {metric: scores[metric] for metric in scores.metrics}
        tables |= {"thresholds": scores.thresholds} if "BMMI" in scores else {}
        for name in (*METRICS, "thresholds"):
            if name in tables:
                write_table(tables[name], folder / f"{name}.csv", "dim")
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)  # it is from other parameters
        matches = pd.concat([scores.matches(metric).assign(metric=metric) for metric in scores.metrics])
        write_table(matches, folder / "matches.csv", "class")
        write_figure(lambda: pl.heatmap(scores), folder / "heatmap.png")
        files = [*(f"{name}.csv" for name in tables), "matches.csv", "heatmap.png"]
        done = job._asdict() | {"key": self._key(stamp), "cell_set": cell_set, "files": files}
        with atomic_write(folder / "done.json") as file:
            file.write(json.dumps(done, indent=1).encode())

    def write_leaderboard(self, comparison: Comparison, records: Mapping[Job, Mapping[str, Any]]) -> None:
        from .. import pl

        comparison.save(self.path / "comparison.npz")
        rows = [{**job._asdict(), **record, "folder": self.folder(job).name} for job, record in records.items()]
        write_table(pd.DataFrame(rows), self.path / "leaderboard.csv")
        write_figure(lambda: pl.leaderboard(comparison), self.path / "leaderboard.png", self.path / "leaderboard.pdf")
