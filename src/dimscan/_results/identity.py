"""When two results are one run. The same work counts once, other work adds up, and newer work replaces older."""

import os
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .archive import decode, encode
from .scores import Scores

Description = Mapping[str, Any]  # such as a run's dataset, method and seed; and its file, as the user spelt it
SOURCE_COLUMNS = ("file", "embedding", "metadata")
_ROUNDING = 1e-12


def described(description: Description) -> dict[str, Any]:
    """The user's own columns, with the data set and the method first."""
    columns = ("dataset", "method", *description)
    return {column: description[column] for column in columns if column in description and column not in SOURCE_COLUMNS}


def relative_to(path: Path, folder: Path) -> str:
    """It stays the same when a project is moved together with its results."""
    return (
        Path(os.path.relpath(path, folder.resolve())).as_posix() if path.drive == folder.resolve().drive else str(path)
    )


def _located(relative: str, absolute: str, folder: Path) -> Path:
    """Where the file was or, if it is gone from there, where it would be had it moved with the folder."""
    near = Path(os.path.normpath(folder.resolve() / relative))
    exists = os.path.exists  # Path.exists raises in a folder that is closed to this user
    return near if not exists(absolute) and exists(near) else Path(absolute)


@dataclass(frozen=True)
class Origin:
    """What a result was computed from."""

    file: Path  # resolved
    embedding: str
    # Those that change scores and were not left at their defaults. Files are resolved paths, and None is unknown.
    options: Mapping[str, Any]
    time: float  # 0 for release 0.2.0, which recorded only some options
    link: Path | None = None  # by which the file was reached

    def other_options(self, other: "Origin") -> set[str]:
        """The names of those that are known to differ."""
        unknown = {name for origin in (self, other) for name, value in origin.options.items() if value is None}
        names = {*self.options, *other.options} - unknown
        return {name for name in names if self.options.get(name) != other.options.get(name)}

    def moved(self, old: Path, new: Path) -> "Origin":
        """After the folder `old` became `new`."""

        def now(value: Any) -> Any:
            return new / value.relative_to(old) if isinstance(value, Path) and value.is_relative_to(old) else value

        return replace(self, file=now(self.file), options={name: now(value) for name, value in self.options.items()})

    def pack(self, folder: Path) -> dict[str, Any]:
        """For a file that is saved in `folder`."""
        values = {"file": self.file, **({"link": self.link} if self.link else {}), **self.options}
        paths = {name: path for name, path in values.items() if isinstance(path, Path)}
        return {
            "paths": {name: [relative_to(path, folder), str(path)] for name, path in paths.items()},
            "embedding": self.embedding,
            "options": {name: encode(value) for name, value in values.items() if name not in paths},
            "time": self.time,
        }

    @classmethod
    def unpack(cls, packed: Mapping[str, Any], folder: Path) -> "Origin":
        paths = {name: _located(relative, absolute, folder) for name, (relative, absolute) in packed["paths"].items()}
        file = paths.pop("file")
        link = paths.pop("link", None)
        options = {name: decode(value) for name, value in packed["options"].items()}
        return cls(file, packed["embedding"], options | paths, float(packed["time"]), link)


class Entry(NamedTuple):
    """One result, with all that is known of its run."""

    name: Hashable
    labels: Hashable
    scores: Scores
    cell_set: str
    description: Description
    origin: Origin | None  # None if some input was in memory
    source: Hashable = None  # the saved file or the subfolder that it was read from


def have_same_scores(first: Scores, second: Scores) -> bool:
    """In the metrics that both have."""
    pairs = [(values, second.matrices[metric]) for metric, values in first.matrices.items() if metric in second]
    if not pairs or any(a.shape != b.shape or abs(a.flat[0] - b.flat[0]) > _ROUNDING for a, b in pairs):
        return False
    return all(np.allclose(a, b, 0, _ROUNDING, equal_nan=True) for a, b in pairs)


def is_same_run(newer: Origin, description: Description, older: Origin, older_description: Description) -> bool:
    """Whether an older result stands for the run that is now asked for, whatever the file held then.

    A file that is described anew, as by the next seed, holds another run.
    """
    is_relinked = older.link is not None and older.link == newer.link and bool(described(older_description))
    return (
        (older.file == newer.file or is_relinked)
        and str(older_description.get("embedding")).lower() == str(description.get("embedding")).lower()
        and described(older_description) in ({}, described(description))
        and not older.other_options(newer)
    )


def _is_repeat(first: Entry, second: Entry) -> bool:
    """Options that happen to change no score of one run still make another, as they do for its rivals."""
    if first.origin and second.origin and first.origin.time and second.origin.time:
        differing = first.origin.other_options(second.origin) - {"metadata"}  # which may only have moved
        if differing:
            return False
    return have_same_scores(first.scores, second.scores)


def _is_update(newer: Entry, older: Entry) -> bool:
    if newer.origin is None or older.origin is None or newer.origin.time <= older.origin.time:
        return False
    has_its_metrics = any(metric in newer.scores for metric in older.scores.metrics)
    return has_its_metrics and is_same_run(newer.origin, newer.description, older.origin, older.description)


def _aliases(entry: Entry) -> list[Hashable]:
    """Results that share one of these may be the same work: its resolved file, or the words that it was given."""
    if "file" in entry.description:
        spelt = {**entry.description, "file": os.path.normpath(entry.description["file"]), "source": None}
        words: Hashable = frozenset(spelt.items())
    else:
        words = entry.name
    places = [(entry.origin.file, entry.origin.embedding.lower(), str(entry.labels).lower())] if entry.origin else []
    return [*places, (words, entry.labels)]


def superseded(entries: Sequence[Entry]) -> dict[int, int]:
    """The place of each result that does not count, with that of the one that stands for it."""

    def priority(place: int) -> tuple[bool, float]:
        entry = entries[place]
        return bool(described(entry.description)), entry.origin.time if entry.origin else 0

    counted = defaultdict[Hashable, list[int]](list)
    replaced = {}
    for place in sorted(range(len(entries)), key=priority, reverse=True):
        entry = entries[place]
        aliases = _aliases(entry)
        for rival in (rival for alias in aliases for rival in counted[alias]):
            if _is_repeat(entries[rival], entry) or _is_update(entries[rival], entry):
                replaced[place] = rival
                break
        else:
            for alias in aliases:
                counted[alias].append(place)
    return replaced
