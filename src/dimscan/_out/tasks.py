"""One result that a job is to have, and what tells whether a folder has it already."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .. import __version__
from .._engine.sweep import Sweep
from .._inputs.runs import Run
from .._results.identity import Origin, described
from .finished import digest
from .stamps import Stamps

_NOT_TABLES = (".h5ad", ".h5mu", ".zarr", ".zarr.zip", ".npy")


def is_subfolder_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w*-\w*-\w*-[0-9a-f]{8}", name))


@dataclass(frozen=True, eq=False)
class Task:
    run: Run
    labels: Hashable
    sweep: Sweep

    @cached_property
    def origin(self) -> Origin:
        origin = self.sweep.origin_of(self.run.path, self.run.embedding)
        assert origin is not None  # with an output folder, no input is in memory
        return origin

    def subfolder(self, folder: Path) -> Path:
        """Other work has another. Its name stays the same when the project is moved."""
        origin = self.origin
        packed = origin.pack(folder)
        paths = {name: relative for name, (relative, _) in packed["paths"].items() if name != "link"}
        settings = sorted(self.sweep.method.metrics), self.sweep.resampling.chance, *self.sweep.factor_names
        description = sorted(described(self.run.description).items())
        identity = digest((paths, origin.embedding, self.labels, description, packed["options"], settings))
        words = (origin.file.stem, origin.embedding, self.labels)
        return folder / "-".join([*(re.sub(r"[^A-Za-z0-9_]+", "_", str(word))[:40] for word in words), identity[:8]])

    @property
    def files(self) -> list[Path]:
        """The data, and any metadata."""
        given = self.run.path, self.sweep.request.selection.metadata
        return [Path(path).expanduser() for path in given if path is not None]

    def version(self, stamps: Stamps) -> str:
        return digest([stamps[file].version for file in self.files])

    def key(self, stamps: Stamps) -> str:
        """Of all that its result depends on."""
        options = self.sweep.options() | {"metadata": None}
        # In a table, the columns that are not labels are the dimensions.
        is_table = not self.run.path.lower().rstrip("/").endswith(_NOT_TABLES)
        labels = is_table and sorted(map(str, self.sweep.request.columns))
        files = [stamps[file].exact for file in self.files]
        return digest((files, self.run.embedding, labels, sorted(options.items()), __version__))
