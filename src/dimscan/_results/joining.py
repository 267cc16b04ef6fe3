"""From results, wherever they came from, to a comparison in which each run counts once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._messages import InputError, listing, spelt, warn
from .comparison import Comparison
from .identity import Entry, described, have_same_scores, superseded
from .leaderboards import RowKey, unlike_shuffles
from .runs import told_apart
from .scores import Scores


def _completeness(scores: Scores) -> tuple[int, bool, bool]:
    return len(scores.metrics), scores.chance is not None, scores.splits is not None


def _merged(newer: Scores, older: Scores) -> Scores:
    """The more complete of two with the same scores, with the other summaries of both."""
    scores = max(newer, older, key=_completeness)
    if not (newer.others or older.others):
        return scores
    known = {name: value for name, value in newer.others.items() if not math.isnan(value)}
    parameters = older.parameters | newer.parameters
    factors = {"factors": parameters["factors"]} if "factors" in parameters else {}
    return replace(scores, others={**newer.others, **older.others, **known}, parameters=scores.parameters | factors)


def _with_all_others(entries: Sequence[Entry]) -> Sequence[Entry]:
    """A run that lacks another's summary from elsewhere gets NaN for it."""
    missing = {name: math.nan for entry in entries for name in entry.scores.others}
    if not missing:
        return entries
    return [
        entry._replace(scores=replace(entry.scores, others={**missing, **entry.scores.others})) for entry in entries
    ]


def each_once(entries: Sequence[Entry]) -> list[Entry]:
    """Of the same work, the most complete scores are kept. A warning names what is not a plain repeat."""
    kept = dict(enumerate(entries))
    outdated = []
    renamed = []
    for place, replacement in superseded(entries).items():
        dropped = kept.pop(place)
        stays = kept[replacement]
        if not have_same_scores(dropped.scores, stays.scores):
            outdated.append(dropped.name)
            continue
        if any(
            stays.description.get(name) != value
            for name, value in described(dropped.description).items()
            if name != "source"
        ):
            renamed.append(f"{dropped.name} as {stays.name}")
        kept[replacement] = stays._replace(scores=_merged(stays.scores, dropped.scores))
    if outdated:
        warn(f"older results are left out, since their files were changed and scored again: {listing(outdated, 5)}")
    if renamed:
        warn(f"the same work came under two descriptions, and counts once: {listing(renamed, 5)}")
    return list(kept.values())


def comparison_of(entries: Sequence[Entry], failures: Mapping[RowKey, str]) -> Comparison:
    """In the order of `entries`."""
    keyed = {(entry.name, entry.labels): entry for entry in told_apart(_with_all_others(entries))}
    if len(keyed) < len(entries):
        raise InputError("two different results have the same name: pass a mapping from names to results")
    comparison = Comparison(
        {key: entry.scores for key, entry in keyed.items()},
        {key: entry.cell_set for key, entry in keyed.items()},
        {key: entry.description for key, entry in keyed.items()},
        {key: cause for key, cause in failures.items() if key not in keyed},
        {key: entry.origin for key, entry in keyed.items()},
    )
    if unlike := unlike_shuffles(comparison):
        warn(
            f"results for the same cells have {' and '.join(map(str, unlike))}. Their chance levels are not alike, "
            f"so they are ranked without those. Score all with the same {spelt('groups')}"
        )
    return comparison
