"""`dimscan.concat`."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ._foreign import type_name
from ._load import load
from ._messages import InputError, listing, warn
from ._out.finished import COMPARISON, finished_at, finished_in, leaderboard_header, with_names
from ._results.archive import decode
from ._results.comparison import Comparison
from ._results.identity import Entry, described
from ._results.joining import comparison_of, each_once
from ._results.leaderboards import RowKey, warn_of_unlike
from ._results.scores import UNNAMED, Scores
from .metrics._as_scores import is_benchmark, scores_in, scores_of

_PICKLES = (".pkl", ".pickle")


class _Part(NamedTuple):
    """What one result, saved file or folder adds."""

    source: Hashable  # what the call names it by
    entries: list[Entry]
    failures: dict[RowKey, str]


def saved_files_in(folder: Path) -> list[Path]:
    """Beside finished results, the folder's own leaderboard only repeats them, or has some that were deleted since."""
    is_derived = leaderboard_header(folder) and finished_in(folder)
    return sorted(file for file in folder.glob("*.npz") if not (is_derived and file.name == COMPARISON))


def _in_folder(folder: Path, source: Hashable) -> list[_Part]:
    if alone := finished_at(folder):
        return [_Part(source, with_names([alone.entry()]), {})]
    parts = []
    if finished := finished_in(folder):
        failures = dict(decode(leaderboard_header(folder).get("failures", [])))
        parts.append(
            _Part(source, with_names(each_once(with_names([result.entry() for result in finished]))), failures)
        )
    for file in saved_files_in(folder):
        try:
            result = load(file)
        except InputError as error:  # such as the user's own arrays
            warn(f"not joined: {error}")
            continue
        if isinstance(result, Scores | Comparison):
            parts += _opened(result, f"{source}/{file.stem}")
    if not parts:
        raise InputError(f"the folder {folder} has no finished results")
    return parts


def _opened(item: Any, source: Hashable) -> list[_Part]:
    if isinstance(item, str | PathLike):
        path = Path(item).expanduser()
        if path.is_dir():
            return _in_folder(path, source)
        return _opened(scores_in(path) if path.suffix.lower() in _PICKLES else load(path), source)
    if is_benchmark(item):
        return _opened(scores_of(item), source)
    if isinstance(item, Scores):
        return [_Part(source, [Entry(source, item.labels, item, "", {}, None)], {})]
    if isinstance(item, Comparison):
        return [_Part(source, item._entries(), item.failures)]
    raise InputError(f"{source}: only scores, comparisons and DRVI's benchmarks can be joined, not {type_name(item)}")


def _under_its_name(part: _Part) -> _Part:
    """A name that the user chose stands for a single run, and is what `aggregate` goes by. Several get it as source."""
    is_alone = len({entry.name for entry in part.entries} | {name for name, _ in part.failures}) == 1

    def renamed(name: Hashable) -> Hashable:
        return part.source if is_alone else f"{part.source}:{name}"

    entries = []
    for entry in part.entries:
        added = {"embedding": part.source} if is_alone else {"source": part.source}
        description = {**entry.description, "embedding": entry.description.get("embedding", entry.name), **added}
        entries.append(entry._replace(name=renamed(entry.name), description=description))
    return _Part(part.source, entries, {(renamed(name), labels): why for (name, labels), why in part.failures.items()})


def _without_suffix(path: Path) -> str:
    return str(path.with_suffix("") if path.suffix in (".npz", *_PICKLES) else path)


def _parts(results: Any) -> Iterator[_Part]:
    if isinstance(results, Mapping) and not isinstance(results, Comparison):
        yield from (_under_its_name(part) for name, item in results.items() for part in _opened(item, name))
        return
    is_one = isinstance(results, str | Scores | Comparison) or not isinstance(results, Iterable)
    seen = set[Hashable]()
    for place, item in enumerate([results] if is_one else list(results)):
        is_file = isinstance(item, str | PathLike)
        if (identity := Path(item).expanduser().resolve() if is_file else id(item)) not in seen:
            seen.add(identity)
            yield from _opened(item, _without_suffix(Path(item)) if is_file else f"result_{place}")


def _with_label_names(entries: list[Entry]) -> list[Entry]:
    """Labels that were passed without a name take that of the one column with the same classes and sizes."""

    def signature(scores: Scores, *, with_sizes: bool = True) -> Hashable:
        return frozenset(zip(map(str, scores.classes), (scores.sizes * with_sizes).tolist(), strict=True))

    names = defaultdict[Hashable, set[Hashable]](set)
    for entry in entries if any(entry.labels == UNNAMED for entry in entries) else ():
        for with_sizes in (True, False):  # DRVI's files have none
            names[signature(entry.scores, with_sizes=with_sizes)] |= {entry.labels} - {UNNAMED}
    return [
        entry._replace(labels=next(iter(others)))
        if entry.labels == UNNAMED and len(others := names[signature(entry.scores)]) == 1
        else entry
        for entry in entries
    ]


def _warn_of_unexplained_differences(entries: list[Entry]) -> None:
    """Without a record of its options and time, a result cannot be told to be other work, or older."""
    alike = defaultdict[Hashable, list[Entry]](list)
    for entry in entries:
        if "file" in entry.description:
            source = Path(entry.description["file"]), entry.description["embedding"], entry.labels
            alike[source, *described(entry.description).items()].append(entry)
    unclear = [group[0].name for group in alike.values() if len(group) > 1 and not all(one.origin for one in group)]
    if unclear:
        warn(f"{listing(unclear, 5)} came with different scores for one file and embedding, and each counts as a run")


def concat(results: Any) -> Comparison:
    """Join results that were scored apart.

    Parameters
    ----------
    results
        A list of `Scores`, comparisons, their saved files and `--out` folders; or a mapping from names to those.
        It may also hold a `DiscreteDisentanglementBenchmark`, ours or DRVI's, or the `.pkl` that one saved.
        The same work counts once, however often it comes, and newer work on a changed file replaces the older.
        Different runs of one name get the options that differ after it, or their file before it.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> X, labels = dimscan.datasets.simulate()
    >>> dimscan.score(X[:, :2], labels).save("part.npz")
    >>> list(dimscan.concat({"full": dimscan.score(X, labels), "part": "part.npz"}))
    [('full', 'cell_type'), ('part', 'cell_type')]
    """
    parts = list(_parts(results))
    entries = [
        entry._replace(source=part.source, description={"embedding": entry.name, **entry.description})
        for part in parts
        for entry in part.entries
    ]
    if not entries:
        raise InputError("there are no results to join")
    entries = each_once(_with_label_names(entries))
    _warn_of_unexplained_differences(entries)
    whole = comparison_of(entries, {key: cause for part in parts for key, cause in part.failures.items()})
    warn_of_unlike(whole)
    return whole
