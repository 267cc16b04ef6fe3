"""The summaries of a metric's scores, with their chance levels and error bars."""

from collections.abc import Callable
from itertools import permutations

import numpy as np
import pandas as pd

from ._metrics import Array, memberships

Score = Callable[[Array, Array], Array]


def summaries(scores: Array, chosen_on: Array | None = None) -> Array:
    """LMS, MSAS and MSGS of a dimensions x classes matrix, with the dimensions that are best in `chosen_on`."""
    from scipy.optimize import linear_sum_assignment

    chosen_on = np.round(scores if chosen_on is None else chosen_on, 11)  # so that rounding breaks no tie
    defined = ~np.isnan(scores + chosen_on).all(axis=0)
    scores = scores[:, defined]
    chosen_on = chosen_on[:, defined]
    best, second = np.take_along_axis(scores, np.argsort(-chosen_on, axis=0, kind="stable"), axis=0)[:2]
    matched = scores[linear_sum_assignment(chosen_on, maximize=True)]
    return np.array([matched.sum() / len(best), best.mean(), (best - second).mean()])


def exclusive_matching(scores: Array, chosen_on: Array | None = None) -> Array:
    """EMS of a dimensions x classes matrix, with the matching that is best in `chosen_on`. An array of one value."""

    def credit(matrix: Array) -> Array:
        return np.asarray(matrix * matrix**8 / np.maximum((matrix**8).sum(axis=0), 1e-300))

    return summaries(credit(scores), None if chosen_on is None else credit(chosen_on))[:1]


def _shuffled(labels: Array, groups: Array, rng: np.random.Generator) -> Array:
    """Between the groups with one label, if those hold most of the commonest class and of the rest. Else within."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    codes = np.unique(labels, axis=0, return_inverse=True)[1].ravel() if labels.ndim > 1 else pd.factorize(labels)[0]
    is_pure = np.array([np.ptp(codes[group == number]) == 0 for number in range(len(firsts))])
    is_commonest = codes == np.bincount(codes + 1).argmax() - 1
    if is_pure[group][is_commonest].mean() > 0.5 and is_pure[group][~is_commonest].mean() > 0.5:
        firsts[is_pure] = rng.permutation(firsts[is_pure])
        return labels.take(np.where(is_pure[group], firsts[group], np.arange(len(labels))), axis=0)
    rows = np.arange(len(labels))
    for number in range(len(firsts)):
        rows[group == number] = rng.permutation(rows[group == number])
    return labels[rows]


def chance(
    score: Score,
    x: Array,
    labels: Array,
    shuffles: int,
    seed: int = 0,
    summarise: Callable[..., Array] = summaries,
    groups: Array | None = None,
) -> Array:
    """The mean of the `summaries`, or of another summary, of `score(x, labels)` over shuffles of the labels."""
    rng = np.random.default_rng(seed)
    groups = np.zeros(len(x)) if groups is None else groups
    return np.asarray(np.mean([summarise(score(x, _shuffled(labels, groups, rng))) for _ in range(shuffles)], axis=0))


def p_value(score: Score, x: Array, labels: Array, groups: Array, summarise: Callable[..., Array] = summaries) -> Array:
    """The share of all ways to give a few groups their labels whose summaries are as high as the real ones."""
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    values = [summarise(score(x, np.array(way)[group])) for way in set(permutations(labels[firsts]))]
    return np.asarray(np.mean(values >= summarise(score(x, labels)) - 1e-11, axis=0))


def _units(labels: Array, groups: Array) -> Array:
    """For each class, the equally large groups that its cells are worth."""
    members = memberships(*((labels, None) if labels.ndim == 1 else (None, labels)))[0]
    counts = [np.unique(groups[member], return_counts=True)[1] for member in members.T]
    return np.array([cells.sum() ** 2 / (cells @ cells) if len(cells) else 1 for cells in counts])


def half_splits(
    score: Score,
    x: Array,
    labels: Array,
    splits: Array,
    summarise: Callable[..., Array] = summaries,
    groups: Array | None = None,
) -> dict[str, Array]:
    """The `se` and `held_out` of the `summaries`, and the `errors` of the scores. Each split is a mask of one half."""
    whole = score(x, labels)
    variances = np.maximum(whole.max(axis=0), 0.01) ** 2 / _units(
        labels, np.arange(len(x)) if groups is None else groups
    )

    def error_of_mean(scores: Array) -> float:
        has_scores = ~np.isnan(scores[0])
        return float(np.sqrt(variances[has_scores].sum()) / has_scores.sum())

    gaps = []
    summary_gaps = []
    held_out = []
    for half in splits:
        a = score(x[half], labels[half])
        b = score(x[~half], labels[~half])
        a, b, in_both = np.where(np.isnan(a + b), np.nan, [a, b, whole])  # of the classes that both halves have
        gaps.append(a - b)
        summary_gaps.append((summarise(a) - summarise(b)) * error_of_mean(whole) / error_of_mean(in_both))
        read = (summarise(a, chosen_on=b) + summarise(b, chosen_on=a)) / 2
        held_out.append(summarise(whole) - (summarise(in_both) - read))
    errors, se = (np.sqrt(np.ma.masked_invalid(np.square(gap)).mean(axis=0)) / 2 for gap in (gaps, summary_gaps))
    return {"errors": errors.filled(np.nan), "se": se.filled(np.nan), "held_out": np.mean(held_out, axis=0)}
