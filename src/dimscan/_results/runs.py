"""The names of runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from .._messages import spelt_out
from .identity import Description, Entry, Origin, described


def run_names(runs: Sequence[Description]) -> list[str]:
    """Each one's describing values or, where those do not tell it from another, as much of its source as varies."""
    distinct = {frozenset(run.items()): run for run in runs}
    n_files, n_embeddings = (len({run[column] for run in runs}) for column in ("file", "embedding"))
    pattern = "{embedding}" if n_files == 1 else "{file}" if n_embeddings == 1 else "{file}:{embedding}"
    plain = {key: "/".join(map(str, described(run).values())) for key, run in distinct.items()}
    sharing = Counter(plain.values())
    taken = Counter[str]()
    names = {}
    for key, name in plain.items():
        if not name or sharing[name] > 1:
            name = "/".join(filter(None, (name, pattern.format_map(distinct[key]))))
        taken[name] += 1
        names[key] = name if taken[name] == 1 else f"{name} ({taken[name]})"
    return [names[frozenset(run.items())] for run in runs]


def variants(entries: Sequence[Entry]) -> list[str]:
    """For each, a suffix such as " (min_cells=50)", of the options in which results of one run differ. Mostly ""."""
    first_origins: dict[Hashable, Origin] = {}
    varying = defaultdict[Hashable, set[str]](set)
    runs = [
        (
            entry.origin and entry.origin.file,
            entry.labels,
            entry.description.get("embedding"),
            *described(entry.description).items(),
        )
        for entry in entries
    ]
    for run, entry in zip(runs, entries, strict=True):
        if entry.origin:
            varying[run] |= entry.origin.other_options(first_origins.setdefault(run, entry.origin))
    # An option sets apart every run that has it. Metadata does not, since each data set has its own anyway.
    everywhere = set[str]().union(*varying.values()) - {"metadata"}
    suffixes = []
    for run, entry in zip(runs, entries, strict=True):
        options = entry.origin.options if entry.origin else {}
        texts = [f"{name}={spelt_out(options[name])}" for name in sorted(everywhere | varying[run]) if name in options]
        suffixes.append(f" ({', '.join(texts)})" if texts else "")
    return suffixes


_PREFIXES: list[Callable[[Entry], Hashable]] = [
    lambda entry: entry.description.get("file"),
    lambda entry: entry.origin and entry.origin.file,
    lambda entry: entry.source,
]


def told_apart(entries: Sequence[Entry]) -> list[Entry]:
    """Different runs of one name get the options that differ after it or, failing that, their file or source before."""
    named = [
        entry if str(entry.name).endswith(suffix) else entry._replace(name=f"{entry.name}{suffix}")
        for entry, suffix in zip(entries, variants(entries), strict=True)
    ]
    namesakes = defaultdict[Hashable, list[int]](list)
    for place, entry in enumerate(named):
        namesakes[entry.name, entry.labels].append(place)
    for places in (places for places in namesakes.values() if len(places) > 1):
        choices = ([prefix(named[place]) for place in places] for prefix in _PREFIXES)
        distinct = (prefixes for prefixes in choices if len(set(prefixes) - {None}) == len(places))
        for place, prefix in zip(places, next(distinct, range(1, len(places) + 1)), strict=True):
            named[place] = named[place]._replace(name=f"{prefix}:{named[place].name}")
    return named
