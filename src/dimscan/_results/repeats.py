"""A run that comes twice, as from a folder and from its comparison.npz, counts once."""

import os
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from .runs import Description
from .scores import Scores


def identity_of(description: Description, labels: Hashable) -> Hashable:
    """Equal for runs that are described alike, whichever of `concat`'s sources they came through."""
    own = {**description, "file": os.path.normpath(description["file"]), "source": None}
    return frozenset(own.items()), labels


def _agree(first: Scores, second: Scores) -> bool:
    shared = first.matrices.keys() & second.matrices.keys()
    pairs = [(first.matrices[metric], second.matrices[metric]) for metric in shared]
    return bool(pairs) and all(a.shape == b.shape and np.allclose(a, b, 0, 1e-12, equal_nan=True) for a, b in pairs)


def _completeness(scores: Scores) -> tuple[int, bool, bool]:
    return len(scores.metrics), scores.chance is not None, scores.splits is not None


def without_repeats(identities: Sequence[Hashable], results: Sequence[Scores]) -> list[int]:
    """The places to keep: of results with one identity and the same scores, that of the most complete."""
    kept = defaultdict[Hashable, list[int]](list)
    for place in sorted(range(len(results)), key=lambda place: _completeness(results[place]), reverse=True):
        if not any(_agree(results[place], results[other]) for other in kept[identities[place]]):
            kept[identities[place]].append(place)
    return sorted(place for places in kept.values() for place in places)
