"""From the scores of halves to error bars and held-out summaries."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dimscan_kernels.arrays import Array

from .._core.metrics import strength
from .aggregation import (
    AGGREGATIONS,
    EVERY_AGGREGATION,
    aggregate,
    best_matching,
    credits_of,
    exclusive_matching_score,
    read_choices,
    without_noise,
)
from .archive import read_array

_CONFIDENCE = 0.95
_LEAST_SCORE = 0.01  # a score of 0 errs too
BEST, ONE_TO_ONE = range(2)


def mean_of_known(values: Array, axis: int = 0) -> Array:
    """Of those that are not NaN; NaN if there are none."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count, count, np.nan))


def standard_error(differences: Array) -> Array:
    """Of a value on all cells, from its differences between two halves, splits first."""
    return np.asarray(np.sqrt(mean_of_known(differences**2)) / 2)


def margin(errors: Any, freedom: Any) -> Any:
    """Half the width of the interval."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + _CONFIDENCE) / 2) * errors


def read_summaries(archive: zipfile.ZipFile, name: str, version: int, metrics: int, *more_axes: int) -> Array:
    """Metrics x aggregations. Format 2 has none for EMS, which is then NaN."""
    stored = len(EVERY_AGGREGATION if version > 2 else AGGREGATIONS)
    found = read_array(archive, name, (metrics, stored, *more_axes), np.float64)
    return np.concatenate([found, np.full((metrics, len(EVERY_AGGREGATION) - stored, *more_axes), np.nan)], axis=1)


@dataclass(frozen=True, eq=False)
class Splits:
    """What the halves of each split show. The first axis is the metric."""

    errors: Array  # dimensions x classes
    differences: Array  # aggregations x splits: the first half's summary minus the second's
    held_out: Array  # per aggregation
    choices: Array  # (BEST or ONE_TO_ONE) x halves x classes: the dimension, -1 for none, -2 if the class is left out
    freedom: float  # degrees of freedom
    digest: str  # equal where the same cells were split in the same ways

    @classmethod
    def of(
        cls, scores: Mapping[str, Array], halves: Mapping[str, Array], n_units: Array, freedom: float, digest: str
    ) -> "Splits":
        """`halves` has each metric's dimensions x splits x 2 x classes, and `n_units` is that of `Halves`."""
        parts = (_of_metric(metric, scores[metric], halves[metric].transpose(1, 2, 0, 3), n_units) for metric in halves)
        errors, differences, held_out, choices = map(np.array, zip(*parts, strict=True))
        return cls(errors, differences, held_out, choices, freedom, digest)

    def stability(self, metric: int, kind: int, dims: Array, classes: Array) -> Array:
        """The share of the halves that choose these dimensions for these classes."""
        choices = self.choices[metric, kind][:, classes]
        return mean_of_known(np.where(choices == -2, np.nan, choices == dims))

    def pack(self, prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
        arrays |= {
            f"{prefix}/splits/{name}": getattr(self, name) for name in ("errors", "differences", "held_out", "choices")
        }
        return {"n_splits": self.differences.shape[-1], "freedom": self.freedom, "digest": self.digest}

    @classmethod
    def unpack(
        cls,
        entry: Mapping[str, Any],
        prefix: str,
        archive: zipfile.ZipFile,
        metrics: int,
        shape: Sequence[int],
        version: int,
    ) -> "Splits":
        count = entry["n_splits"]
        return cls(
            read_array(archive, f"{prefix}/splits/errors", (metrics, *shape), np.float64),
            read_summaries(archive, f"{prefix}/splits/differences", version, metrics, count),
            read_summaries(archive, f"{prefix}/splits/held_out", version, metrics),
            read_array(archive, f"{prefix}/splits/choices", (metrics, 2, 2 * count, shape[1]), np.int32),
            float(entry["freedom"]),
            str(entry["digest"]),
        )


def _summaries(metric: str, scores: Array) -> Array:
    drvis = [aggregate(method, metric, scores) for method in AGGREGATIONS]
    return np.array([*drvis, exclusive_matching_score(strength(metric, scores))])


def _error_ratio(best: Array, n_units: Array, in_value: Array, in_halves: Array) -> float:
    """The error of a mean over the classes `in_value`, over that of a mean over those `in_halves`.

    Each unit, a donor or a cell, is taken to err by the same share of its class's `best` score.
    """
    variances = np.maximum(best, _LEAST_SCORE) ** 2 / np.maximum(n_units, 1)
    whole, part = (np.sqrt(variances[classes].sum()) / len(classes) for classes in (in_value, in_halves))
    return float(whole / part)


def _of_metric(metric: str, scores: Array, halves: Array, n_units: Array) -> tuple[Array, Array, Array, Array]:
    """`halves` is splits x 2 x dimensions x classes."""
    n_splits, _, _, n_classes = halves.shape
    read = np.full(
        (n_splits, 2, 2, len(EVERY_AGGREGATION)), np.nan
    )  # by the half that chooses, and the half that is read
    choices = np.full((2, n_splits, 2, n_classes), -2, np.int32)
    in_value = np.flatnonzero(~np.isnan(scores[0]))
    error_ratios = np.ones((n_splits, 1))
    left_out = np.zeros((n_splits, len(EVERY_AGGREGATION)))  # what the classes that a half lacks add to the value
    for number, pair in enumerate(halves):
        classes = np.flatnonzero(~np.isnan(pair[:, 0]).any(axis=0))  # those that both halves have
        if 0 < len(classes) < len(in_value):
            error_ratios[number] = _error_ratio(strength(metric, scores).max(axis=0), n_units, in_value, classes)
            left_out[number] = _summaries(metric, scores) - _summaries(metric, scores[:, classes])
        strengths = strength(metric, pair[:, :, classes])
        credits = credits_of(strengths)
        for half, chooser in enumerate(without_noise(strengths) if len(classes) else ()):
            matching = best_matching(chooser)
            read[number, half, :, :-1] = read_choices(chooser, matching, strengths)
            dims, matched = best_matching(without_noise(credits[half]))
            read[number, half, :, -1] = credits[:, dims, matched].sum(axis=1) / len(classes)
            choices[BEST, number, half, classes] = chooser.argmax(axis=0)
            choices[ONE_TO_ONE, number, half, classes] = -1
            choices[ONE_TO_ONE, number, half, classes[matching[1]]] = matching[0]
    differences = (read[:, 0, 0] - read[:, 1, 1]) * error_ratios
    held_out = mean_of_known((read[:, 0, 1] + read[:, 1, 0]) / 2 + left_out)
    errors = standard_error(halves[:, 0] - halves[:, 1])
    return errors, differences.T, held_out, choices.reshape(2, -1, n_classes)
