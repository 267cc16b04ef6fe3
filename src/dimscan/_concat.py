"""`dimscan.concat`."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ._foreign import type_name
from ._load import load
from ._messages import InputError, listing, warn
from ._out.finished import finished_at, finished_in, joined, last_failures
from ._results.boards import RowKey, warn_of_unlike
from ._results.comparison import Comparison
from ._results.repeats import identity_of, without_repeats
from ._results.runs import Description
from ._results.scores import UNNAMED, Scores


class _Found(NamedTuple):
    source: Hashable  # what the call names its result by
    name: Hashable
    labels: Hashable
    scores: Scores
    cell_set: str
    description: Description


def _opened(item: Any, name: Hashable) -> Iterator[tuple[Hashable, Comparison]]:
    """With the name of each. Scores alone are a comparison of one."""
    if isinstance(item, str | PathLike):
        path = Path(item).expanduser()
        if not path.is_dir():
            yield from _opened(load(path), name)
        elif results := finished_in(path) or list(filter(None, [finished_at(path)])):
            comparison, _ = joined([(own, own.scores()) for own in results])
            comparison.failures = last_failures(path)
            yield name, comparison
        elif files := sorted(path.glob("*.npz")):
            yield from (own for file in files for own in _opened(file, f"{name}/{file.stem}"))
        else:
            raise InputError(f"the folder {item} has no finished results")
    elif isinstance(item, Scores):
        yield name, Comparison({(name, item.labels): item})
    elif isinstance(item, Comparison):
        yield name, item
    else:
        raise InputError(f"{name}: only scores and comparisons can be joined, not {type_name(item)}")


def _sources(results: Any) -> Iterator[tuple[Hashable, Comparison, bool]]:
    """With whether the name is the user's choice."""
    if isinstance(results, Mapping) and not isinstance(results, Comparison):
        yield from ((*own, True) for name, item in results.items() for own in _opened(item, name))
        return
    is_one = isinstance(results, str | Scores | Comparison) or not isinstance(results, Iterable)
    seen = set[Hashable]()
    for place, item in enumerate([results] if is_one else list(results)):
        is_file = isinstance(item, str | PathLike)
        if (identity := Path(item).expanduser().resolve() if is_file else id(item)) not in seen:
            seen.add(identity)
            name = str(Path(item)).removesuffix(".npz") if is_file else f"result_{place}"
            yield from ((*own, False) for own in _opened(item, name))


def _each_once(found: list[_Found]) -> list[_Found]:
    identities = [
        identity_of(own.description, own.labels) if "file" in own.description else (own.name, own.labels)
        for own in found
    ]
    kept = without_repeats(identities, [own.scores for own in found])
    counts = Counter(identities[place] for place in kept if "file" in found[place].description)
    if twice := dict.fromkeys(found[place].name for place in kept if counts[identities[place]] > 1):
        warn(f"{listing(twice, 5)} came with different scores for one file and embedding, and each counts as a run")
    return [found[place] for place in kept]


def _with_label_names(found: list[_Found]) -> list[_Found]:
    """Labels that were passed without a name take that of the one column with the same classes and sizes."""

    def signature(scores: Scores) -> Hashable:
        return frozenset(zip(map(str, scores.classes), scores.sizes.tolist(), strict=True))

    names = defaultdict[Hashable, set[Hashable]](set)
    for own in found if any(own.labels == UNNAMED for own in found) else ():
        names[signature(own.scores)] |= {own.labels} - {UNNAMED}
    return [
        own._replace(labels=next(iter(others)))
        if own.labels == UNNAMED and len(others := names[signature(own.scores)]) == 1
        else own
        for own in found
    ]


def _told_apart(found: list[_Found]) -> dict[RowKey, _Found]:
    """Different runs of one name get their file before it or, failing that, their source."""
    rivals = defaultdict[RowKey, list[_Found]](list)
    for own in found:
        rivals[own.name, own.labels].append(own)
    by_file = {
        key: len({own.description.get("file") for own in runs} - {None}) == len(runs) for key, runs in rivals.items()
    }
    keyed = {}
    for own in found:
        name = own.name
        if len(rivals[name, own.labels]) > 1:
            name = f"{own.description['file'] if by_file[name, own.labels] else own.source}:{name}"
        if (name, own.labels) in keyed:
            raise InputError(f"two different results are both named {name!r}: pass a mapping from names to results")
        keyed[name, own.labels] = own
    return keyed


def concat(results: Any) -> Comparison:
    """Join results that were scored apart.

    Parameters
    ----------
    results
        A list of `Scores`, comparisons, their saved files and `--out` folders; or a mapping from names to those.
        The same run counts once, however often it comes. Different runs of one name get their file before it.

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
    found, failures = list[_Found](), dict[RowKey, str]()
    for source, comparison, is_chosen in _sources(results):
        is_alone = len({name for name, _ in (*comparison, *comparison.failures)}) == 1
        names = {
            name: (source if is_alone else f"{source}:{name}") if is_chosen else name
            for name, _ in (*comparison, *comparison.failures)
        }
        failures |= {(names[name], labels): cause for (name, labels), cause in comparison.failures.items()}
        for key, scores in comparison.items():
            about = comparison.descriptions[key]
            if is_chosen and is_alone:  # a name that was chosen is what `aggregate` should go by
                about = about | {"embedding": source}
            elif is_chosen:
                about = about | {"embedding": about.get("embedding", key[0]), "source": source}
            found.append(_Found(source, names[key[0]], key[1], scores, comparison.cell_sets[key], about))
    if not found:
        raise InputError("there are no results to join")
    keyed = _told_apart(_each_once(_with_label_names(found)))
    whole = Comparison(
        {key: own.scores for key, own in keyed.items()},
        {key: own.cell_set for key, own in keyed.items()},
        {key: {"embedding": own.name, **own.description} for key, own in keyed.items()},
        {key: cause for key, cause in failures.items() if key not in keyed},
    )
    warn_of_unlike(whole)
    return whole
